"""Explorers for NPUs: a mapping, the memory hierarchy, and a DMA."""
