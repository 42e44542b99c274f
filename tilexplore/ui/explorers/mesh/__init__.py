"""Shardings, the transfers between them, and kernels on a mesh."""
