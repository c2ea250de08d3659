"""The functions of `DRIVER`, for kernel ports."""

from select import POLLERR, POLLIN
from socket import SO_ERROR, SOL_SOCKET
from time import CLOCK_REALTIME

from dataplane.native.arithmetic import larger, smaller
from dataplane.native.intrinsics import (
    load16,
    load32,
    load64,
    one_if,
    prefetch,
    store32,
    store64,
    synchronise,
)
from dataplane.native.marks import inline, native
from dataplane.ports.forwarding.layout import LOOP, SILENCE
from dataplane.ports.forwarding.native.bursts import admit, forward_burst
from dataplane.ports.forwarding.native.context import libc, read_clock
from dataplane.ports.kernel.layout import KERNEL, QUEUE
from dataplane.ports.kernel.native.receiving import run_burst, take
from dataplane.ports.kernel.native.rings import (
    IS_OURS,
    STATUS,
    newest_arrival,
    oldest_arrival,
    queue_at,
    slot_at,
)
from dataplane.ports.kernel.native.sending import flush, send

__all__ = ["flush", "gather", "is_draining", "longest_wait", "offer", "send", "serve", "sleep"]

# How late an entry may expire while no packets come.
_SLEEP_MILLISECONDS = 100


@native
def serve(m: int, most: int) -> int:
    taken = 0
    for number in range(load64(m, LOOP.queue_count)):
        if _is_own(m, queue_at(m, number)):
            taken += _serve_queue(m, queue_at(m, number), most)
    return taken


@native
def offer(m: int, number: int, frame: int, size: int) -> int:
    admit(m, number, frame, size, 0)
    forward_burst(m)
    return 1


@inline
def _is_own(m: int, queue: int) -> bool:
    return load64(queue, QUEUE.worker) == load64(m, LOOP.worker)


@inline
def _serve_queue(m: int, queue: int, most: int) -> int:
    end = head = load64(queue, QUEUE.head)
    limit = smaller(head + most, load64(queue, QUEUE.limit))
    while end < limit and load32(slot_at(queue, end), STATUS) & IS_OURS:
        prefetch(slot_at(queue, end) + 64)
        end += 1
    if end == head:
        return 0
    synchronise()
    for position in range(head, end):
        take(m, queue, slot_at(queue, position))
    run_burst(m)
    # In this order, other workers never take the queue for empty while frames wait in it.
    store64(queue, QUEUE.head, end)
    synchronise()
    for position in range(head, end):
        store32(slot_at(queue, position), STATUS, 0)
    return end - head


@native
def gather(m: int) -> int:
    """The kernel does that."""
    return 0


@native
def longest_wait(m: int) -> int:
    """Of every worker's queues, since they share admission control."""
    longest = 0
    for number in range(load64(m, LOOP.queue_count)):
        arrival = oldest_arrival(queue_at(m, number))
        if arrival:
            longest = larger(larger(longest, 1), read_clock(m, CLOCK_REALTIME) - arrival)
    return longest


@native
def is_draining(m: int, longest: int) -> int:
    if longest <= SILENCE:
        return 0
    newest = 0
    for number in range(load64(m, LOOP.queue_count)):
        newest = larger(newest, newest_arrival(queue_at(m, number)))
    return one_if(read_clock(m, CLOCK_REALTIME) - newest > SILENCE)


@native
def sleep(m: int) -> int:
    """Each `struct pollfd` is one word: the descriptor, the events wanted, and those that came."""
    polled, scratch, count = m + KERNEL.polled, m + LOOP.scratch, 1
    store64(polled, 0, POLLIN << 32 | load64(m, LOOP.wake))
    for number in range(load64(m, LOOP.queue_count) * load64(m, LOOP.is_forwarding)):
        if _is_own(m, queue_at(m, number)):
            store64(polled, 8 * count, POLLIN << 32 | load64(queue_at(m, number), QUEUE.socket))
            count += 1
    longest = 1 if load64(m, LOOP.held_count) else _SLEEP_MILLISECONDS
    if libc(m, LOOP.poll, polled, count, longest if count > 1 else -1, 0, 0, 0) <= 0:
        return 0
    if load16(polled, 6):
        libc(m, LOOP.read, load64(m, LOOP.wake), scratch, 8, 0, 0, 0)
    for place in range(1, count):
        if load16(polled, 8 * place + 6) & POLLERR:
            # A link went down. Until the error is read, `poll` would return at once.
            store32(scratch, 0, 4)
            socket = load32(polled, 8 * place)
            libc(m, LOOP.getsockopt, socket, SOL_SOCKET, SO_ERROR, scratch + 8, scratch, 0)
    return 0
