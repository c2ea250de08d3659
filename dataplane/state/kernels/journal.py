"""Keeping a deployment's state sound, at whichever instruction its process is killed.

Before a word of an entry or a register changes, the journal records what it was. The journal is
emptied after each packet, so what it holds after a crash is the one packet to undo. A checksum of
those words is kept up to date on the way. Indexes and deadlines are built anew by the next start,
so they need neither. Outside a deployment `journal` is 0, and all of this folds away.
"""

from dataplane.native.arithmetic import stir
from dataplane.native.intrinsics import (
    in_order,
    load64,
    shift_left,
    store32,
    store64,
    wrapping_add,
    wrapping_multiply,
    wrapping_subtract,
)
from dataplane.native.marks import inline, native
from dataplane.state.arena import CHECKSUM, JOURNAL_LENGTH, JOURNAL_RECORD


@native
def put(s: int, journal: int, address: int, size: int, value: int) -> None:
    """Store `size` bytes, which lie within one word."""
    word, shift = address & -8, 8 * (address & 7)
    mask = shift_left(wrapping_subtract(shift_left(1, 8 * size), 1), shift)
    old = load64(word, 0)
    new = old & ~mask | shift_left(value, shift) & mask
    if new == old:
        return
    length, checksum = load64(s, JOURNAL_LENGTH), load64(s, CHECKSUM)
    record = s + journal + JOURNAL_RECORD * length
    store64(record, 0, word - s)
    store64(record, 8, old)
    store64(record, 16, checksum)
    in_order()
    store64(s, JOURNAL_LENGTH, length + 1)
    in_order()
    store64(word, 0, new)
    change = wrapping_subtract(_term(word - s, new), _term(word - s, old))
    store64(s, CHECKSUM, wrapping_add(checksum, change))


@inline
def _term(offset: int, word: int) -> int:
    """What a word adds to the checksum. Unstirred, two flips of a top bit would cancel."""
    return stir(stir(wrapping_multiply(word, offset + 1)))


@inline
def put32(s: int, journal: int, address: int, value: int) -> None:
    if journal:
        put(s, journal, address, 4, value)
    else:
        store32(address, 0, value)


@inline
def put64(s: int, journal: int, address: int, value: int) -> None:
    if journal:
        put(s, journal, address, 8, value)
    else:
        store64(address, 0, value)


@inline
def commit(s: int, journal: int) -> None:
    if journal:
        in_order()
        store64(s, JOURNAL_LENGTH, 0)
        in_order()
