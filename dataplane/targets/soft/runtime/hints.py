"""The look-ahead's notes: for each index, the entry that each packet of a burst probably wants.

A hint is only ever a slot of its own table, and a lookup compares the key before trusting it.
"""

from dataplane.native.arithmetic import smaller
from dataplane.native.intrinsics import (
    load8,
    load32,
    load64,
    prefetch,
    store8,
    store64,
    trailing_zeros,
    wrapping_subtract,
)
from dataplane.native.marks import inline
from dataplane.state.arena import (
    BURST,
    FOUND,
    FRAME_KINDS,
    LINE,
    PENDING_ROWS,
    ROW,
    ROW_BUCKETS,
    ROW_HASHES,
    ROW_HINTS,
    STAGED_KEY,
    SURPRISES,
    WATCHER,
    Geometry,
)
from dataplane.state.kernels.entries import notify
from dataplane.state.kernels.index import (
    candidates,
    find,
    hash_at,
    home_bucket,
    index_of,
    slot_in,
)

# Looking at the last lane when none matches gives a slot in range, and needs no branch.
_LAST_LANE = 1 << 15
# A wide entry's middle is fetched so many packets before its own, while those run.
_LEAD, _MOST_FETCHED = 4, 8 * LINE


@inline
def note_frame_kind(s: int, kind: int) -> None:
    store8(s, FRAME_KINDS + load64(s, ROW), kind)


@inline
def frame_kind(s: int) -> int:
    return load8(s, FRAME_KINDS + load64(s, ROW))


@inline
def anticipate(s: int, t: Geometry, digest: int) -> None:
    """First step: fetch the bucket."""
    index, row = index_of(s, t, t.side), load64(s, ROW)
    bucket = home_bucket(t, index, digest)
    prefetch(bucket)
    store64(index, ROW_BUCKETS + 8 * row, bucket)
    store64(index, ROW_HASHES + 8 * row, digest)
    store64(index, PENDING_ROWS, load64(index, PENDING_ROWS) | 1 << row)


@inline
def resolve(s: int, t: Geometry) -> int:
    """Second step, once the buckets have arrived: fetch the entries. Return the rows served."""
    index = index_of(s, t, t.side)
    # A watched table gives no hints, so that every lookup comes to `search`.
    pending = rows = 0 if load64(s + t.header, WATCHER) else load64(index, PENDING_ROWS)
    while rows:
        row = trailing_zeros(rows)
        digest, bucket = load32(index, ROW_HASHES + 8 * row), load64(index, ROW_BUCKETS + 8 * row)
        hint = t.stride * slot_in(t, bucket, candidates(t, bucket, digest) | _LAST_LANE)
        store64(index, ROW_HINTS + 8 * row, hint)
        prefetch(s + t.entries + hint)
        if row < _LEAD:
            _fetch_middle(t, s + t.entries + hint)
        if t.stride != LINE and t.stride != LINE // 2:
            prefetch(s + t.entries + hint + t.stride - 1)
        rows &= wrapping_subtract(rows, 1)
    store64(index, PENDING_ROWS, 0)
    return pending


@inline
def hinted(s: int, t: Geometry) -> int:
    hints, row = index_of(s, t, t.side) + ROW_HINTS, load64(s, ROW)
    _fetch_middle(t, s + t.entries + load64(hints, 8 * (row + _LEAD & BURST - 1)))
    return s + t.entries + load64(hints, 8 * row)


@inline
def _fetch_middle(t: Geometry, entry: int) -> None:
    offset = smaller(t.stride - 2, _MOST_FETCHED) & -LINE
    while offset and t.stride > 2 * LINE:
        prefetch(entry + offset)
        offset -= LINE


@inline
def was_anticipated(s: int, t: Geometry, digest: int) -> bool:
    return load64(index_of(s, t, t.side), ROW_HASHES + 8 * load64(s, ROW)) == digest


@inline
def search(s: int, t: Geometry) -> int:
    """Look the staged key up in full, when the hint was not its entry."""
    digest = hash_at(s, t, s + STAGED_KEY)
    if not was_anticipated(s, t, digest):
        store64(s, SURPRISES, load64(s, SURPRISES) + 1)
    entry = find(s, t, t.side, s + STAGED_KEY, digest)
    notify(s, t, FOUND, entry)
    return entry
