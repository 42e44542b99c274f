"""The map interface, and the maps that implement it."""
