"""Tests on Debian's own kernels and on arm64, in QEMU. Guests have no way out."""
