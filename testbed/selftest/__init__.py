"""Holding a DOCA device to the python target, one frame at a time."""
