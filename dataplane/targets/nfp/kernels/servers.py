"""Servers, queues, and the order of events."""

from dataplane.native.arithmetic import add, larger, smaller
from dataplane.native.intrinsics import load64, remainder, store64
from dataplane.native.marks import inline
from dataplane.targets.nfp.structs import (
    BYTE_PARTS,
    CARD,
    NEVER,
    QUEUE,
    SERVER,
    THREAD,
    THREAD_BITS,
)


@inline
def serve(server: int, time: int, ticks: int) -> int:
    """Return when the service starts."""
    start = larger(time, load64(server, SERVER.free_at))
    store64(server, SERVER.free_at, start + ticks)
    add(server, SERVER.busy, ticks)
    return start


@inline
def link_ticks(link: int, size: int) -> int:
    """`link` is the address of its gap, which a byte's time and the overhead follow."""
    return larger(load64(link, 0), (size + load64(link, 16)) * load64(link, 8) // BYTE_PARTS)


@inline
def left_at(queue: int, ago: int) -> int:
    """When the packet leaves that came so many before the next."""
    depth = load64(queue, QUEUE.depth)
    return load64(
        load64(queue, QUEUE.times), 8 * remainder(load64(queue, QUEUE.count) + depth - ago, depth)
    )


@inline
def join(queue: int, leaves_at: int) -> None:
    place = remainder(load64(queue, QUEUE.count), load64(queue, QUEUE.depth))
    store64(load64(queue, QUEUE.times), 8 * place, leaves_at)
    add(queue, QUEUE.count, 1)


@inline
def thread_at(c: int, number: int) -> int:
    return load64(c, CARD.threads) + THREAD.size * number  # type: ignore[no-any-return]


@inline
def earliest(c: int) -> int:
    return load64(load64(c, CARD.events), 8)


@inline
def wake_at(c: int, number: int, time: int) -> None:
    _set_event(c, number, time << THREAD_BITS | number)


@inline
def sleep(c: int, number: int) -> None:
    _set_event(c, number, NEVER)


@inline
def _set_event(c: int, number: int, event: int) -> None:
    events, node = load64(c, CARD.events), load64(c, CARD.leaves) + number
    while node:
        store64(events, 8 * node, event)
        event = smaller(event, load64(events, 8 * (node ^ 1)))
        node >>= 1
