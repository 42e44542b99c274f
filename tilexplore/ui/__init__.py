"""Scenes, the explorers that make them, and the three renderers that show them."""
