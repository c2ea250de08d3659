"""The soft target: a software NIC in numba code, generated from the IR."""
