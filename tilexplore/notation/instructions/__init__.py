"""The instructions of tensor cores, by name: which lane or slot holds each cell."""
