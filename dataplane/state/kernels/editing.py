"""Changing state from outside, in compiled code that suits every NF.

A geometry is read from memory here, where an NF's own code has it as constants. Entries come and
go in the form that they have in a slot.
"""

from dataplane.language.state.entries import FOREVER
from dataplane.native.intrinsics import (
    call,
    load8,
    load32,
    load64,
    load_signed32,
    move_memory,
    prefetch,
    store8,
    store64,
)
from dataplane.native.marks import inline, native
from dataplane.state import verbs
from dataplane.state.arena import COUNT, FOUND, NOW, STAGED_KEY, Geometry
from dataplane.state.kernels.entries import (
    insert,
    is_live,
    notify,
    remove,
    set_idle,
    set_seen,
)
from dataplane.state.kernels.index import find, hash_at, home_bucket, index_of
from dataplane.state.kernels.journal import commit, put, put32
from dataplane.state.verbs import DONE, DONE_TO_FLOW, EXISTS, FULL, MISSING

_AHEAD = 8


@native
def edit(s: int, geometry: int, verb: int, slots: int, count: int, outcomes: int) -> int:
    """Apply a verb to each live slot in turn. The address of `advance` follows the geometry."""
    t = geometry_at(geometry)
    advance = load64(geometry, 8 * len(t))
    for number in range(count):
        slot = slots + t.stride * number
        if number + _AHEAD < count:
            for side in range(t.sides):
                key = slot + t.stride * _AHEAD + 8 * side * t.key_words
                prefetch(home_bucket(t, index_of(s, t, side), hash_at(s, t, key)))
        if is_live(t, slot):
            store8(outcomes, number, _apply(s, t, verb, slot, advance))
            commit(s, t.journal)
    return 0


@native
def overwrite(s: int, journal: int, target: int, source: int, size: int) -> int:
    """Replace one value of a register, whole or not at all."""
    for place in range(size):
        put(s, journal, target + place, 1, load8(source, place))
    commit(s, journal)
    return 0


@inline
def _apply(s: int, t: Geometry, verb: int, slot: int, advance: int) -> int:
    if verb == verbs.INSERT:
        return _insert(s, t, slot)
    entry = find(s, t, 0, slot, hash_at(s, t, slot))
    if entry == 0:
        return _insert(s, t, slot) if verb == verbs.PUT else MISSING
    if verb == verbs.LOCATE:
        store64(slot, 0, (entry - s - t.entries) // t.stride)
        return DONE
    notify(s, t, FOUND, entry)
    if verb == verbs.FIND:
        move_memory(slot, entry, t.stride)
        return DONE
    if verb == verbs.DELETE and t.tree:
        _expire(s, t, entry, advance)
        return DONE
    if verb in (verbs.DELETE, verbs.DISCARD):
        remove(s, t, entry)
        return DONE
    for word in range(t.key_words, t.sides * t.key_words):
        if load64(entry, 8 * word) != load64(slot, 8 * word):
            return verbs.OTHER_REVERSE_KEY
    _copy_value(s, t, entry, slot)
    if verb == verbs.PUT:
        set_idle(s, t, entry, FOREVER)
    return DONE if load_signed32(entry, t.idle) == FOREVER else DONE_TO_FLOW


@inline
def _insert(s: int, t: Geometry, slot: int) -> int:
    move_memory(s + STAGED_KEY, slot, 8 * t.sides * t.key_words)
    idle = load_signed32(slot, t.idle)
    entry = insert(s, t, idle)
    if entry == 0:
        is_full = load64(s + t.header, COUNT) == t.size
        return FULL if is_full and find(s, t, 0, slot, hash_at(s, t, slot)) == 0 else EXISTS
    _copy_value(s, t, entry, slot)
    if t.tree and idle != FOREVER:
        set_seen(s, t, entry, load64(slot, t.seen))
    return DONE


@inline
def _expire(s: int, t: Geometry, entry: int, advance: int) -> None:
    """So that the NF gives back what the entry held."""
    set_idle(s, t, entry, 1)
    set_seen(s, t, entry, 0)
    call(advance, s, load64(s, NOW), 0, 0, 0, 0)


@inline
def _copy_value(s: int, t: Geometry, entry: int, slot: int) -> None:
    for place in range(t.value, t.idle, 4):
        put32(s, t.journal, entry + place, load32(slot, place))


@inline
def geometry_at(address: int) -> Geometry:
    return Geometry(
        load64(address, 0),
        load64(address, 8),
        load64(address, 16),
        load64(address, 24),
        load64(address, 32),
        load64(address, 40),
        load64(address, 48),
        load64(address, 56),
        load64(address, 64),
        load64(address, 72),
        load64(address, 80),
        load64(address, 88),
        load64(address, 96),
        load64(address, 104),
        load64(address, 112),
        load64(address, 120),
        load64(address, 128),
        load64(address, 136),
    )
