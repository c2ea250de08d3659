"""Integers in a file's own byte order."""

from dataplane.native import intrinsics
from dataplane.native.intrinsics import load32, store32
from dataplane.native.marks import inline


@inline
def get32(base: int, offset: int, swapped: int) -> int:
    value = load32(base, offset)
    return intrinsics.swapped(value, 4) if swapped else value


@inline
def put32(base: int, offset: int, value: int, swapped: int) -> None:
    store32(base, offset, intrinsics.swapped(value, 4) if swapped else value)
