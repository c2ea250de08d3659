"""An access to memory: its engine, the lines that are hot, and the cache in front of DRAM."""

from dataplane.native.arithmetic import add, larger, stir
from dataplane.native.intrinsics import (
    load32,
    load64,
    shift_right,
    store32,
    store64,
)
from dataplane.native.marks import inline, native
from dataplane.targets.nfp.kernels.servers import serve, thread_at
from dataplane.targets.nfp.structs import (
    CARD,
    FETCH,
    LINE_SHIFT,
    LOCK,
    MEMORY,
    READ,
    RECENT_LINES,
    SERVER,
    STORE,
    STORE_SHIFT,
    THREAD,
    WAYS,
)


@inline
def scatter(value: int, count: int) -> int:
    """A number below `count`."""
    return shift_right(stir(stir(value)), 33) * count >> 31


@inline
def kind_of(operation: int) -> int:
    return operation & (1 << STORE_SHIFT) - 1


@inline
def store_number(operation: int) -> int:
    return (operation & (1 << LINE_SHIFT) - 1) >> STORE_SHIFT


@native
def access(c: int, number: int, operation: int, time: int) -> int:
    """Return when the thread may go on: with its answer, or else once the backlog is short."""
    store, kind = load64(c, CARD.stores) + STORE.size * store_number(operation), kind_of(operation)
    memory, line, island = load64(store, STORE.memory), operation >> LINE_SHIFT, 0
    latency = load64(memory, MEMORY.latency)
    if load64(memory, MEMORY.is_in_islands):
        island = load64(thread_at(c, number), THREAD.island)
        if load64(store, STORE.is_single):
            latency += load64(c, CARD.remote) if island else 0
            island = 0
    rate = MEMORY.read if kind in (READ, LOCK) else MEMORY.atomic
    if not _is_hot(memory, line, number):
        rate += MEMORY.quick_read - MEMORY.read
    start = serve(memory + MEMORY.engines + SERVER.size * island, time, load64(memory, rate))
    if load64(memory, MEMORY.sets) and not _is_cached(memory, line):
        # A line that is written has to go back too. Only the host writes an index.
        is_index = line < load64(store, STORE.first_line) + load64(store, STORE.index_lines)
        transfers = load64(memory, MEMORY.transfer) << (
            0 if is_index else load64(store, STORE.is_written)
        )
        start = serve(memory + MEMORY.dram, start, transfers)
        latency += load64(memory, MEMORY.miss_latency)
    if kind in (READ, FETCH, LOCK):
        return start + latency
    return larger(time, start - load64(c, CARD.backlog))


@inline
def _is_hot(memory: int, line: int, number: int) -> int:
    """A packet's own accesses do not make a line hot."""
    window, served = load64(memory, MEMORY.hot_window), load64(memory, MEMORY.served)
    if window == 0:
        return 0
    recent = load64(memory, MEMORY.recent) + 32 * scatter(line, RECENT_LINES)
    is_same = load64(recent, 0) == line
    if not is_same or load64(recent, 16) != number:
        store64(recent, 24, 1 if is_same and served - load64(recent, 8) < window else 0)
        store64(recent, 0, line)
        store64(recent, 8, served)
        store64(recent, 16, number)
        store64(memory, MEMORY.served, served + 1)
    return load64(recent, 24)


@inline
def _is_cached(memory: int, line: int) -> bool:
    """A set keeps its lines in the order of their last use."""
    ways = load64(memory, MEMORY.tags) + 4 * WAYS * scatter(line, load64(memory, MEMORY.sets))
    add(memory, MEMORY.accesses, 1)
    moved = line
    for way in range(ways, ways + 4 * WAYS, 4):
        before = load32(way, 0)
        store32(way, 0, moved)
        if before == line:
            return True
        moved = before
    add(memory, MEMORY.misses, 1)
    return False
