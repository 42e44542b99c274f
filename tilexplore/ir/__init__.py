"""The Program: what tracing records, and all that the analyses and back ends read."""
