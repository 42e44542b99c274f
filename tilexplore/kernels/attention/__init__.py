"""Attention kernels, and what they share."""
