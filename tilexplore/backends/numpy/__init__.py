"""A Program run in NumPy, one statement at a time. The other back ends are held to it."""
