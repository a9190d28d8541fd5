"""NumPy's dispatch protocols for `Value`, and the table of supported NumPy functions."""
