"""Sending or losing a packet, and counting which."""

from errno import EAGAIN, EHOSTUNREACH, EMSGSIZE, ENETDOWN, ENETUNREACH, ENOBUFS, ENODEV, ENXIO
from socket import MSG_DONTWAIT

from dataplane.native.arithmetic import add
from dataplane.native.intrinsics import call, load64, shift_left, shift_right, store64
from dataplane.native.marks import cold, inline, native
from dataplane.ports.forwarding.layout import (
    BURST,
    LINK_DOWN,
    LOOP,
    NO_ROUTE,
    PORT,
    REFUSED,
    SEND_QUEUE_FULL,
    TOO_BIG,
)
from dataplane.ports.forwarding.native.context import drive, lose
from dataplane.ports.forwarding.native.locks import lock, unlock

DONT_WAIT = int(MSG_DONTWAIT)


@inline
def enqueue(m: int, port: int, frame: int, size: int, buffer: int) -> None:
    if load64(port, PORT.queued) == BURST:
        drive(m, LOOP.flush, port, 0, 0)
    queued = load64(port, PORT.queued)
    if load64(m, LOOP.is_copy):
        store64(port, PORT.copies, load64(port, PORT.copies) | shift_left(1, queued))
    store64(port, PORT.parts + 16 * queued, frame)
    store64(port, PORT.parts + 16 * queued + 8, size)
    store64(port, PORT.buffers + 8 * queued, buffer)
    store64(port, PORT.queued, queued + 1)


@inline
def spend(m: int, buffer: int) -> None:
    """Have a buffer freed after the burst."""
    if buffer:
        store64(m, LOOP.spent + 8 * load64(m, LOOP.spent_count), buffer)
        add(m, LOOP.spent_count, 1)


@native
def settle(m: int, result: int) -> None:
    """Count a packet by what sending it returned: its size, or minus an error number."""
    if result > 0:
        add(m, LOOP.forwarded, 1)
    elif -result in (EAGAIN, ENOBUFS):
        lose(m, SEND_QUEUE_FULL)
    elif -result in (ENETDOWN, ENXIO, ENODEV):
        lose(m, LINK_DOWN)
    elif -result in (ENETUNREACH, EHOSTUNREACH):
        lose(m, NO_ROUTE)
    else:
        lose(m, TOO_BIG if -result == EMSGSIZE else REFUSED)


@cold
def settle_queued(m: int, copies: int, place: int, result: int) -> None:
    """Of a frame in a port's queue. `copies` has a bit for each that is a copy."""
    is_copy = load64(m, LOOP.is_copy)
    store64(m, LOOP.is_copy, shift_right(copies, place) & 1)
    settle(m, result)
    store64(m, LOOP.is_copy, is_copy)


@inline
def count_sent(port: int, result: int) -> int:
    if result > 0:
        add(port, PORT.sent, 1)
        add(port, PORT.sent_bytes, result)
    return result


@native
def refuse(m: int, loss: int, frame: int, size: int) -> None:
    """Count a packet that never reaches the NF."""
    add(m, LOOP.packets, 1)
    lose(m, loss)
    if load64(m, LOOP.observer):
        show(m, frame, size)


@cold
def show(m: int, frame: int, size: int) -> None:
    """To the observer, which takes one packet at a time."""
    fate, others = load64(m, LOOP.last_loss), load64(m, LOOP.workers) - 1
    lock(m, others)
    call(load64(m, LOOP.observer), load64(m, LOOP.observer_context), frame, size, fate, 0, 0)
    unlock(m, others)
