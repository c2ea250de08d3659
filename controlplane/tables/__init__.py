"""A running NF's state as tables of rows, whatever it really is."""
