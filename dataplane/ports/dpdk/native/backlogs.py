"""Reading a receive queue, directly or through its backlog.

A device's own queue is short, and drops blindly. So its frames move to a long one while an update
pauses forwarding, and while the NF is slow enough that shedding some would save the others.
"""

from time import CLOCK_MONOTONIC

from dataplane.native.arithmetic import smaller
from dataplane.native.intrinsics import call, load64, prefetch, store64
from dataplane.native.marks import inline, native
from dataplane.ports.dpdk.layout import DPDK, ENTRIES, ENTRY_SIZE, HEAD, MASK, QUEUE, TAIL
from dataplane.ports.forwarding.layout import BURST, LOOP
from dataplane.ports.forwarding.native.context import read_clock

#: The most frames that are read ahead for each burst that is forwarded.
READ_AHEAD = 16 * BURST


@inline
def queue_at(m: int, number: int) -> int:
    return load64(m, LOOP.queues) + QUEUE.size * number  # type: ignore[no-any-return]


@inline
def waiting_in(queue: int) -> int:
    return load64(load64(queue, QUEUE.backlog), TAIL) - load64(load64(queue, QUEUE.backlog), HEAD)


@inline
def arrival_at(queue: int, distance: int) -> int:
    backlog = load64(queue, QUEUE.backlog)
    return load64(_entry_at(backlog, load64(backlog, HEAD) + distance), 8)


@inline
def _entry_at(backlog: int, position: int) -> int:
    return backlog + ENTRIES + ENTRY_SIZE * (position & load64(backlog, MASK))


@inline
def _receive(m: int, queue: int, most: int) -> int:
    device, number = load64(queue, QUEUE.device), load64(queue, QUEUE.id)
    return call(load64(m, DPDK.receive), device, number, m + DPDK.mbufs, most, 0, 0)


@native
def read_ahead(m: int, queue: int, most: int) -> int:
    """Some drivers give nothing if asked for under 8 frames, or for more than 32 give 32."""
    backlog, done = load64(queue, QUEUE.backlog), 0
    while done < most and waiting_in(queue) + BURST <= load64(backlog, MASK) + 1:
        count = _receive(m, queue, smaller(most - done + 7 & -8, BURST))
        if count == 0:
            break
        now, tail = read_clock(m, CLOCK_MONOTONIC), load64(backlog, TAIL)
        for place in range(count):
            store64(_entry_at(backlog, tail + place), 0, load64(m, DPDK.mbufs + 8 * place))
            store64(_entry_at(backlog, tail + place), 8, now)
        store64(backlog, TAIL, tail + count)
        done += count
    return done


@inline
def take(m: int, queue: int, most: int, is_slow: int) -> int:
    """Put up to so many frames in `mbufs`, and the first one's time in `arrival`."""
    store64(m, DPDK.is_catching_up, 0)
    if is_slow or most < BURST:
        read_ahead(m, queue, READ_AHEAD)
    elif waiting_in(queue) == 0:
        store64(m, DPDK.arrival, load64(m, LOOP.now) - load64(m, LOOP.clock_offset))
        return _receive(m, queue, BURST)
    elif waiting_in(queue) > BURST:
        # Reading less than is forwarded ends the backlog, however fast frames come.
        read_ahead(m, queue, 3 * BURST // 4)
    backlog, count = load64(queue, QUEUE.backlog), smaller(waiting_in(queue), most)
    head = load64(backlog, HEAD)
    store64(m, DPDK.is_catching_up, smaller(waiting_in(queue) - count, 1))
    store64(m, DPDK.arrival, arrival_at(queue, 0))
    for place in range(count):
        mbuf = load64(_entry_at(backlog, head + place), 0)
        prefetch(mbuf)
        store64(m, DPDK.mbufs + 8 * place, mbuf)
    store64(backlog, HEAD, head + count)
    return count
