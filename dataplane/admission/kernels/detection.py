"""Telling overload from a burst or a pause: the host is busy, and a long queue is not shrinking."""

from dataplane.admission.program import ESTABLISHED, HEAVY
from dataplane.admission.state import Level
from dataplane.admission.structs import CONTEXT
from dataplane.language.bits import MILLISECOND, SECOND
from dataplane.native.arithmetic import add, larger, smaller
from dataplane.native.intrinsics import (
    divide,
    load8,
    load32,
    load64,
    store8,
    store32,
    store64,
    synchronise,
)
from dataplane.native.marks import inline, native
from dataplane.ports.forwarding.layout import BURST, FRAMES

_CALM, _NEW_FLOWS, _ESTABLISHED_FLOWS = map(int, Level)
#: How long a queue must stand, and for how long nothing must be shed before a level is left.
STRETCH, RECOVERY = 20 * MILLISECOND, SECOND
#: A queue that fewer bursts clear has not stood, however long a stall made them take.
_FEWEST_BURSTS = 4
#: A packet that has its sequence number is in a ring within this time, or else lost.
_TRANSIT = 2 * MILLISECOND
#: In overload, so many bursts fit the target delay.
_BURSTS = 32
#: For how much of the host's work the queue must stay long before established flows are shed;
#: and the same if it is very long.
_PATIENCE, _LEAST_PATIENCE = 100 * MILLISECOND, STRETCH
#: A burst that took this much longer than it should was stalled, which is no work.
_STALL = 5 * MILLISECOND
_COST_SAMPLE = 5 * MILLISECOND
_LONGEST_DELAY = 4 * SECOND


@native
def review(d: int, now: int, oldest: int, taken: int, is_draining: int, merged: int) -> int:
    """Between bursts, with the age of the oldest waiting frame, and the frames taken last time.

    They were `merged` fewer than their segments. Return the most frames to take next: a long burst
    would make the queue's length lurch.
    """
    add(d, CONTEXT.work_count, -smaller(merged, load64(d, CONTEXT.work_count)))
    expected = taken * (load32(load64(d, CONTEXT.cost), 0) + load64(d, CONTEXT.drag))
    busy = smaller(now - load64(d, CONTEXT.reviewed_at), _STALL + 4 * expected) if taken else 0
    store64(d, CONTEXT.reviewed_at, now)
    add(d, CONTEXT.busy, busy)
    add(d, CONTEXT.stretch_bursts, smaller(taken, 1))
    delay, cost = smaller(oldest, _LONGEST_DELAY), _cost(d, busy)
    if load64(d, CONTEXT.nic):
        delay = _follow_sequence(d, now, oldest, taken) * cost
    else:
        store32(load64(d, CONTEXT.delay), 0, delay)
    store64(d, CONTEXT.queue_delay, delay)
    level = load8(load64(d, CONTEXT.level), 0)
    if level:
        store64(d, CONTEXT.peak_delay, larger(load64(d, CONTEXT.peak_delay), delay))
    target = load32(load64(d, CONTEXT.target), 0)
    limit = target * (HEAVY if level else 1)
    store64(d, CONTEXT.behind, load64(d, CONTEXT.behind) + busy if delay > limit else 0)
    patience = _LEAST_PATIENCE if delay > ESTABLISHED * target else _PATIENCE
    is_standing = _is_standing(d, now, delay, limit) and not is_draining
    if not load64(d, CONTEXT.is_enabled):
        _enter(d, now, level, _CALM)
    elif is_standing and level == _CALM:
        _enter(d, now, level, _NEW_FLOWS)
    elif is_standing and level == _NEW_FLOWS and load64(d, CONTEXT.behind) > patience:
        _enter(d, now, level, _ESTABLISHED_FLOWS)
    elif level and delay < ESTABLISHED * target and now - _last_shed(d, level) > RECOVERY:
        _enter(d, now, level, level - 1)
    if level == _CALM:
        return BURST
    return smaller(1 + divide(target, _BURSTS * cost + 1), BURST)


