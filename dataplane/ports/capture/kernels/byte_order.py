"""Integers in a file's own byte order."""

from dataplane.native.intrinsics import load32, shift_right, store32, swap_bytes
from dataplane.native.marks import inline


@inline
def get32(base: int, offset: int, swapped: int) -> int:
    value = load32(base, offset)
    return shift_right(swap_bytes(value), 32) if swapped else value


@inline
def put32(base: int, offset: int, value: int, swapped: int) -> None:
    store32(base, offset, shift_right(swap_bytes(value), 32) if swapped else value)
