"""The functions of `DRIVER`, for DPDK ports."""

from dataplane.native.arithmetic import larger
from dataplane.native.intrinsics import load64, store64
from dataplane.native.marks import inline, native
from dataplane.ports.dpdk.layout import DPDK, QUEUE
from dataplane.ports.dpdk.native.backlogs import (
    READ_AHEAD,
    arrival_at,
    queue_at,
    read_ahead,
    take,
    waiting_in,
)
from dataplane.ports.dpdk.native.handoff import (
    collect,
    fetch_handed,
    hand_off,
    has_room,
    longest_handed_wait,
)
from dataplane.ports.dpdk.native.receiving import admit_mbufs, send_for_kernel
from dataplane.ports.dpdk.native.sending import copy_of, flush, frame_of, free_spent, send
from dataplane.ports.forwarding.layout import LOOP, SILENCE
from dataplane.ports.forwarding.native.bursts import admit, forward_burst
from dataplane.ports.forwarding.native.context import context_of, libc

__all__ = ["flush", "gather", "is_draining", "longest_wait", "offer", "send", "serve", "sleep"]

_NAP_MICROSECONDS = 50


@native
def serve(m: int, most: int) -> int:
    taken, is_slow, is_split = 0, _is_any_slow(m), load64(m, LOOP.steer)
    for number in range(load64(m, LOOP.queue_count)):
        queue = queue_at(m, number)
        if load64(m, DPDK.is_pausing) or (is_split and not has_room(m)):
            read_ahead(m, queue, READ_AHEAD * (is_slow | load64(m, DPDK.is_pausing)))
            continue
        if is_split:
            fetch_handed(m)
        count = take(m, queue, most, is_slow)
        if count:
            admit_mbufs(m, load64(queue, QUEUE.port), count)
            if is_split:
                hand_off(m)
                count += collect(m, most)
            _run_burst(m)
            taken += count
    if is_split:
        taken += collect(m, most)
        _run_burst(m)
    if load64(m, LOOP.is_routed) and load64(m, LOOP.worker) == 0:
        send_for_kernel(m)
    return taken


@inline
def _is_any_slow(m: int) -> int:
    is_slow = 0
    for worker in range(load64(m, LOOP.workers)):
        is_slow |= load64(load64(context_of(m, worker), LOOP.is_slow), 0)
    return is_slow


@native
def _run_burst(m: int) -> None:
    if load64(m, LOOP.count):
        forward_burst(m)
    if load64(m, LOOP.answer_size):
        offer(m, load64(m, LOOP.answer_port), m + LOOP.answer, load64(m, LOOP.answer_size))
        store64(m, LOOP.answer_size, 0)
    free_spent(m)
    store64(m, LOOP.pieces_used, 0)


@native
def offer(m: int, number: int, frame: int, size: int) -> int:
    """It may be another worker's."""
    is_split = load64(m, LOOP.steer)
    if is_split and (not has_room(m) or load64(m, DPDK.is_pausing)):
        return 0
    mbuf = copy_of(m, number, frame, size)
    if mbuf == 0:
        return 0
    admit(m, number, frame_of(mbuf), size, mbuf)
    if is_split:
        hand_off(m)
    forward_burst(m)
    free_spent(m)
    return 1


@native
def gather(m: int) -> int:
    count = 0
    for number in range(load64(m, LOOP.queue_count)):
        count += read_ahead(m, queue_at(m, number), READ_AHEAD)
    return count


@native
def longest_wait(m: int) -> int:
    now = load64(m, LOOP.now) - load64(m, LOOP.clock_offset)
    longest = longest_handed_wait(m, now) if load64(m, LOOP.steer) else 0
    for number in range(load64(m, LOOP.queue_count)):
        if waiting_in(queue_at(m, number)):
            longest = larger(larger(longest, 1), now - arrival_at(queue_at(m, number), 0))
    return longest


@native
def is_draining(m: int, longest: int) -> int:
    """Unless the NF is slow, less is read than forwarded."""
    if load64(load64(m, LOOP.is_slow), 0) == 0:
        return 1
    now, is_silent = load64(m, LOOP.now) - load64(m, LOOP.clock_offset), 0
    for number in range(load64(m, LOOP.queue_count)):
        queue = queue_at(m, number)
        if waiting_in(queue):
            if now - arrival_at(queue, waiting_in(queue) - 1) <= SILENCE:
                return 0
            is_silent = 1
    return is_silent


@native
def sleep(m: int) -> int:
    return libc(m, LOOP.usleep, _NAP_MICROSECONDS, 0, 0, 0, 0, 0)
