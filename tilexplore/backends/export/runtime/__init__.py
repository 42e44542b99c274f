"""What exported files may contain. It imports only NumPy and the standard library.

A file gets the definitions that it uses, as they are written here, so all names must differ.
"""
