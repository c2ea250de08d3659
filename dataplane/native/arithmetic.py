"""Minimum and maximum for compiled code: numba's own would need its runtime."""

from dataplane.native.intrinsics import below
from dataplane.native.marks import inline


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
