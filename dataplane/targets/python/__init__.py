"""The python target: the NF's own source, run by CPython."""
