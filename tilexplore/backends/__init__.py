"""What a Program becomes: a JAX function, a cost, a replay in NumPy, and a check."""
