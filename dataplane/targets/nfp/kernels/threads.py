"""Threads. Each keeps its core until it must wait, and then the next one that is ready has it."""

from dataplane.native.arithmetic import add, larger, smaller
from dataplane.native.intrinsics import bit_length, load64, move_memory, remainder, store64
from dataplane.native.marks import inline, native
from dataplane.targets.nfp.kernels.memories import access, kind_of, scatter, store_number
from dataplane.targets.nfp.kernels.servers import (
    earliest,
    join,
    left_at,
    link_ticks,
    serve,
    sleep,
    thread_at,
    wake_at,
)
from dataplane.targets.nfp.structs import (
    BINS_TO_DOUBLE,
    CARD,
    COUNTS,
    HAND_OVER,
    ISLAND,
    LATENCY_BINS,
    LINE_SHIFT,
    LOCK,
    LOCKED,
    LOCKS,
    POST,
    QUEUE,
    SEND,
    SERVER,
    SHED,
    THREAD,
    THREAD_BITS,
    UNLOCK,
    WAIT,
)


@native
def next_event(c: int) -> None:
    number, time = earliest(c) & (1 << THREAD_BITS) - 1, earliest(c) >> THREAD_BITS
    thread = thread_at(c, number)
    store64(c, CARD.now, time)
    if load64(thread, THREAD.is_issuing):
        store64(thread, THREAD.is_issuing, 0)
        _issue(c, number, time)
    else:
        _take_turn(c, number, time)


@inline
def waiting_at(island: int, place: int) -> int:
    place = remainder(load64(island, ISLAND.first_waiting) + place, load64(island, ISLAND.room))
    return load64(island, ISLAND.waiting) + THREAD.size * place  # type: ignore[no-any-return]


@inline
def move_packet(target: int, source: int) -> None:
    """The two exchange their scripts."""
    script = load64(target, THREAD.script)
    move_memory(target + THREAD.script, source + THREAD.script, THREAD.size - THREAD.script)
    store64(source, THREAD.script, script)


@native
def begin(c: int, number: int, packet: int, time: int) -> None:
    thread = thread_at(c, number)
    move_packet(thread, packet)
    store64(thread, THREAD.place, load64(thread, THREAD.script))
    store64(thread, THREAD.started, time)
    _take_turn(c, number, time)


@inline
def _take_turn(c: int, number: int, time: int) -> None:
    """Compute up to the next operation that ends a turn."""
    thread = thread_at(c, number)
    place = load64(thread, THREAD.place)
    ticks = load64(place, 0)
    while kind_of(load64(place, 8)) == POST:
        place += 16
        ticks += load64(place, 0)
    store64(thread, THREAD.is_issuing, 1)
    wake_at(c, number, serve(load64(thread, THREAD.core), time, ticks) + ticks)


@inline
def _issue(c: int, number: int, time: int) -> None:
    thread, ready = thread_at(c, number), time
    place = load64(thread, THREAD.place)
    while kind_of(load64(place, 8)) == POST:
        ready = larger(ready, access(c, number, load64(place, 8), time))
        place += 16
    operation = load64(place, 8)
    kind = kind_of(operation)
    store64(thread, THREAD.place, place + 16)
    if kind == HAND_OVER and ready == time:
        ready = _hand_over(c, number, time)
    if kind in (SEND, HAND_OVER) and ready > time:
        store64(thread, THREAD.place, place)
        store64(thread, THREAD.is_issuing, 1)
        wake_at(c, number, ready)
    elif kind in (SEND, HAND_OVER):
        if kind == SEND:
            _note_latency(c + CARD.counts, time - load64(thread, THREAD.started))
            _finish(c, time)
        _retire(c, number, time)
    elif kind == LOCK and not _take_lock(c, number, operation, time):
        sleep(c, number)
    else:
        wake_at(c, number, larger(ready, access(c, number, operation, time)))
        if kind == UNLOCK:
            _pass_lock(c, load64(thread, THREAD.lock), time)


