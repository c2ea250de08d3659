"""Arithmetic for compiled code. numba's own minimum and maximum would need its runtime."""

from dataplane.native.intrinsics import below, load64, store64
from dataplane.native.marks import inline


@inline
def add(base: int, offset: int, amount: int) -> None:
    """To a word in memory."""
    store64(base, offset, load64(base, offset) + amount)


@inline
def smaller(left: int, right: int) -> int:
    return left if left < right else right


@inline
def larger(left: int, right: int) -> int:
    return right if left < right else left


@inline
def smaller_unsigned(left: int, right: int) -> int:
    return left if below(left, right) else right


@inline
def larger_unsigned(left: int, right: int) -> int:
    return right if below(left, right) else left
