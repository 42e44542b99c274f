"""Notebooks as web pages, and the Python that runs in them."""
