"""Decorators for functions that numba compiles.

Such a function works on 64-bit integers, and on memory through `intrinsics`. Parameters are
integers unless they are annotated as `Words` or as a named tuple of integers.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Words(list[int]):
    """A pointer to 64-bit integers on the stack."""


def _mark(*attributes: str) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        function.llvm_attributes = attributes  # type: ignore[attr-defined]
        return function

    return decorate


#: Always copied into its caller, where constant arguments fold away.
inline = _mark("alwaysinline")
#: LLVM decides whether to inline it.
native = _mark()
outline = _mark("noinline")
#: Rarely called: the paths to it are laid out of the way, and it saves its caller's registers.
cold = _mark("noinline", "cold")
