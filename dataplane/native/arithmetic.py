"""Arithmetic for compiled code. numba's own minimum and maximum would need its runtime."""

from dataplane.native.intrinsics import below, load64, shift_right, store64, wrapping_multiply
from dataplane.native.marks import inline

STIRRING_FACTOR = 0x1E3779B97F4A7C15


@inline
def add(base: int, offset: int, amount: int) -> None:
    """To a word in memory."""
    store64(base, offset, load64(base, offset) + amount)


@inline
def stir(value: int) -> int:
    """One to one, and 0 stays 0. After two, each bit depends on all."""
    value = wrapping_multiply(value, STIRRING_FACTOR)
    return value ^ shift_right(value, 32)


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
