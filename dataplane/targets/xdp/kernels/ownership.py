"""One owner at a time. The host borrows a resident entry as it finds it, until it next settles."""

from dataplane.native.arithmetic import larger, smaller
from dataplane.native.intrinsics import (
    exchange,
    load8,
    load32,
    load64,
    move_memory,
    store8,
    store32,
    store64,
    synchronise,
)
from dataplane.native.marks import inline, native
from dataplane.state.arena import COUNT, JOURNAL_LENGTH, NOW
from dataplane.state.kernels.journal import commit, put32
from dataplane.targets.xdp.kernels.index import entry_at, host_entry, unlink
from dataplane.targets.xdp.memory import HOST_SLOT, KEYS, SEEN, WITH_HOST
from dataplane.targets.xdp.structs import NIC, TABLE

#: A filter's cell that has reached this stays there.
SATURATED = 255


@inline
def push(h: int, items: int, count: int, item: int) -> None:
    """Add to one of the offload table's lists, given the offsets of its address and its length."""
    store32(load64(h, items), 4 * load64(h, count), item)
    store64(h, count, load64(h, count) + 1)


@native
def borrow(h: int, place: int) -> None:
    entry = entry_at(h, place)
    slot = load32(entry, HOST_SLOT)
    if slot & WITH_HOST:
        return
    # The NIC holds an entry for a few instructions at most.
    version = load64(entry, 0) & -2
    while exchange(entry, version, version + 1) != version:
        version = load64(entry, 0) & -2
    s, journal, on_host = load64(h, TABLE.arena), load64(h, TABLE.journal), host_entry(h, slot)
    is_between_packets = load64(s, JOURNAL_LENGTH) == 0
    value, target = entry + load64(h, TABLE.value), on_host + load64(h, TABLE.host_value)
    for offset in range(0, load64(h, TABLE.value_size), 4):
        put32(s, journal, s, target + offset - s, load32(value, offset))
    if is_between_packets:
        commit(s, journal)
    copy_time(h, entry, on_host)
    store32(entry, HOST_SLOT, slot | WITH_HOST)
    push(h, TABLE.borrowed, TABLE.borrowed_count, place)
    store64(load64(h, TABLE.nic), NIC.is_unsettled, 1)


@inline
def copy_time(h: int, entry: int, on_host: int) -> None:
    field = load64(h, TABLE.host_seen)
    if field:
        seen = smaller(load64(entry, SEEN), load64(load64(h, TABLE.arena), NOW))
        store64(on_host, field, larger(load64(on_host, field), seen))


@native
def lend(h: int, place: int, slot: int) -> None:
    """Give the NIC an entry whose version is odd."""
    entry, value = entry_at(h, place), host_entry(h, slot) + load64(h, TABLE.host_value)
    move_memory(entry + load64(h, TABLE.value), value, load64(h, TABLE.value_size))
    store32(entry, HOST_SLOT, slot)
    version = (load64(entry, 0) | 1) + 1
    store64(load64(h, TABLE.copied), 8 * place, version)
    synchronise()
    store64(entry, 0, version)


@native
def take_back(h: int, place: int) -> None:
    borrow(h, place)
    entry = entry_at(h, place)
    store32(load64(h, TABLE.places), 4 * (load32(entry, HOST_SLOT) ^ WITH_HOST), 0)
    vacate(h, place)


@native
def vacate(h: int, place: int) -> None:
    entry = entry_at(h, place)
    for side in range(load64(h, TABLE.sides)):
        unlink(h, entry + KEYS, side, place)
    store32(entry, HOST_SLOT, 0)
    push(h, TABLE.free, TABLE.free_count, place)


@inline
def count_down(cell: int) -> None:
    if load8(cell, 0) != SATURATED:
        store8(cell, 0, load8(cell, 0) - 1)


@native
def settle(n: int) -> int:
    """Between packets: let the NIC see all that the host has done."""
    if load64(n, NIC.is_unsettled):
        store64(n, NIC.is_unsettled, 0)
        for number in range(load64(n, NIC.table_count)):
            _settle(load64(n, NIC.offload_tables) + TABLE.size * number)
    return 0


@inline
def _settle(h: int) -> None:
    for number in range(load64(h, TABLE.borrowed_count)):
        place = load32(load64(h, TABLE.borrowed), 4 * number)
        slot = load32(entry_at(h, place), HOST_SLOT)
        if slot:
            lend(h, place, slot ^ WITH_HOST)
    for number in range(load64(h, TABLE.deferred_count)):
        count_down(load64(h, TABLE.deferred + 8 * number))
    store64(load64(h, TABLE.host_count), 0, load64(load64(h, TABLE.header), COUNT))
    store64(h, TABLE.borrowed_count, 0)
    store64(h, TABLE.deferred_count, 0)
