"""The tiling of a Pallas kernel: its blocks, their traffic, and their faults."""
