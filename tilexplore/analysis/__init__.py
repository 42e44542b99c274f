"""What can be said of a Program without running it."""
