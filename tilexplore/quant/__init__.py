"""Quantization: schemes, real formats, and views that decode on read."""
