"""Overload: the gate that packets pass on their way to the host tier."""
