"""A Program as a JAX function."""
