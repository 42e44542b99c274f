"""The kernel language: tiles, regions, and the Program that tracing a kernel records."""
