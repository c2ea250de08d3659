"""What the driver calls in the host: finding an entry, and adding to a count."""

from dataplane.native.intrinsics import load32, load64, wrapping_add
from dataplane.native.marks import native
from dataplane.state.arena import JOURNAL_LENGTH, SPARE_RECORDS
from dataplane.state.kernels.editing import geometry_at
from dataplane.state.kernels.index import find, hash_at
from dataplane.state.kernels.journal import commit, put32, put64


@native
def look_up(s: int, geometry: int, side: int, key: int) -> int:
    t = geometry_at(geometry)
    return find(s, t, side, key, hash_at(s, t, key))


@native
def add(s: int, journal: int, address: int, size: int, amount: int) -> int:
    """Within a packet, it is undone with that packet, for as long as the journal has room."""
    length = load64(s, JOURNAL_LENGTH)
    if size == 8:
        put64(s, journal, address, wrapping_add(load64(address, 0), amount))
    else:
        put32(s, journal, s, address - s, wrapping_add(load32(address, 0), amount))
    if length == 0 or length > SPARE_RECORDS // 2:
        commit(s, journal)
    return 0
