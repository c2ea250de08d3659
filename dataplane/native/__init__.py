"""Machine code from numba, cached so that a later start imports neither numba nor numpy."""
