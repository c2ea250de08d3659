"""Reaching the loop's context's counts, and the C library."""

from dataplane.language.bits import SECOND
from dataplane.native.arithmetic import add
from dataplane.native.intrinsics import call, load8, load16, load32, load64, store64
from dataplane.native.marks import inline
from dataplane.ports.batch import INGRESS
from dataplane.ports.forwarding.layout import LOOP, PORT


@inline
def lose(m: int, loss: int) -> None:
    add(m, LOOP.losses + 8 * loss, 1)
    add(m, LOOP.lost_copies + 8 * loss, load64(m, LOOP.is_copy))
    store64(m, LOOP.last_loss, -1 - loss)


@inline
def port_at(m: int, number: int) -> int:
    return m + LOOP.ports + PORT.size * number  # type: ignore[no-any-return]


@inline
def origin_of(m: int, descriptor: int) -> int:
    """The place of the port that a packet came from."""
    return load8(m, LOOP.places + load16(descriptor, INGRESS))


@inline
def context_of(m: int, worker: int) -> int:
    return load64(m, LOOP.first) + worker * load64(m, LOOP.stride)


@inline
def drive(m: int, function: int, a: int, b: int, c: int) -> int:
    """Call one of `DRIVER`."""
    return call(load64(m, function), m, a, b, c, 0, 0)


@inline
def libc(m: int, function: int, a: int, b: int, c: int, d: int, e: int, f: int) -> int:
    """The function's result, or minus its error number."""
    result = call(load64(m, function), a, b, c, d, e, f) & 0xFFFFFFFF
    return -load32(load64(m, LOOP.errno), 0) if result >> 31 else result


@inline
def read_clock(m: int, clock: int) -> int:
    libc(m, LOOP.clock_gettime, clock, m + LOOP.clock, 0, 0, 0, 0)
    return load64(m, LOOP.clock) * SECOND + load64(m, LOOP.clock + 8)
