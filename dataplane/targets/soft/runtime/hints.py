"""The look-ahead's notes: for each index, the entry that each packet of a burst probably wants.

A hint is only ever a slot of its own table, and a lookup compares the key before trusting it.
"""

from dataplane.native.arithmetic import add, smaller
from dataplane.native.intrinsics import (
    load32,
    load64,
    prefetch,
    rarely,
    same_16_bytes,
    shift_right,
    store32,
    store64,
    trailing_zeros,
    usually,
    wrapping_subtract,
)
from dataplane.native.marks import inline
from dataplane.state.arena import (
    BUCKET,
    BURST,
    DIGEST,
    ENTRY,
    INSERTING_ROWS,
    LINE,
    PATH,
    PENDING_ROWS,
    ROW,
    ROW_HASHES,
    ROW_HINTS,
    ROW_SIZE,
    ROWS,
    SAVED_KEY,
    STAGED_KEY,
    SURPRISES,
    WATCHER,
    Geometry,
)
from dataplane.state.kernels.entries import is_live, search
from dataplane.state.kernels.index import (
    LANE_BITS,
    candidates,
    hash_at,
    home_bucket,
    index_of,
    slot_in,
)
from dataplane.targets.soft.runtime.rows import enter_row, row_number

# Looking at the last lane when none matches gives a slot in range, and needs no branch.
_LAST_LANE = 1 << 15
# A wide entry's middle is fetched so many packets before its own, while those run.
_LEAD, _MOST_FETCHED = 4, 8 * LINE


@inline
def note_path(row: int, path: int) -> None:
    store32(row, PATH, path)


@inline
def save_key(row: int, word: int, value: int) -> None:
    store64(row, SAVED_KEY + 8 * word, value)


@inline
def has_saved_key(s: int, t: Geometry, row: int) -> bool:
    """Whether the row's entry is the one that its packet's first lookup would find."""
    if t.stride > 2 * LINE:
        enter_row(s, row)
        hinted(s, t)
    saved, own = row + SAVED_KEY, load64(row, ENTRY) + 8 * t.side * t.key_words
    size, place = 8 * t.key_words, 0
    while place + 16 <= size:
        if usually(same_16_bytes(saved + place, own + place)) == 0:
            return False
        place += 16
    if place < size and rarely(load64(saved, place) != load64(own, place)):
        return False
    return usually(is_live(t, load64(row, ENTRY))) != 0


@inline
def anticipate(s: int, t: Geometry, row: int, bit: int, digest: int) -> None:
    """First step: fetch the bucket."""
    index = index_of(s, t, t.side)
    bucket = home_bucket(t, index, digest)
    prefetch(bucket)
    store64(row, BUCKET, bucket)
    store32(row, DIGEST, digest)
    store64(index, PENDING_ROWS, load64(index, PENDING_ROWS) | bit)


@inline
def anticipate_later(s: int, t: Geometry, digest: int) -> None:
    anticipate(s, t, load64(s, ROW), 1 << row_number(s), digest)


@inline
def resolve(s: int, t: Geometry, field: int) -> int:
    """Second step: put each entry in this field of its row. Return the rows served."""
    index, entries = index_of(s, t, t.side), s + t.entries
    pending = rows = load64(index, PENDING_ROWS)
    store64(index, PENDING_ROWS, 0)
    # A watched table gives no hints, so that every lookup comes to `search`.
    if rarely(load64(s + t.header, WATCHER)):
        while rows:
            store64(s + ROWS + ROW_SIZE * trailing_zeros(rows), field, entries)
            rows &= wrapping_subtract(rows, 1)
        return 0
    while rows:
        number = trailing_zeros(rows)
        row = s + ROWS + ROW_SIZE * number
        digest, bucket = load32(row, DIGEST), load64(row, BUCKET)
        hint = t.stride * slot_in(t, bucket, candidates(t, bucket, digest) | _LAST_LANE)
        store64(index, ROW_HINTS + 8 * number, hint)
        store32(index, ROW_HASHES + 8 * number, digest)
        store64(row, field, entries + hint)
        if number < _LEAD:
            _fetch_middle(t, entries + hint)
        # An entry within one line is fetched later, while other packets run.
        if LINE % t.stride:
            prefetch(entries + hint)
            prefetch(entries + hint + t.stride - 1)
        rows &= wrapping_subtract(rows, 1)
    return pending


@inline
def hinted(s: int, t: Geometry) -> int:
    hints, number = index_of(s, t, t.side) + ROW_HINTS, row_number(s)
    _fetch_middle(t, s + t.entries + load64(hints, 8 * (number + _LEAD & BURST - 1)))
    return s + t.entries + load64(hints, 8 * number)


@inline
def _fetch_middle(t: Geometry, entry: int) -> None:
    offset = smaller(t.stride - 2, _MOST_FETCHED) & -LINE
    while offset and t.stride > 2 * LINE:
        prefetch(entry + offset)
        offset -= LINE


@inline
def scratch_entry(s: int, t: Geometry) -> int:
    return s + t.first_index - t.stride


@inline
def anticipate_insert(s: int, t: Geometry, entry: int) -> None:
    prefetch(home_bucket(t, index_of(s, t, 1), hash_at(s, t, entry + 8 * t.key_words)))
    store64(s, INSERTING_ROWS, load64(s, INSERTING_ROWS) | 1 << row_number(s))


@inline
def anticipate_register(s: int, offset: int) -> int:
    prefetch(s + offset)
    return 0


@inline
def note_insert(s: int) -> None:
    add(s, SURPRISES, shift_right(~load64(s, INSERTING_ROWS), row_number(s)) & 1)


@inline
def was_anticipated(s: int, t: Geometry, digest: int) -> bool:
    return load32(index_of(s, t, t.side), ROW_HASHES + 8 * row_number(s)) == digest & LANE_BITS


@inline
def search_again(s: int, t: Geometry) -> int:
    """Look the staged key up in full, when the hint was not its entry."""
    if not was_anticipated(s, t, hash_at(s, t, s + STAGED_KEY)):
        store64(s, SURPRISES, load64(s, SURPRISES) + 1)
    return search(s, t)
