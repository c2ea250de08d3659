"""Reaching the loop's context's counts, and the C library."""

from dataplane.native.arithmetic import add
from dataplane.native.intrinsics import call, load32, load64, store64
from dataplane.native.marks import inline
from dataplane.ports.kernel.layout import LOOP, PORT


@inline
def lose(m: int, loss: int) -> None:
    add(m, LOOP.losses + 8 * loss, 1)
    store64(m, LOOP.last_loss, -1 - loss)


@inline
def show(m: int, frame: int, size: int, fate: int) -> None:
    if load64(m, LOOP.observer):
        call(load64(m, LOOP.observer), load64(m, LOOP.observer_context), frame, size, fate, 0, 0)


@inline
def port_at(m: int, number: int) -> int:
    return m + LOOP.ports + PORT.size * number  # type: ignore[no-any-return]


@inline
def libc(m: int, function: int, a: int, b: int, c: int, d: int, e: int, f: int) -> int:
    """The function's result, or minus its error number."""
    result = call(load64(m, function), a, b, c, d, e, f) & 0xFFFFFFFF
    return -load32(load64(m, LOOP.errno), 0) if result >> 31 else result
