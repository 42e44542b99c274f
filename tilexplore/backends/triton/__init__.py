"""A Program as Triton: its source, its compiled form, and its launch from JAX or PyTorch."""
