"""Machine code from numba, cached so that a later start does not even import it."""
