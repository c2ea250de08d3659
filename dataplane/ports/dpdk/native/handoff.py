"""Passing packets to the worker that holds their state. Each pair of workers has a ring each way.

A packet that needs several workers' state goes to the first, which stops the others for it.
"""

from dataplane.native.arithmetic import larger, smaller
from dataplane.native.intrinsics import (
    call,
    load8,
    load16,
    load32,
    load64,
    move_memory,
    prefetch,
    prefetch_to_change,
    store8,
    store16,
    store32,
    store64,
    synchronise,
)
from dataplane.native.marks import inline, native
from dataplane.ports.batch import ADDRESS, CAPTURED, DESCRIPTOR_SIZE
from dataplane.ports.dpdk.layout import DPDK, HANDED, HANDOFF, HANDOFF_SIZE
from dataplane.ports.dpdk.native.receiving import linearised
from dataplane.ports.dpdk.native.sending import frame_of
from dataplane.ports.forwarding.layout import BURST, IN_TURN, LOOP
from dataplane.ports.forwarding.native.bursts import describe, descriptor_at
from dataplane.ports.forwarding.native.context import origin_of

_LINE = 64
_ENTRIES_IN_A_LINE = _LINE // HANDED.size


@inline
def _ring(m: int, sender: int, receiver: int) -> int:
    number = receiver * load64(m, LOOP.workers) + sender
    return load64(m, DPDK.handoffs) + HANDOFF.size * number  # type: ignore[no-any-return]


@inline
def _entry_at(ring: int, position: int) -> int:
    return ring + HANDOFF.entries + HANDED.size * (position & HANDOFF_SIZE - 1)  # type: ignore[no-any-return]


@inline
def has_room(m: int) -> bool:
    """For a burst and its ICMP error, in each ring that this worker writes."""
    for receiver in range(load64(m, LOOP.workers)):
        ring = _ring(m, load64(m, LOOP.worker), receiver)
        least = load64(ring, HANDOFF.written) + 2 * BURST - HANDOFF_SIZE
        if load64(ring, HANDOFF.known_head) < least:
            store64(ring, HANDOFF.known_head, load64(ring, HANDOFF.head))
            synchronise()
            if load64(ring, HANDOFF.known_head) < least:
                return False
    return True


@native
def hand_off(m: int) -> None:
    """Leave in the burst only this worker's packets."""
    count, worker, kept, turns = load64(m, LOOP.count), load64(m, LOOP.worker), 0, 0
    steer, state = load64(m, LOOP.steer), load64(m, LOOP.state)
    call(steer, state, m + LOOP.descriptors, count, m + LOOP.choices, worker, 0)
    for row in range(count):
        choice = load8(m, LOOP.choices + row)
        receiver = 0 if choice & IN_TURN else choice
        if receiver != worker:
            _push(m, _ring(m, worker, receiver), row, choice)
            continue
        if kept != row:
            move_memory(descriptor_at(m, kept), descriptor_at(m, row), DESCRIPTOR_SIZE)
            store64(m, LOOP.senders + 8 * kept, load64(m, LOOP.senders + 8 * row))
            store64(m, LOOP.buffers + 8 * kept, load64(m, LOOP.buffers + 8 * row))
            store8(m, LOOP.choices + kept, choice)
        kept, turns = kept + 1, turns | choice
    store64(m, LOOP.count, kept)
    store64(m, LOOP.needs_others, turns & IN_TURN)
    synchronise()
    for receiver in range(load64(m, LOOP.workers) if kept < count else 0):
        ring = _ring(m, worker, receiver)
        store64(ring, HANDOFF.tail, load64(ring, HANDOFF.written))


@inline
def _push(m: int, ring: int, row: int, choice: int) -> None:
    written, descriptor = load64(ring, HANDOFF.written), descriptor_at(m, row)
    entry, mbuf = _entry_at(ring, written), load64(m, LOOP.buffers + 8 * row)
    frame = load64(descriptor, ADDRESS)
    store64(entry, HANDED.mbuf, mbuf)
    store64(entry, HANDED.frame, frame if frame == frame_of(mbuf) else 0)
    store64(entry, HANDED.arrival, load64(m, DPDK.arrival))
    store32(entry, HANDED.length, load32(descriptor, CAPTURED))
    store16(entry, HANDED.port, origin_of(m, descriptor))
    store16(entry, HANDED.choice, choice)
    store64(ring, HANDOFF.written, written + 1)


@inline
def fetch_handed(m: int) -> None:
    """They lie in another core's cache, so they are fetched while this one receives its own."""
    for sender in range(load64(m, LOOP.workers)):
        ring = _ring(m, sender, load64(m, LOOP.worker))
        end = smaller(load64(ring, HANDOFF.tail), load64(ring, HANDOFF.head) + BURST)
        synchronise()
        _fetch(ring, end)


@native
def _fetch(ring: int, end: int) -> None:
    start = load64(ring, HANDOFF.fetched)
    for position in range(start, end, _ENTRIES_IN_A_LINE):
        prefetch(_entry_at(ring, position))
    for position in range(start, end):
        entry = _entry_at(ring, position)
        prefetch_to_change(load64(entry, HANDED.frame))
        prefetch_to_change(load64(entry, HANDED.mbuf))
        prefetch_to_change(load64(entry, HANDED.mbuf) + _LINE)
    store64(ring, HANDOFF.fetched, larger(start, end))


@native
def collect(m: int, most: int) -> int:
    """Fill the burst up to so many packets with what others have handed over. Return how many."""
    row = first = load64(m, LOOP.count)
    workers, sender = load64(m, LOOP.workers), load64(m, DPDK.next_sender)
    store64(m, DPDK.next_sender, sender + 1 if sender + 1 < workers else 0)
    for _ in range(workers):
        ring = _ring(m, sender, load64(m, LOOP.worker))
        sender, head = sender + 1 if sender + 1 < workers else 0, load64(ring, HANDOFF.head)
        end = smaller(load64(ring, HANDOFF.tail), head + most - row)
        if end <= head:
            continue
        synchronise()
        _fetch(ring, end)
        for position in range(head, end):
            _accept(m, row, _entry_at(ring, position))
            row += 1
        synchronise()
        store64(ring, HANDOFF.head, end)
    store64(m, LOOP.count, row)
    return row - first


@inline
def _accept(m: int, row: int, entry: int) -> None:
    mbuf, choice = load64(entry, HANDED.mbuf), load16(entry, HANDED.choice)
    frame = load64(entry, HANDED.frame) or linearised(m, mbuf)
    describe(m, row, load16(entry, HANDED.port), frame, load32(entry, HANDED.length), mbuf)
    store8(m, LOOP.choices + row, choice)
    if choice & IN_TURN:
        store64(m, LOOP.needs_others, 1)


@inline
def longest_handed_wait(m: int, now: int) -> int:
    longest = 0
    for sender in range(load64(m, LOOP.workers)):
        ring = _ring(m, sender, load64(m, LOOP.worker))
        if load64(ring, HANDOFF.tail) != load64(ring, HANDOFF.head):
            synchronise()
            arrival = load64(_entry_at(ring, load64(ring, HANDOFF.head)), HANDED.arrival)
            longest = larger(larger(longest, 1), now - arrival)
    return longest
