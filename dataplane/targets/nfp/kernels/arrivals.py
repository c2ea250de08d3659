"""Packets come as fast as the ports and the card will take them, and each gets an idle thread."""

from dataplane.native.arithmetic import add, larger, smaller
from dataplane.native.intrinsics import call, load64, remainder, store64
from dataplane.native.marks import inline, native
from dataplane.ports.batch import DESCRIPTOR_SIZE
from dataplane.state.arena import NOW
from dataplane.state.trace import TRACE
from dataplane.targets.nfp.kernels.scripts import write_script
from dataplane.targets.nfp.kernels.servers import (
    earliest,
    join,
    left_at,
    link_ticks,
    serve,
)
from dataplane.targets.nfp.kernels.threads import begin, move_packet, next_event, waiting_at
from dataplane.targets.nfp.structs import CARD, COUNTS, ISLAND, NEVER, QUEUE, THREAD, THREAD_BITS

#: In a replay, the residency policy may have its turn after each so many packets.
_BETWEEN_REVIEWS = 8


@native
def observe(c: int, trace: int) -> int:
    host_ticks, is_newcomer = write_script(c, trace)
    wire, bucket, counts = load64(trace, TRACE.wire), load64(trace, TRACE.bucket), c + CARD.counts
    add(counts, COUNTS.packets, 1)
    add(counts, COUNTS.bytes, wire)
    add(counts, COUNTS.newcomers, is_newcomer)
    add(counts, COUNTS.on_nic, 0 if host_ticks else 1)
    add(c, CARD.completed, 0 if host_ticks else 1)
    ingress = c + CARD.ingress
    room_at = left_at(ingress, load64(ingress, QUEUE.depth))
    arrival = serve(c + CARD.mac, room_at, link_ticks(c + CARD.mac_gap, wire))
    while earliest(c) >> THREAD_BITS <= arrival:
        next_event(c)
    store64(c + CARD.packet, THREAD.host_ticks, host_ticks)
    store64(c + CARD.packet, THREAD.wire, wire)
    store64(c + CARD.packet, THREAD.is_newcomer, is_newcomer)
    store64(c, CARD.now, larger(arrival, load64(c, CARD.now)))
    while not _dispatch(c, bucket):
        next_event(c)
    join(ingress, load64(c, CARD.now))
    return 0


@native
def drain(c: int) -> int:
    while earliest(c) != NEVER:
        next_event(c)
    return 0


@native
def replay(c: int, descriptors: int, count: int, time_shift: int) -> int:
    """Return how many packets it took before the residency policy's turn came."""
    s = load64(c, CARD.arena)
    for first in range(0, count, _BETWEEN_REVIEWS):
        logged = load64(c, CARD.logged)
        is_time = load64(s, NOW) >= load64(c, CARD.review_time)
        if logged >= load64(c, CARD.review_logged if is_time else CARD.most_logged):
            return first
        some = smaller(_BETWEEN_REVIEWS, count - first)
        call(
            load64(c, CARD.process),
            s,
            descriptors + DESCRIPTOR_SIZE * first,
            some,
            time_shift,
            0,
            0,
        )
    return count


@inline
def _dispatch(c: int, bucket: int) -> bool:
    """With sharded state a packet has its island, and may queue there. Others take any thread."""
    if load64(c, CARD.is_steered) and bucket < load64(c, CARD.nic_buckets):
        home = c + CARD.islands + ISLAND.size * load64(c, CARD.homes + 8 * bucket)
        return _start_in(c, home) or _queue_in(c, home)
    count = load64(c, CARD.island_count)
    for _ in range(count):
        number = load64(c, CARD.next_island)
        store64(c, CARD.next_island, number + 1 if number + 1 < count else 0)
        if _start_in(c, c + CARD.islands + ISLAND.size * number):
            return True
    return False


@inline
def _start_in(c: int, island: int) -> bool:
    if load64(island, ISLAND.count) == 0:
        return False
    first = load64(island, ISLAND.first)
    store64(island, ISLAND.first, remainder(first + 1, load64(island, ISLAND.threads)))
    add(island, ISLAND.count, -1)
    begin(c, load64(load64(island, ISLAND.idle), 8 * first), c + CARD.packet, load64(c, CARD.now))
    return True


@inline
def _queue_in(c: int, island: int) -> bool:
    count = load64(island, ISLAND.waiting_count)
    if count == load64(island, ISLAND.room):
        return False
    move_packet(waiting_at(island, count), c + CARD.packet)
    store64(island, ISLAND.waiting_count, count + 1)
    return True
