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
    wrapping_add,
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
_ON_WRITE, _ON_EXPIRY = 0, 1


@native
def edit(s: int, geometry: int, verb: int, slots: int, count: int, outcomes: int) -> int:
    """Apply a verb to each live slot in turn.

    After the geometry come the addresses of `advance` and `call_back` or 0, and the table's number.
    """
    t = geometry_at(geometry)
    code = geometry + 8 * len(t)
    for number in range(count):
        slot = slots + t.stride * number
        if number + _AHEAD < count:
            for side in range(t.sides):
                key = slot + t.stride * _AHEAD + 8 * side * t.key_words
                prefetch(home_bucket(t, index_of(s, t, side), hash_at(s, t, key)))
        if is_live(t, slot):
            store8(outcomes, number, _apply(s, t, verb, slot, code))
            commit(s, t.journal)
    return 0


@native
def locate(s: int, geometry: int, side: int, key: int) -> int:
    t = geometry_at(geometry)
    entry = find(s, t, side, key, hash_at(s, t, key))
    return (entry - s - t.entries) // t.stride if entry else 0


@native
def gather(copies: int, count: int) -> int:
    """Each is three words: where to, where from, and how many bytes."""
    for place in range(copies, copies + 24 * count, 24):
        move_memory(load64(place, 0), load64(place, 8), load64(place, 16))
    return 0


@native
def overwrite(s: int, journal: int, target: int, source: int, size: int) -> int:
    """Replace one value of a register, whole or not at all."""
    for place in range(size):
        put(s, journal, s, target + place - s, 1, load8(source, place))
    commit(s, journal)
    return 0


@native
def add_up(s: int, other: int, journal: int, offset: int, size: int) -> int:
    """Add some words of another arena to this one's, and clear them."""
    for place in range(offset, offset + size, 8):
        count = load64(other, place)
        if count:
            put(other, journal, other, place, 8, 0)
            put(s, journal, s, place, 8, wrapping_add(load64(s, place), count))
            commit(other, journal)
            commit(s, journal)
    return 0


@inline
def _apply(s: int, t: Geometry, verb: int, slot: int, code: int) -> int:
    for side in range(t.sides if verb == verbs.REPLACE else 0):
        key = slot + 8 * side * t.key_words
        entry = find(s, t, side, key, hash_at(s, t, key))
        if entry:
            notify(s, t, FOUND, entry)
            remove(s, t, entry)
            _call_back(s, code, _ON_EXPIRY, entry)
    is_new = verb in (verbs.INSERT, verbs.REPLACE)
    entry = 0 if is_new else find(s, t, 0, slot, hash_at(s, t, slot))
    if is_new or (entry == 0 and verb == verbs.PUT):
        return _insert(s, t, slot, code)
    if entry == 0:
        return MISSING
    if verb == verbs.LOCATE:
        store64(slot, 0, (entry - s - t.entries) // t.stride)
        return DONE
    notify(s, t, FOUND, entry)
    if verb == verbs.FIND:
        move_memory(slot, entry, t.stride)
        return DONE
    if verb == verbs.DELETE and t.tree:
        _expire(s, t, entry, load64(code, 0))
        return DONE
    if verb in (verbs.DELETE, verbs.DISCARD):
        remove(s, t, entry)
        if verb == verbs.DELETE:
            _call_back(s, code, _ON_EXPIRY, entry)
        return DONE
    for word in range(t.key_words, t.sides * t.key_words):
        if load64(entry, 8 * word) != load64(slot, 8 * word):
            return verbs.OTHER_REVERSE_KEY
    _call_back(s, code, _ON_EXPIRY, entry)
    _copy_value(s, t, entry, slot)
    if verb == verbs.PUT:
        set_idle(s, t, entry, FOREVER)
    _call_back(s, code, _ON_WRITE, entry)
    return DONE if load_signed32(entry, t.idle) == FOREVER else DONE_TO_FLOW


@inline
def _insert(s: int, t: Geometry, slot: int, code: int) -> int:
    move_memory(s + STAGED_KEY, slot, 8 * t.sides * t.key_words)
    idle = load_signed32(slot, t.idle)
    entry = insert(s, t, idle)
    if entry == 0:
        is_full = load64(s + t.header, COUNT) == t.size
        return FULL if is_full and find(s, t, 0, slot, hash_at(s, t, slot)) == 0 else EXISTS
    _copy_value(s, t, entry, slot)
    if t.tree and idle != FOREVER:
        set_seen(s, t, entry, load64(slot, t.seen))
    _call_back(s, code, _ON_WRITE, entry)
    return DONE


@inline
def _call_back(s: int, code: int, event: int, entry: int) -> None:
    if load64(code, 8):
        call(load64(code, 8), s, 2 * load64(code, 16) + event, entry, 0, 0, 0)


@inline
def _expire(s: int, t: Geometry, entry: int, advance: int) -> None:
    """So that the NF gives back what the entry held."""
    set_idle(s, t, entry, 1)
    set_seen(s, t, entry, 0)
    call(advance, s, load64(s, NOW), 0, 0, 0, 0)


@inline
def _copy_value(s: int, t: Geometry, entry: int, slot: int) -> None:
    for place in range(t.value, t.idle, 4):
        put32(s, t.journal, entry, place, load32(slot, place))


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
