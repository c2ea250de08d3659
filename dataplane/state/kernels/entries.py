"""Inserting and removing a table's entries. Keys are staged in the arena first.

An entry's idle time is positive while it is live. In a free slot it is minus the next free slot.
"""

from dataplane.language.state.entries import FOREVER
from dataplane.native.intrinsics import (
    call,
    divide,
    load64,
    load_signed32,
    move_memory,
    prefetch,
    store64,
    zero_memory,
)
from dataplane.native.marks import inline
from dataplane.state.arena import (
    COUNT,
    DUE,
    EVICTIONS,
    FIRST_FREE,
    FOUND,
    INSERTED,
    NOW,
    REMOVED,
    SLOTS_USED,
    STAGED_KEY,
    WATCHER,
    WATCHER_CONTEXT,
    Geometry,
)
from dataplane.state.kernels.deadlines import next_expired, schedule
from dataplane.state.kernels.index import find, hash_at, link, unlink
from dataplane.state.kernels.journal import put32, put64, put_words


@inline
def stage(s: int, word: int, value: int) -> None:
    store64(s, STAGED_KEY + 8 * word, value)


@inline
def is_live(t: Geometry, entry: int) -> bool:
    return load_signed32(entry, t.idle) > 0


@inline
def notify(s: int, t: Geometry, event: int, entry: int) -> None:
    header = s + t.header
    if load64(header, WATCHER) and entry:
        call(load64(header, WATCHER), load64(header, WATCHER_CONTEXT), event, entry, 0, 0, 0)


@inline
def search(s: int, t: Geometry) -> int:
    """The entry with the staged key, or 0."""
    entry = find(s, t, t.side, s + STAGED_KEY, hash_at(s, t, s + STAGED_KEY))
    notify(s, t, FOUND, entry)
    return entry


@inline
def refresh(s: int, t: Geometry, entry: int) -> None:
    store64(entry, t.seen, load64(s, NOW))


@inline
def insert(s: int, t: Geometry, idle: int) -> int:
    """A zeroed entry with the staged keys, or 0."""
    header, key, key_size = s + t.header, s + STAGED_KEY, 8 * t.key_words
    if load64(header, COUNT) == t.size:
        return 0
    last = t.sides - 1
    digest, last_digest = hash_at(s, t, key), hash_at(s, t, key + last * key_size)
    if find(s, t, 0, key, digest) or (last and find(s, t, last, key + key_size, last_digest)):
        return 0
    slot = _take_slot(s, t)
    entry = s + t.entries + t.stride * slot
    if t.journal:
        put_words(s, t.journal, entry, key, t.sides * key_size)
        for place in range(t.value, t.idle, 4):
            put32(s, t.journal, entry, place, 0)
    else:
        move_memory(entry, key, t.sides * key_size)
        zero_memory(entry + t.value, t.idle - t.value)
    link(s, t, 0, digest, slot)
    if last:
        link(s, t, last, last_digest, slot)
    # The next fresh slot, since the processor's own prefetcher stops at each page.
    prefetch(entry + 2 * t.stride)
    store64(header, COUNT, load64(header, COUNT) + 1)
    _arm(s, t, entry, slot, idle)
    notify(s, t, INSERTED, entry)
    return entry


@inline
def remove(s: int, t: Geometry, entry: int) -> None:
    if is_live(t, entry):
        notify(s, t, REMOVED, entry)
        header, slot = s + t.header, _slot_of(s, t, entry)
        for side in range(t.sides):
            unlink(s, t, side, hash_at(s, t, entry + 8 * side * t.key_words), slot)
        put32(s, t.journal, entry, t.idle, -load64(header, FIRST_FREE))
        store64(header, FIRST_FREE, slot)
        store64(header, COUNT, load64(header, COUNT) - 1)


@inline
def count_eviction(s: int, t: Geometry) -> None:
    store64(s + t.header, EVICTIONS, load64(s + t.header, EVICTIONS) + 1)


@inline
def entry_in(s: int, t: Geometry, number: int) -> int:
    """The entry in a slot, counting from 0, if there is one that expires."""
    if number >= load64(s + t.header, SLOTS_USED):
        return 0
    entry = s + t.entries + t.stride * (number + 1)
    if not is_live(t, entry) or load_signed32(entry, t.idle) == FOREVER:
        return 0
    # A NIC may have seen it since.
    notify(s, t, DUE, entry)
    return entry


@inline
def time_idle(s: int, t: Geometry, entry: int) -> int:
    return load64(s, NOW) - load64(entry, t.seen) if entry else 0


@inline
def set_idle(s: int, t: Geometry, entry: int, idle: int) -> None:
    if is_live(t, entry):
        _arm(s, t, entry, _slot_of(s, t, entry), idle)


@inline
def set_seen(s: int, t: Geometry, entry: int, time: int) -> None:
    """Make an entry older than it is."""
    store64(entry, t.seen, time)
    schedule(s, t, entry, _slot_of(s, t, entry))


@inline
def pop_expired(s: int, t: Geometry) -> int:
    while True:
        entry = next_expired(s, t)
        if entry == 0:
            return 0
        seen = load64(entry, t.seen)
        # A NIC may have seen it since.
        notify(s, t, DUE, entry)
        if load64(entry, t.seen) == seen:
            remove(s, t, entry)
            return entry
        schedule(s, t, entry, _slot_of(s, t, entry))


@inline
def _arm(s: int, t: Geometry, entry: int, slot: int, idle: int) -> None:
    put32(s, t.journal, entry, t.idle, idle)
    if t.tree:
        store64(entry, t.seen, load64(s, NOW))
        schedule(s, t, entry, slot)


@inline
def _take_slot(s: int, t: Geometry) -> int:
    header = s + t.header
    slot = load64(header, FIRST_FREE)
    if slot:
        store64(header, FIRST_FREE, -load_signed32(s + t.entries + t.stride * slot, t.idle))
    else:
        slot = load64(header, SLOTS_USED) + 1
        put64(s, t.journal, header + SLOTS_USED, slot)
    return slot


@inline
def _slot_of(s: int, t: Geometry, entry: int) -> int:
    return divide(entry - s - t.entries, t.stride)
