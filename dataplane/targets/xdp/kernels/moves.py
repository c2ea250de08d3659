"""What the control plane asks for, between bursts. Lists of slots have 32 bits for each."""

from dataplane.native.intrinsics import (
    exchange,
    load32,
    load64,
    load_signed32,
    move_memory,
    store8,
    store32,
    store64,
    synchronise,
    wrapping_add,
)
from dataplane.native.marks import inline, native
from dataplane.state.kernels.journal import commit, put64
from dataplane.targets.xdp.kernels.index import entry_at, host_entry, link, place_of
from dataplane.targets.xdp.kernels.ownership import (
    borrow,
    copy_time,
    lend,
    settle,
    take_back,
    vacate,
)
from dataplane.targets.xdp.memory import EPOCH, HOST_SLOT, KEYS, SEEN
from dataplane.targets.xdp.structs import NIC, TABLE


@native
def install(h: int, slots: int, count: int, outcomes: int) -> int:
    """Each outcome says whether that slot's entry is now resident."""
    settle(load64(h, TABLE.nic))
    for number in range(count):
        slot = load32(slots, 4 * number)
        store8(outcomes, number, 1 if place_of(h, slot) or _install(h, slot) else 0)
    return 0


@native
def evict(h: int, slots: int, count: int) -> int:
    for number in range(count):
        place = place_of(h, load32(slots, 4 * number))
        if place:
            take_back(h, place)
    return settle(load64(h, TABLE.nic))


@native
def write_back_all(h: int, first: int, end: int) -> int:
    """Bring the host's copies of the entries in these places up to date."""
    settle(load64(h, TABLE.nic))
    for place in range(first, end):
        entry = entry_at(h, place)
        slot = load32(entry, HOST_SLOT)
        if slot and load64(entry, 0) != load64(load64(h, TABLE.copied), 8 * place):
            borrow(h, place)
            settle(load64(h, TABLE.nic))
        elif slot:
            copy_time(h, entry, host_entry(h, slot))
    return 0


@native
def merge(s: int, journal: int, on_host: int, on_nic: int, size: int) -> int:
    """Move the NIC's counts into the host's."""
    for offset in range(0, size, 8):
        amount = load64(on_nic, offset)
        if amount:
            while exchange(on_nic + offset, amount, 0) != amount:
                amount = load64(on_nic, offset)
            put64(s, journal, on_host + offset, wrapping_add(load64(on_host, offset), amount))
            commit(s, journal)
    return 0


@native
def mirror(n: int, copies: int, count: int) -> int:
    """Make some copies, each a target, a source and a size, so that no packet sees only some."""
    memory = load64(n, NIC.memory)
    epoch = load64(memory, EPOCH)
    exchange(memory + EPOCH, epoch, epoch + 1)
    for copy in range(copies, copies + 24 * count, 24):
        move_memory(load64(copy, 0), load64(copy, 8), load64(copy, 16))
    synchronise()
    store64(memory, EPOCH, epoch + 2)
    return 0


@native
def turn_log(h: int) -> int:
    log, n = load64(h, TABLE.log), load64(h, TABLE.nic)
    store64(n, NIC.logged, load64(n, NIC.logged) - load64(h, TABLE.log_length))
    store64(h, TABLE.log, load64(h, TABLE.other_log))
    store64(h, TABLE.other_log, log)
    store64(h, TABLE.other_length, load64(h, TABLE.log_length))
    store64(h, TABLE.log_length, 0)
    return 0


@inline
def _install(h: int, slot: int) -> bool:
    on_host, sides = host_entry(h, slot), load64(h, TABLE.sides)
    idle = load_signed32(on_host, load64(h, TABLE.host_value) + load64(h, TABLE.value_size))
    place = _take_place(h) if idle > 0 else 0
    if place == 0:
        return False
    entry = entry_at(h, place)
    store64(entry, 0, load64(entry, 0) | 1)
    synchronise()
    move_memory(entry + KEYS, on_host, 8 * sides * load64(h, TABLE.key_words))
    store64(entry, SEEN, 0)
    for side in range(sides):
        if not link(h, on_host, side, place):
            vacate(h, place)
            return False
    store32(load64(h, TABLE.places), 4 * slot, place)
    lend(h, place, slot)
    return True


@inline
def _take_place(h: int) -> int:
    free, used = load64(h, TABLE.free_count), load64(h, TABLE.places_used)
    if free:
        store64(h, TABLE.free_count, free - 1)
        return load32(load64(h, TABLE.free), 4 * free - 4)
    if used == load64(h, TABLE.capacity):
        return 0
    store64(h, TABLE.places_used, used + 1)
    return used + 1