@inline
def _is_standing(d: int, now: int, delay: int, limit: int) -> bool:
    length = now - load64(d, CONTEXT.stretch_start)
    is_early = length < STRETCH or load64(d, CONTEXT.stretch_bursts) < _FEWEST_BURSTS
    if delay > limit and load64(d, CONTEXT.stretch_delay) and is_early:
        return False
    is_standing = False
    if delay > limit and load64(d, CONTEXT.stretch_delay):
        is_busy = 10 * (load64(d, CONTEXT.busy) - load64(d, CONTEXT.stretch_busy)) >= 9 * length
        is_standing = is_busy and delay + length // 16 >= load64(d, CONTEXT.stretch_delay)
    store64(d, CONTEXT.stretch_start, now)
    store64(d, CONTEXT.stretch_delay, delay if delay > limit else 0)
    store64(d, CONTEXT.stretch_busy, load64(d, CONTEXT.busy))
    store64(d, CONTEXT.stretch_bursts, 0)
    return is_standing


@inline
def _last_shed(d: int, level: int) -> int:
    times = load64(d, CONTEXT.shed_at)
    return larger(load64(times, 8 * level), load64(times, 8 * _ESTABLISHED_FLOWS))


@inline
def _enter(d: int, now: int, before: int, level: int) -> None:
    if level > before:
        store64(load64(d, CONTEXT.shed_at), 8 * level, now)
        if before == _CALM:
            store64(d, CONTEXT.started_at, now)
            store64(d, CONTEXT.peak_delay, load64(d, CONTEXT.queue_delay))
            store64(d, CONTEXT.worst_level, 0)
            add(d, CONTEXT.episodes, 1)
        store64(d, CONTEXT.worst_level, larger(load64(d, CONTEXT.worst_level), level))
    elif before and level == _CALM:
        store64(d, CONTEXT.ended_at, now)
    if level != before:
        store8(load64(d, CONTEXT.level), 0, level)


@inline
def _follow_sequence(d: int, now: int, oldest: int, taken: int) -> int:
    """Tell the NIC how far the host has come. Return the length of the queue."""
    synchronise()
    handed, count = (
        load64(load64(d, CONTEXT.handed), 0),
        load64(load64(d, CONTEXT.taken), 0) + taken,
    )
    drained = load64(load64(d, CONTEXT.drained), 0)
    if oldest == 0 and count >= handed:
        count = drained = handed
    if now - oldest > load64(d, CONTEXT.sequence_time) + _TRANSIT:
        drained = larger(drained, load64(d, CONTEXT.sequence))
        store64(d, CONTEXT.sequence, handed)
        store64(d, CONTEXT.sequence_time, now)
    # Frames that found the rings full have sequence numbers too.
    count = larger(larger(count, drained), handed - 2 * FRAMES)
    _publish(load64(d, CONTEXT.taken), count)
    _publish(load64(d, CONTEXT.drained), drained)
    return larger(handed - count, 0)


@inline
def _cost(d: int, busy: int) -> int:
    """The host's time for a frame that it admits. One long pause must not sway it."""
    add(d, CONTEXT.work_time, busy)
    cost = load32(load64(d, CONTEXT.cost), 0)
    if load64(d, CONTEXT.work_time) >= _COST_SAMPLE and load64(d, CONTEXT.work_count) >= BURST:
        sample = smaller(
            divide(load64(d, CONTEXT.work_time), load64(d, CONTEXT.work_count)), SECOND
        )
        cost = (3 * cost + smaller(sample, 4 * cost)) // 4 if cost else sample
        store32(load64(d, CONTEXT.cost), 0, cost)
        store64(d, CONTEXT.work_time, 0)
        store64(d, CONTEXT.work_count, 0)
    return cost


@inline
def _publish(place: int, value: int) -> None:
    """A needless store would take the line from the NIC's cores."""
    if load64(place, 0) != value:
        store64(place, 0, value)
