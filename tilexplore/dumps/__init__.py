"""Whole dumps and logs: where their layouts are, and what their lines do with them."""
