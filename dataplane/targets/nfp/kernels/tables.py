"""Which entries each store holds. Lists of slots have 32 bits for each."""

from dataplane.native.arithmetic import add
from dataplane.native.intrinsics import (
    divide,
    load8,
    load32,
    load64,
    load_signed32,
    store8,
    store32,
    store64,
)
from dataplane.native.marks import inline, native
from dataplane.state.arena import INSERTED, REMOVED, SLOTS_USED
from dataplane.targets.nfp.kernels.servers import serve
from dataplane.targets.nfp.structs import CARD, COUNTS, ITEM, LOG_SIZE, STORE
from dataplane.targets.tier import IS_NEW


@inline
def store_at(c: int, number: int) -> int:
    return load64(c, CARD.stores) + STORE.size * number  # type: ignore[no-any-return]


@inline
def log(c: int, store: int, record: int) -> None:
    length = load64(store, STORE.log_length)
    if length < LOG_SIZE:
        store32(load64(store, STORE.log), 4 * length, record)
        store64(store, STORE.log_length, length + 1)
        add(c, CARD.logged, 1)


@native
def watch(item: int, event: int, entry: int) -> int:
    """A store with room for the whole table gets each entry as the host makes it."""
    if event in (INSERTED, REMOVED):
        c, first = load64(item, ITEM.card), load64(item, ITEM.first_store)
        slot = divide(entry - load64(item, ITEM.entries), load64(item, ITEM.host_stride))
        for number in range(first, first + load64(item, ITEM.stores)):
            store = store_at(c, number)
            if event == REMOVED:
                _release(store, slot)
            elif load64(store, STORE.is_whole):
                _hold(c, store, slot)
            else:
                log(c, store, slot | IS_NEW)
    return 0


@native
def survey(item: int, store: int) -> int:
    """Fill a store with the entries that the table has already, at no cost."""
    for slot in range(1, load64(load64(item, ITEM.header), SLOTS_USED) + 1):
        if _is_live(item, slot):
            store8(load64(store, STORE.holds), slot, 1)
            add(store, STORE.held, 1)
    return 0


@native
def install(item: int, store: int, slots: int, count: int) -> int:
    for number in range(count):
        slot = load32(slots, 4 * number)
        if _is_live(item, slot):
            _hold(load64(item, ITEM.card), store, slot)
    return 0


@native
def evict(item: int, store: int, slots: int, count: int) -> int:
    for number in range(count):
        _release(store, load32(slots, 4 * number))
    return 0


@native
def turn_log(item: int, store: int) -> int:
    full, length = load64(store, STORE.log), load64(store, STORE.log_length)
    add(load64(item, ITEM.card), CARD.logged, -length)
    store64(store, STORE.log, load64(store, STORE.other_log))
    store64(store, STORE.other_log, full)
    store64(store, STORE.other_length, length)
    store64(store, STORE.log_length, 0)
    return 0


@inline
def _is_live(item: int, slot: int) -> bool:
    entry = load64(item, ITEM.entries) + load64(item, ITEM.host_stride) * slot
    return load_signed32(entry, load64(item, ITEM.idle)) > 0


@inline
def _hold(c: int, store: int, slot: int) -> None:
    holds = load64(store, STORE.holds)
    if load8(holds, slot) == 0 and load64(store, STORE.held) < load64(store, STORE.capacity):
        store8(holds, slot, 1)
        store32(load64(store, STORE.uses), 4 * slot, 0)
        add(store, STORE.held, 1)
        add(c + CARD.counts, COUNTS.installs, 1)
        serve(c + CARD.host, load64(c, CARD.now), load64(c, CARD.host_install))


@inline
def _release(store: int, slot: int) -> None:
    if load8(load64(store, STORE.holds), slot):
        store8(load64(store, STORE.holds), slot, 0)
        add(store, STORE.held, -1)
