"""Following what the host does to a table."""

from dataplane.native.intrinsics import load8, load64, load_signed32, store8, store64
from dataplane.native.marks import inline, native
from dataplane.state.arena import FOUND, INSERTED, REMOVED, SLOTS_USED
from dataplane.targets.tier import IS_NEW
from dataplane.targets.xdp.kernels.index import filter_cell, host_entry, place_of, slot_of
from dataplane.targets.xdp.kernels.ownership import (
    SATURATED,
    borrow,
    count_down,
    push,
    settle,
    take_back,
)
from dataplane.targets.xdp.structs import LOG_SIZE, MOST_DEFERRED, NIC, TABLE


@native
def watch(h: int, event: int, on_host: int) -> int:
    slot = slot_of(h, on_host)
    place = place_of(h, slot)
    if event == INSERTED:
        _count_up(h, on_host)
        _log(h, slot | IS_NEW)
    elif event == REMOVED:
        if place:
            take_back(h, place)
        _count_down_later(h, on_host)
    elif place:
        borrow(h, place)
    if event == FOUND:
        _log(h, slot)
    return 0


@native
def survey(h: int) -> int:
    """Take in the entries that the table has when the watch begins."""
    idle = load64(h, TABLE.host_value) + load64(h, TABLE.value_size)
    for slot in range(1, load64(load64(h, TABLE.header), SLOTS_USED) + 1):
        if load_signed32(host_entry(h, slot), idle) > 0:
            _count_up(h, host_entry(h, slot))
    return settle(load64(h, TABLE.nic))


@inline
def _log(h: int, record: int) -> None:
    if load64(h, TABLE.log_length) < LOG_SIZE:
        push(h, TABLE.log, TABLE.log_length, record)
        n = load64(h, TABLE.nic)
        store64(n, NIC.logged, load64(n, NIC.logged) + 1)


@native
def _count_up(h: int, on_host: int) -> None:
    store64(load64(h, TABLE.nic), NIC.is_unsettled, 1)
    for side in range(load64(h, TABLE.sides)):
        cell = filter_cell(h, on_host, side)
        if load8(cell, 0) != SATURATED:
            store8(cell, 0, load8(cell, 0) + 1)


@inline
def _count_down_later(h: int, on_host: int) -> None:
    """The same packet may put the key back, and the NIC must not find it absent meanwhile."""
    store64(load64(h, TABLE.nic), NIC.is_unsettled, 1)
    for side in range(load64(h, TABLE.sides)):
        cell, count = filter_cell(h, on_host, side), load64(h, TABLE.deferred_count)
        if count == MOST_DEFERRED:
            count_down(cell)
        else:
            store64(h, TABLE.deferred + 8 * count, cell)
            store64(h, TABLE.deferred_count, count + 1)
