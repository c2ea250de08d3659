"""A table's hash index: buckets of one cache line, which lead from a key to an entry's slot.

A lane holds some bits of the key's hash, its tag, above the slot's number, so one vector comparison
searches a bucket. The last lane counts the keys that overflowed into later buckets.
"""

from dataplane.native.intrinsics import (
    folded_product,
    high_product,
    load32,
    load64,
    matching_lanes,
    store32,
    trailing_zeros,
)
from dataplane.native.marks import inline
from dataplane.state.arena import BUCKETS, LINE, SECOND_SEED, SEED, Geometry

LANE_BITS = 0xFFFFFFFF
KEY_LANES = 0x7FFF
OVERFLOWED = LINE - 4


@inline
def mix(s: int, digest: int, first: int, second: int) -> int:
    """Take two more words of a key into its hash, which starts as the seed."""
    return folded_product(first ^ digest, second ^ load64(s, SECOND_SEED))


@inline
def hash_at(s: int, t: Geometry, key: int) -> int:
    digest = load64(s, SEED)
    for word in range(0, t.key_words, 2):
        second = load64(key, 8 * word + 8) if word + 1 < t.key_words else 0
        digest = mix(s, digest, load64(key, 8 * word), second)
    return digest


@inline
def index_of(s: int, t: Geometry, side: int) -> int:
    return s + t.first_index + side * t.index_size


@inline
def home_bucket(t: Geometry, index: int, digest: int) -> int:
    return index + BUCKETS + LINE * high_product(digest, t.bucket_count)


@inline
def next_bucket(t: Geometry, index: int, bucket: int) -> int:
    return bucket + LINE if bucket + LINE < index + t.index_size else index + BUCKETS


@inline
def tag_of(t: Geometry, digest: int) -> int:
    return digest & LANE_BITS & ~t.slot_mask


@inline
def candidates(t: Geometry, bucket: int, digest: int) -> int:
    """A tag of 0 also matches empty lanes, and the count of overflows."""
    return matching_lanes(bucket, ~t.slot_mask, digest)


@inline
def slot_in(t: Geometry, bucket: int, lanes: int) -> int:
    return load32(bucket, 4 * trailing_zeros(lanes)) & t.slot_mask


@inline
def find(s: int, t: Geometry, side: int, key: int, digest: int) -> int:
    """The entry with the key at address `key`, or 0."""
    index = index_of(s, t, side)
    bucket = home_bucket(t, index, digest)
    for _ in range(t.bucket_count):
        lanes = candidates(t, bucket, digest) & KEY_LANES
        while lanes:
            entry = s + t.entries + t.stride * slot_in(t, bucket, lanes)
            difference = 0
            for word in range(t.key_words):
                difference |= load64(entry, 8 * (side * t.key_words + word)) ^ load64(key, 8 * word)
            if difference == 0 and entry != s + t.entries:
                return entry
            lanes &= lanes - 1
        if load32(bucket, OVERFLOWED) == 0:
            break
        bucket = next_bucket(t, index, bucket)
    return 0


@inline
def link(s: int, t: Geometry, side: int, digest: int, slot: int) -> None:
    """There is always a free lane, since an index has more lanes than its table has slots."""
    index = index_of(s, t, side)
    bucket = home_bucket(t, index, digest)
    while True:
        lanes = matching_lanes(bucket, LANE_BITS, 0) & KEY_LANES
        if lanes:
            store32(bucket, 4 * trailing_zeros(lanes), tag_of(t, digest) | slot)
            return
        store32(bucket, OVERFLOWED, load32(bucket, OVERFLOWED) + 1)
        bucket = next_bucket(t, index, bucket)


@inline
def unlink(s: int, t: Geometry, side: int, digest: int, slot: int) -> None:
    index = index_of(s, t, side)
    bucket = home_bucket(t, index, digest)
    while True:
        lanes = matching_lanes(bucket, LANE_BITS, tag_of(t, digest) | slot)
        if lanes:
            store32(bucket, 4 * trailing_zeros(lanes), 0)
            return
        store32(bucket, OVERFLOWED, load32(bucket, OVERFLOWED) - 1)
        bucket = next_bucket(t, index, bucket)
