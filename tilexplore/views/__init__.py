"""Views: a buffer, and the maps through which it is read."""
