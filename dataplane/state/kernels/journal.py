"""Keeping a deployment's state sound, at whichever instruction its process is killed.

Before a word of an entry or a register changes, the journal records what it was. The journal is
emptied after each packet, so what it holds after a crash is the one packet to undo. A checksum of
those words is kept up to date on the way. Indexes and deadlines are built anew by the next start,
so they need neither. Outside a deployment `journal` is 0, and all of this folds away.
"""

from dataplane.native.arithmetic import stir
from dataplane.native.intrinsics import (
    divide,
    in_order,
    load64,
    shift_left,
    store8,
    store32,
    store64,
    wrapping_add,
    wrapping_multiply,
    wrapping_subtract,
)
from dataplane.native.marks import inline, native, outline
from dataplane.state.arena import CHANGED_LINES, CHECKSUM, JOURNAL_LENGTH, JOURNAL_RECORD, LINE


@inline
def put(s: int, journal: int, base: int, offset: int, size: int, value: int) -> None:
    """Store `size` bytes, which lie within one word. `base` is a word's address."""
    word, shift = base + (offset & -8), 8 * (offset & 7)
    mask = shift_left(wrapping_subtract(shift_left(1, 8 * size), 1), shift)
    old = load64(word, 0)
    new = old & ~mask | shift_left(value, shift) & mask
    if new != old:
        _replace(s, journal, word, old, new)


@outline
def put_apart(s: int, journal: int, base: int, offset: int, size: int, value: int) -> None:
    """For the fields of a wide record, whose inlined stores would take LLVM too long."""
    put(s, journal, base, offset, size, value)


@inline
def put_words(s: int, journal: int, target: int, source: int, size: int) -> None:
    """As a `put` of each, in half the instructions."""
    length, checksum = load64(s, JOURNAL_LENGTH), load64(s, CHECKSUM)
    record, place = s + journal + JOURNAL_RECORD * length, 0
    while place < size:
        _record(record, target + place - s, load64(target, place), checksum)
        record, place = record + JOURNAL_RECORD, place + 8
    in_order()
    store64(s, JOURNAL_LENGTH, length + (size >> 3))
    in_order()
    while place:
        place -= 8
        checksum = _changed(
            checksum, target + place - s, load64(target, place), load64(source, place)
        )
        store64(target, place, load64(source, place))
        _mark(s, target + place)
    store64(s, CHECKSUM, checksum)


@native
def _replace(s: int, journal: int, word: int, old: int, new: int) -> None:
    length, checksum = load64(s, JOURNAL_LENGTH), load64(s, CHECKSUM)
    _record(s + journal + JOURNAL_RECORD * length, word - s, old, checksum)
    in_order()
    store64(s, JOURNAL_LENGTH, length + 1)
    in_order()
    store64(word, 0, new)
    store64(s, CHECKSUM, _changed(checksum, word - s, old, new))
    _mark(s, word)


@inline
def _mark(s: int, word: int) -> None:
    marks = load64(s, CHANGED_LINES)
    if marks:
        store8(marks, divide(word - s, LINE), 1)


@inline
def _record(record: int, offset: int, old: int, checksum: int) -> None:
    store64(record, 0, offset)
    store64(record, 8, old)
    store64(record, 16, checksum)


@inline
def _changed(checksum: int, offset: int, old: int, new: int) -> int:
    if old:
        checksum = wrapping_subtract(checksum, _term(offset, old))
    return wrapping_add(checksum, _term(offset, new))


@inline
def _term(offset: int, word: int) -> int:
    """What a word adds to the checksum. Unstirred, two flips of a top bit would cancel."""
    return stir(stir(wrapping_multiply(word, offset + 1)))


@inline
def put32(s: int, journal: int, base: int, offset: int, value: int) -> None:
    if journal:
        put(s, journal, base, offset, 4, value)
    else:
        store32(base, offset, value)


@inline
def put64(s: int, journal: int, address: int, value: int) -> None:
    if journal:
        put(s, journal, address, 0, 8, value)
    else:
        store64(address, 0, value)


@inline
def commit(s: int, journal: int) -> None:
    if journal:
        in_order()
        store64(s, JOURNAL_LENGTH, 0)
        in_order()
