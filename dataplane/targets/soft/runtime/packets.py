"""Reaching a packet's bytes. An access is checked, unless the compiler has proved it inside."""

from dataplane.language.packets.resizing import HEADROOM
from dataplane.native.arithmetic import larger, smaller
from dataplane.native.intrinsics import (
    load16,
    load32,
    load64,
    load_packet,
    move_memory,
    store32,
    store64,
    store_packet,
    zero_memory,
)
from dataplane.native.marks import Words, inline, outline
from dataplane.ports.batch import ADDRESS, CAPTURED, INGRESS, LINK, WIRE
from dataplane.ports.descriptors import length_on_arrival
from dataplane.state.arena import SPARE
from dataplane.targets.soft.frame import (
    AT_LEAST,
    CAPTURED_LENGTH,
    DATA,
    DESCRIPTOR,
    FLOOR,
    INGRESS_PORT,
    LENGTH,
    LINK_TYPE,
    TIME,
)


@inline
def begin(p: Words, descriptor: int, now: int) -> None:
    p[DATA] = load64(descriptor, ADDRESS)
    p[CAPTURED_LENGTH] = load32(descriptor, CAPTURED)
    p[LENGTH] = length_on_arrival(descriptor)
    p[LINK_TYPE] = load16(descriptor, LINK)
    p[INGRESS_PORT] = load16(descriptor, INGRESS)
    p[TIME] = now
    p[DESCRIPTOR] = descriptor


@inline
def note_new_size(p: Words, descriptor: int) -> None:
    if p[DATA] != load64(descriptor, ADDRESS):
        change = p[LENGTH] - length_on_arrival(descriptor)
        store64(descriptor, ADDRESS, p[DATA])
        store32(descriptor, CAPTURED, p[CAPTURED_LENGTH])
        store32(descriptor, WIRE, larger(load32(descriptor, WIRE) + change, 0))


@inline
def _is_outside(p: Words, header: int, start: int, size: int) -> bool:
    """`header` is the place in the frame of its start, which its room follows."""
    end = p[header] + start + size
    if start < 0 or start + size > p[header + 1]:
        return True
    return end > p[AT_LEAST] and end > p[CAPTURED_LENGTH]


@inline
def read(p: Words, header: int, start: int, size: int) -> int:
    if _is_outside(p, header, start, size):
        return 0
    return read_inside(p, header, start, size)


@inline
def read_inside(p: Words, header: int, start: int, size: int) -> int:
    return load_packet(p[DATA], p[header] + start, size)


@inline
def write(p: Words, header: int, start: int, size: int, value: int) -> None:
    if not _is_outside(p, header, start, size):
        write_inside(p, header, start, size, value)


@inline
def write_inside(p: Words, header: int, start: int, size: int, value: int) -> None:
    store_packet(p[DATA], p[header] + start, size, value)


@inline
def sum_words(p: Words, start: int, count: int) -> int:
    if start < 0:
        return 0
    return _sum_words(p[DATA], start, smaller(start + count, p[CAPTURED_LENGTH]))


@outline
def _sum_words(data: int, start: int, end: int) -> int:
    total = 0
    while start + 2 <= end:
        total += load_packet(data, start, 2)
        start += 2
    if start < end:
        total += load_packet(data, start, 1) << 8
    return total


@inline
def resize(p: Words, s: int, offset: int, change: int) -> int:
    """The bytes before `offset` move, since headers are fewer than payloads."""
    size = p[CAPTURED_LENGTH]
    if offset < 0 or offset > size + smaller(change, 0):
        return 0
    # A packet stays where it is until it outgrows the place that it came in.
    shrunk = p[DATA] - load64(p[DESCRIPTOR], ADDRESS)
    if p[FLOOR] == 0 and change > shrunk:
        p[FLOOR] = load64(s, SPARE)
        store64(s, SPARE, p[FLOOR] + HEADROOM + shrunk + size)
        move_memory(p[FLOOR] + HEADROOM + shrunk, p[DATA], size)
        p[DATA] = p[FLOOR] + HEADROOM + shrunk
    if p[DATA] - change < p[FLOOR]:
        return 0
    move_memory(p[DATA] - change, p[DATA], offset)
    p[DATA] -= change
    if change > 0:
        zero_memory(p[DATA] + offset, change)
    p[CAPTURED_LENGTH] += change
    p[LENGTH] += change
    p[AT_LEAST] = 0
    return 1
