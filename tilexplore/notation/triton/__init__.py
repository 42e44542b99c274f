"""Triton's layouts: TTGIR's attributes, Gluon's calls, and the print of a linear layout."""
