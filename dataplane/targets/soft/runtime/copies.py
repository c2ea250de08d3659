"""Ways and copies. A copy lies in spare memory, and the frame can stand for each in turn."""

from dataplane.language.packets.copies import IS_COPY, NO_TRADE
from dataplane.native.arithmetic import larger, smaller
from dataplane.native.intrinsics import (
    load16,
    load32,
    load64,
    move_memory,
    store16,
    store32,
    store64,
)
from dataplane.native.marks import Words, inline
from dataplane.ports.batch import ADDRESS, CAPTURED, HAS_COPIES, VERDICT, WAY, WIRE
from dataplane.ports.copies import LISTED
from dataplane.ports.descriptors import length_on_arrival
from dataplane.state.arena import LAST_COPY, SPARE
from dataplane.targets.soft.frame import (
    AT_LEAST,
    CAPTURED_LENGTH,
    DATA,
    DESCRIPTOR,
    FIRST_COPY,
    FLOOR,
    LENGTH,
    OWN_DESCRIPTOR,
)
from dataplane.targets.soft.runtime.packets import note_new_size


@inline
def clear_way(descriptor: int) -> None:
    store16(descriptor, WAY, 0)


@inline
def note_way(descriptor: int, code: int) -> int:
    """Return the rest of the verdict's code."""
    store16(descriptor, WAY, load16(descriptor, WAY) | larger(-code, 0))
    return larger(code, 0)


@inline
def add_copy(p: Words, s: int, mark: int, most: int) -> int:
    listed, size = load64(s, SPARE) + 7 & -8, smaller(p[CAPTURED_LENGTH], most)
    copy, data, last = listed + LISTED.descriptor, listed + LISTED.size, load64(s, LAST_COPY)
    store64(s, SPARE, data + size)
    move_memory(data, p[DATA], size)
    store64(copy, ADDRESS, data)
    store32(copy, CAPTURED, size)
    store32(copy, WIRE, smaller(p[LENGTH], most))
    store16(copy, VERDICT, 0)
    store16(copy, WAY, mark)
    store64(listed, LISTED.next, 0)
    store64(listed, LISTED.is_last, 1)
    store64(last, LISTED.next, listed)
    store64(s, LAST_COPY, listed)
    if p[FIRST_COPY]:
        store64(last, LISTED.is_last, 0)
    else:
        p[FIRST_COPY] = listed
        store16(p[DESCRIPTOR], WAY, HAS_COPIES)
        # It may trade with a copy, whose length on the wire is never below the captured one.
        store32(p[DESCRIPTOR], WIRE, length_on_arrival(p[DESCRIPTOR]))
    return 0


@inline
def enter_copy(p: Words, s: int, mark: int, most: int) -> int:
    add_copy(p, s, mark, most)
    note_new_size(p, p[DESCRIPTOR])
    p[OWN_DESCRIPTOR] = p[DESCRIPTOR]
    _stand_for(p, load64(s, LAST_COPY) + LISTED.descriptor)
    return 0


@inline
def next_copy(p: Words) -> int:
    present, listed = p[DESCRIPTOR] - LISTED.descriptor, p[FIRST_COPY]
    note_new_size(p, p[DESCRIPTOR])
    if p[OWN_DESCRIPTOR] == 0:
        p[OWN_DESCRIPTOR] = p[DESCRIPTOR]
    elif load64(present, LISTED.is_last):
        _stand_for(p, p[OWN_DESCRIPTOR])
        return 0
    else:
        listed = load64(present, LISTED.next)
    _stand_for(p, listed + LISTED.descriptor)
    return load16(p[DESCRIPTOR], WAY) | IS_COPY


@inline
def close_copy(p: Words, code: int, way: int) -> int:
    copy = p[DESCRIPTOR]
    note_new_size(p, copy)
    store16(copy, VERDICT, larger(code, 0))
    if way != NO_TRADE:
        _swap(copy, p[OWN_DESCRIPTOR], ADDRESS)
        # The length on the wire is beside the captured one.
        _swap(copy, p[OWN_DESCRIPTOR], CAPTURED)
        store16(copy, WAY, way)
    _stand_for(p, copy)
    return 0


@inline
def _swap(first: int, second: int, field: int) -> None:
    word = load64(first, field)
    store64(first, field, load64(second, field))
    store64(second, field, word)


@inline
def _stand_for(p: Words, descriptor: int) -> None:
    p[DESCRIPTOR], p[DATA] = descriptor, load64(descriptor, ADDRESS)
    p[CAPTURED_LENGTH], p[LENGTH] = load32(descriptor, CAPTURED), length_on_arrival(descriptor)
    p[FLOOR], p[AT_LEAST] = 0, 0