@inline
def _take_lock(c: int, number: int, operation: int, time: int) -> bool:
    """A thread never has two, so none waits for ever."""
    thread, name = thread_at(c, number), operation >> LINE_SHIFT
    lock = load64(c, CARD.locks) + LOCKED.size * scatter(name, LOCKS)
    store64(thread, THREAD.lock, lock)
    if load64(lock, LOCKED.is_held) == 0:
        store64(lock, LOCKED.is_held, 1)
        store64(lock, LOCKED.since, time)
        store64(lock, LOCKED.store, store_number(operation))
        return True
    store64(thread, THREAD.next_waiter, 0)
    if load64(lock, LOCKED.first_waiter):
        store64(thread_at(c, load64(lock, LOCKED.last_waiter) - 1), THREAD.next_waiter, number + 1)
    else:
        store64(lock, LOCKED.first_waiter, number + 1)
    store64(lock, LOCKED.last_waiter, number + 1)
    return False


@inline
def _pass_lock(c: int, lock: int, time: int) -> None:
    number = load64(lock, LOCKED.first_waiter) - 1
    add(lock, LOCKED.busy, time - load64(lock, LOCKED.since))
    store64(lock, LOCKED.since, time)
    if number < 0:
        store64(lock, LOCKED.is_held, 0)
        return
    waiter = thread_at(c, number)
    store64(lock, LOCKED.first_waiter, load64(waiter, THREAD.next_waiter))
    wake_at(c, number, access(c, number, load64(load64(waiter, THREAD.place), -8), time))


@inline
def _hand_over(c: int, number: int, time: int) -> int:
    """Return when the queue has room, or `time` if the packet has left the card."""
    thread, queue, when_full = thread_at(c, number), c + CARD.host_queue, load64(c, CARD.when_full)
    is_newcomer, depth = load64(thread, THREAD.is_newcomer), load64(queue, QUEUE.depth)
    room_at = left_at(queue, (depth + 1) // 2 if when_full == SHED and is_newcomer else depth)
    if room_at > time and when_full == WAIT:
        return room_at
    if room_at > time:
        add(c + CARD.counts, COUNTS.lost_newcomers if is_newcomer else COUNTS.lost_others, 1)
        _finish(c, time)
        return time
    crossing = link_ticks(c + CARD.pcie_gap, load64(thread, THREAD.wire))
    arrived = serve(c + CARD.pcie, time, crossing) + crossing
    serve(c + CARD.host, arrived, load64(thread, THREAD.host_ticks) // load64(c, CARD.host_cores))
    join(queue, load64(c + CARD.host, SERVER.free_at))
    _finish(c, load64(c + CARD.host, SERVER.free_at))
    return time


@inline
def _finish(c: int, time: int) -> None:
    counts = c + CARD.counts
    first = load64(counts, COUNTS.first_finish)
    store64(counts, COUNTS.first_finish, smaller(first, time) if first else time)
    store64(counts, COUNTS.last_finish, larger(load64(counts, COUNTS.last_finish), time))
    add(counts, COUNTS.finished, 1)


@inline
def _note_latency(counts: int, ticks: int) -> None:
    doublings = larger(bit_length(ticks) - bit_length(BINS_TO_DOUBLE), 0)
    place = smaller(BINS_TO_DOUBLE * doublings + (ticks >> doublings), LATENCY_BINS - 1)
    add(counts, COUNTS.latencies + 8 * place, 1)
    add(counts, COUNTS.latency, ticks)


@inline
def _retire(c: int, number: int, time: int) -> None:
    island = c + CARD.islands + ISLAND.size * load64(thread_at(c, number), THREAD.island)
    if load64(island, ISLAND.waiting_count):
        begin(c, number, waiting_at(island, 0), time)
        add(island, ISLAND.first_waiting, 1)
        add(island, ISLAND.waiting_count, -1)
        return
    end = load64(island, ISLAND.first) + load64(island, ISLAND.count)
    store64(load64(island, ISLAND.idle), 8 * remainder(end, load64(island, ISLAND.threads)), number)
    add(island, ISLAND.count, 1)
    sleep(c, number)
