"""The explorer of a Pallas kernel's blocks."""
