"""Splitting an NF's state between workers that share nothing.

Some fields of each table's key choose the worker that holds the entry. They are picked so that all
that an ordinary packet touches has one holder. The rare packet that needs two, such as a hairpin,
is recognised beforehand and runs while the other workers wait.
"""
