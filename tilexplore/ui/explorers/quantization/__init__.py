"""The quantization explorer: where each value lives, and what it loses."""
