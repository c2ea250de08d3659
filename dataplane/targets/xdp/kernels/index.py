"""An offload table's indexes and its filter. The host alone writes them."""

from dataplane.native.intrinsics import (
    divide,
    load32,
    load64,
    shift_right,
    store32,
    wrapping_multiply,
)
from dataplane.native.marks import inline, native
from dataplane.targets.xdp.memory import (
    BUCKET,
    FILTER_SHIFT,
    HASH_FACTOR,
    LANES,
    SEED,
    TAG_SHIFT,
)
from dataplane.targets.xdp.structs import TABLE


@inline
def entry_at(h: int, place: int) -> int:
    return load64(h, TABLE.entries) + load64(h, TABLE.stride) * place


@inline
def host_entry(h: int, slot: int) -> int:
    return load64(h, TABLE.host_entries) + load64(h, TABLE.host_stride) * slot


@inline
def slot_of(h: int, on_host: int) -> int:
    return divide(on_host - load64(h, TABLE.host_entries), load64(h, TABLE.host_stride))


@inline
def place_of(h: int, slot: int) -> int:
    return load32(load64(h, TABLE.places), 4 * slot)


@native
def digest_of(h: int, keys: int, side: int) -> int:
    digest, count = load64(load64(h, TABLE.memory), SEED), load64(h, TABLE.key_words)
    for word in range(side * count, (side + 1) * count):
        digest = wrapping_multiply(digest ^ load64(keys, 8 * word), HASH_FACTOR)
        digest ^= shift_right(digest, 32)
    return wrapping_multiply(digest, HASH_FACTOR)


@inline
def filter_cell(h: int, keys: int, side: int) -> int:
    cell = shift_right(digest_of(h, keys, side), FILTER_SHIFT) & load64(h, TABLE.filter_mask)
    return load64(h, TABLE.filter) + cell


@native
def link(h: int, keys: int, side: int, place: int) -> bool:
    """The NIC tries only the first lane with the right tag, so no two may have the same."""
    bucket, tag = _home(h, keys, side)
    free = 0
    for lane in range(bucket + 4 * LANES - 4, bucket - 4, -4):
        if load32(lane, 0) == 0:
            free = lane
        elif load32(lane, 0) ^ tag <= load64(h, TABLE.place_mask):
            return False
    if free == 0 or tag == 0:
        return False
    store32(free, 0, tag | place)
    return True


@native
def unlink(h: int, keys: int, side: int, place: int) -> None:
    bucket, tag = _home(h, keys, side)
    for lane in range(bucket, bucket + 4 * LANES, 4):
        if load32(lane, 0) == tag | place:
            store32(lane, 0, 0)


@inline
def _home(h: int, keys: int, side: int) -> tuple[int, int]:
    digest = digest_of(h, keys, side)
    index = load64(h, TABLE.first_index) + side * load64(h, TABLE.index_size)
    tag = digest >> TAG_SHIFT & (0xFFFFFFFF ^ load64(h, TABLE.place_mask))
    return index + BUCKET * shift_right(digest, load64(h, TABLE.bucket_shift)), tag
