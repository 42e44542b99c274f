"""A whole dump: its text, and the picture of the line that is chosen."""
