"""Kernel ports' part of the packet loop. `m` is the address of a `KernelContext`."""
