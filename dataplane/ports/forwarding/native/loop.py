"""The loop that each worker runs for as long as its version of a deployment does."""

from time import CLOCK_MONOTONIC

from dataplane.native.arithmetic import add, larger
from dataplane.native.intrinsics import call, load64, store64, synchronise
from dataplane.native.marks import inline, native
from dataplane.ports.forwarding.layout import LOOP
from dataplane.ports.forwarding.native.context import context_of, drive, libc, read_clock
from dataplane.ports.forwarding.native.holding import retry_held
from dataplane.ports.forwarding.native.locks import (
    enter,
    leave,
    lock,
    release_others,
    stop_others,
    unlock,
)

#: The nanoseconds between reviews, in a busy loop that polls and has nothing waiting.
_REVIEWS = 50_000


@native
def run(m: int) -> None:
    busy_until = 0
    while load64(m, LOOP.is_closed) == 0:
        enter(m)
        taken = 0
        if load64(m, LOOP.is_forwarding):
            _review(m)
            taken = drive(m, LOOP.serve, load64(m, LOOP.most), 0, 0)
            store64(m, LOOP.taken, taken)
            add(m, LOOP.unreviewed, taken)
            if load64(m, LOOP.held_count) and load64(m, LOOP.now) >= load64(m, LOOP.held_due):
                retry_held(m)
        else:
            taken = drive(m, LOOP.gather, 0, 0, 0)
            _keep_time(m)
        if taken:
            busy_until = load64(m, LOOP.now) + load64(m, LOOP.spin)
        if load64(m, LOOP.request):
            _run_request(m)
        elif load64(m, LOOP.now) >= busy_until:
            _rest(m)
    leave(m)


@native
def publish(m: int, request: int) -> int:
    """For other threads. The loop must not see a control request before its arguments."""
    synchronise()
    store64(m, LOOP.request, request)
    return 0


@native
def send_for(m: int, port: int, frame: int, size: int, outcome: int) -> int:
    """A control request."""
    store64(outcome, 0, drive(m, LOOP.send, port, frame, size))
    return 0


@native
def hold(m: int, release: int) -> int:
    """A control request: say that no packet is under way, and wait."""
    _signal(m, load64(m, LOOP.done))
    while load64(m, LOOP.is_polling) and load64(m, LOOP.is_held):
        drive(m, LOOP.gather, 0, 0, 0)
        libc(m, LOOP.sched_yield, 0, 0, 0, 0, 0, 0)
    while libc(m, LOOP.read, release, m + LOOP.clock, 8, 0, 0, 0) < 0:
        pass
    return 0


@inline
def _keep_time(m: int) -> int:
    now = read_clock(m, CLOCK_MONOTONIC) + load64(m, LOOP.clock_offset)
    store64(m, LOOP.now, now)
    return now


@inline
def _review(m: int) -> None:
    now, is_shared = _keep_time(m), load64(m, LOOP.is_shared)
    longest, taken = drive(m, LOOP.longest_wait, 0, 0, 0), load64(m, LOOP.unreviewed)
    store64(m, LOOP.longest, longest)
    is_recent = now - load64(m, LOOP.reviewed_at) < _REVIEWS
    if load64(m, LOOP.is_polling) and load64(m, LOOP.taken) and longest == 0 and is_recent:
        return
    # Workers that share admission control are busy, or behind, while any of them is.
    others_taken = 0
    for worker in range(load64(m, LOOP.workers) * is_shared):
        others_taken |= load64(context_of(m, worker), LOOP.taken)
        if load64(m, LOOP.is_polling):
            longest = larger(longest, load64(context_of(m, worker), LOOP.longest))
    if taken == 0 and others_taken:
        return
    is_draining = drive(m, LOOP.is_draining, longest, 0, 0) if longest else 0
    merged = load64(m, LOOP.merged)
    if load64(m, LOOP.counts_before_gro):
        taken, merged = taken + merged, 0
    lock(m, is_shared)
    if is_shared:
        # Its time must not run backwards, nor the queue's age be outdated.
        now = _keep_time(m)
        longest = longest if load64(m, LOOP.is_polling) else drive(m, LOOP.longest_wait, 0, 0, 0)
    review, arena = load64(m, LOOP.review), load64(m, LOOP.arena)
    store64(m, LOOP.most, call(review, arena, now, longest, taken, is_draining, merged))
    unlock(m, is_shared)
    store64(m, LOOP.merged, 0)
    store64(m, LOOP.unreviewed, 0)
    store64(m, LOOP.reviewed_at, now)


@inline
def _rest(m: int) -> None:
    if load64(m, LOOP.is_forwarding):
        lock(m, load64(m, LOOP.is_shared))
        call(load64(m, LOOP.advance), load64(m, LOOP.arena), load64(m, LOOP.now), 0, 0, 0, 0)
        unlock(m, load64(m, LOOP.is_shared))
    leave(m)
    drive(m, LOOP.sleep, 0, 0, 0)


@inline
def _run_request(m: int) -> None:
    stop_others(m)
    a, function = m + LOOP.arguments, load64(m, LOOP.request)
    call(
        function,
        load64(a, 0),
        load64(a, 8),
        load64(a, 16),
        load64(a, 24),
        load64(a, 32),
        load64(a, 40),
    )
    store64(m, LOOP.request, 0)
    release_others(m)
    _signal(m, load64(m, LOOP.done))


@inline
def _signal(m: int, event: int) -> None:
    store64(m, LOOP.clock, 1)
    libc(m, LOOP.write, event, m + LOOP.clock, 8, 0, 0, 0)
