"""The tiling explorer: any kernel, with its tiles, its timeline and its cost."""
