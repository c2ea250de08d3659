"""Holding packets that came too early, and trying them again at ever longer intervals.

A packet that is held is not counted until it is forwarded or dropped.
"""

from dataplane.language.bits import SECOND
from dataplane.language.verdicts import MAX_HELD_REASONS
from dataplane.native.arithmetic import add, smaller
from dataplane.native.intrinsics import load64, move_memory, store64
from dataplane.native.marks import cold, inline, native
from dataplane.ports.forwarding.layout import HELD, HELD_SIZE, LOOP, MOST_HELD
from dataplane.ports.forwarding.native.context import drive

#: In nanoseconds.
_LONGEST_HOLD, _FIRST_WAIT = SECOND, 20_000


@inline
def hold_packet(m: int, verdict: int, number: int, frame: int, size: int) -> int:
    """Of a packet from port `number` that the NF did not forward. Return whether it is held."""
    for reason in range(MAX_HELD_REASONS):
        code = load64(m, LOOP.held_verdicts + 8 * reason)
        if code == 0:
            break
        if code == verdict:
            return _keep(m, reason, number, frame, size)
    return 0


@native
def _keep(m: int, reason: int, number: int, frame: int, size: int) -> int:
    held, now = load64(m, LOOP.retrying), load64(m, LOOP.now)
    if held == 0:
        if load64(m, LOOP.held_count) == MOST_HELD or size > HELD_SIZE:
            return 0
        held = m + LOOP.held
        while load64(held, HELD.length):
            held += HELD.size
        move_memory(held + HELD.frame, frame, size)
        store64(held, HELD.port, number)
        store64(held, HELD.since, now)
    elif now - load64(held, HELD.since) >= _LONGEST_HOLD:
        return 0
    store64(held, HELD.length, size)
    store64(held, HELD.reason, reason)
    store64(held, HELD.due, now + _FIRST_WAIT + (now - load64(held, HELD.since) >> 2))
    store64(m, LOOP.held_due, smaller(load64(m, LOOP.held_due), load64(held, HELD.due)))
    add(m, LOOP.held_count, 1)
    add(m, LOOP.retries + 8 * reason, 1)
    add(m, LOOP.packets, -1)
    return 1


@cold
def retry_held(m: int) -> None:
    """Between bursts."""
    now = load64(m, LOOP.now)
    store64(m, LOOP.held_due, now + _LONGEST_HOLD)
    for number in range(MOST_HELD):
        held = m + LOOP.held + HELD.size * number
        size = load64(held, HELD.length)
        if size and load64(held, HELD.due) <= now:
            store64(held, HELD.length, 0)
            add(m, LOOP.held_count, -1)
            store64(m, LOOP.retrying, held)
            if drive(m, LOOP.offer, load64(held, HELD.port), held + HELD.frame, size) == 0:
                store64(held, HELD.length, size)
                add(m, LOOP.held_count, 1)
            store64(m, LOOP.retrying, 0)
        if load64(held, HELD.length):
            store64(m, LOOP.held_due, smaller(load64(m, LOOP.held_due), load64(held, HELD.due)))
