"""Decorators for functions that are compiled to machine code.

Such a function works on 64-bit integers, and on memory through `intrinsics`. Parameters are
integers unless they are annotated as `Words` or as a named tuple of integers.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Words(list[int]):
    """A pointer to 64-bit integers on the stack."""


#: What each mark tells LLVM.
ATTRIBUTES = {
    "inline": ("alwaysinline",),
    "native": (),
    "outline": ("noinline",),
    "cold": ("noinline", "cold"),
}
COLD_CONVENTION = "preserve_mostcc"
#: Before a generated function's symbol, so that an NF's `memset` is not taken for the C library's.
GENERATED = "generated."


def _mark(name: str) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        function.llvm_attributes = ATTRIBUTES[name]  # type: ignore[attr-defined]
        return function

    return decorate


#: Always copied into its caller, where constant arguments fold away.
inline = _mark("inline")
#: LLVM decides whether to inline it.
native = _mark("native")
outline = _mark("outline")
#: Rarely called: the paths to it are laid out of the way, and it saves its caller's registers.
cold = _mark("cold")


def generated(function: Function) -> Function:
    """Only a declaration: the generated module that this code is linked with defines it."""
    function.is_generated = True  # type: ignore[attr-defined]
    return native(function)
