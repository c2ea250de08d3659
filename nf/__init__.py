"""The built-in network functions, written in the public language alone."""
