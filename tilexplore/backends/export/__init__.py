"""A Program as a standalone Python file, which needs only NumPy."""
