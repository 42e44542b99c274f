"""Tensor maps, fragments, banks and coalescing: models of the rules of a GPU."""
