"""Keeping workers out of each other's way.

The first worker can stop all the others between two bursts. Workers that share one copy of the
NF's state also take a lock while they use it, and receive and send outside that.
"""

from dataplane.native.intrinsics import exchange, load64, store64, synchronise
from dataplane.native.marks import inline, native
from dataplane.ports.forwarding.layout import LOOP
from dataplane.ports.forwarding.native.context import context_of, drive, libc

# A wait spins, then yields the core, and then sleeps for so many microseconds at a time.
_SPINS, _YIELDS, _NAP = 2000, 4000, 50


@inline
def enter(m: int) -> None:
    """Before each burst."""
    while True:
        if load64(m, LOOP.is_active) == 0:
            exchange(m + LOOP.is_active, 0, 1)
        synchronise()
        if load64(load64(m, LOOP.first), LOOP.is_exclusive) == 0:
            synchronise()
            return
        _give_way(m)


@inline
def leave(m: int) -> None:
    synchronise()
    store64(m, LOOP.is_active, 0)


@native
def _give_way(m: int) -> None:
    leave(m)
    turns = 0
    while load64(load64(m, LOOP.first), LOOP.is_exclusive):
        drive(m, LOOP.gather, 0, 0, 0)
        turns = relax(m, turns)


@native
def stop_others(m: int) -> None:
    exchange(m + LOOP.is_exclusive, 0, 1)
    for worker in range(1, load64(m, LOOP.workers)):
        turns = 0
        while load64(context_of(m, worker), LOOP.is_active):
            turns = relax(m, turns)
    synchronise()


@inline
def release_others(m: int) -> None:
    synchronise()
    store64(m, LOOP.is_exclusive, 0)


@inline
def lock(m: int, is_needed: int) -> None:
    if is_needed:
        word, turns = load64(m, LOOP.first) + LOOP.lock, 0
        while load64(word, 0) or exchange(word, 0, 1):
            turns = relax(m, turns)


@inline
def unlock(m: int, is_needed: int) -> None:
    if is_needed:
        synchronise()
        store64(load64(m, LOOP.first), LOOP.lock, 0)


@native
def relax(m: int, turns: int) -> int:
    if turns > _YIELDS:
        libc(m, LOOP.usleep, _NAP, 0, 0, 0, 0, 0)
    elif turns > _SPINS:
        libc(m, LOOP.sched_yield, 0, 0, 0, 0, 0, 0)
    synchronise()
    return turns + 1
