"""A burst's way through admission control and the NF. These wrap the NF's own two functions."""

from time import CLOCK_MONOTONIC

from dataplane.admission.state import KNOWN_CELLS, NOTE_CELLS, Level, Progress
from dataplane.admission.structs import CONTEXT
from dataplane.language.bits import SECOND
from dataplane.native.arithmetic import add, larger, smaller
from dataplane.native.intrinsics import (
    call,
    load8,
    load16,
    load32,
    load64,
    move_memory,
    one_if,
    prefetch,
    store8,
    store16,
    store64,
)
from dataplane.native.marks import inline, native
from dataplane.ports.batch import DESCRIPTOR_SIZE, TIME, VERDICT
from dataplane.state.arena import ARRIVALS, STAMP_CLOCK
from dataplane.state.kernels.journal import commit, put32
from dataplane.targets.arrivals import LOG

_CALM, _SEEN, _KNOWN = map(int, (Level.CALM, Progress.SEEN, Progress.KNOWN))
#: A stamp takes the clock's bits from the 36th on, as the ages of known flows do.
_CLOCK_SHIFT = 36 - 32
#: An NF that takes fewer nanoseconds for a packet has little to gain from shedding it.
_SLOW = 200
_TIMED_ONE_IN, _MOST_SLOW = 8, 4


@native
def process(d: int, descriptors: int, count: int) -> int:
    """At most a burst."""
    if load64(d, CONTEXT.journal) and load8(load64(d, CONTEXT.level), 0) == _CALM:
        started = _start_timing(d)
        _admit_all(d, descriptors, count)
        _end_timing(d, started, count)
    else:
        _admit_some(d, descriptors, count)
    return 0


@inline
def _start_timing(d: int) -> int:
    add(d, CONTEXT.bursts, 1)
    is_timed = load64(d, CONTEXT.bursts) % _TIMED_ONE_IN == 0 or load64(d, CONTEXT.slow_bursts)
    return _read_clock(d) if is_timed else 0


@inline
def _end_timing(d: int, started: int, admitted: int) -> None:
    add(d, CONTEXT.work_count, admitted)
    if load64(d, CONTEXT.drag):
        until = _read_clock(d) + admitted * load64(d, CONTEXT.drag)
        while _read_clock(d) < until:
            pass
    if started and admitted:
        step = 1 if _read_clock(d) - started > _SLOW * (admitted + 2) else -1
        slow = larger(smaller(load64(d, CONTEXT.slow_bursts) + step, 2 * _MOST_SLOW), 0)
        store64(d, CONTEXT.slow_bursts, slow)
        if load64(d, CONTEXT.is_slow) != one_if(slow >= _MOST_SLOW):
            store64(d, CONTEXT.is_slow, one_if(slow >= _MOST_SLOW))


@inline
def _admit_all(d: int, descriptors: int, count: int) -> None:
    """Nothing is shed, so the NF goes first, and says which packets there is to learn from."""
    s, log = load64(d, CONTEXT.arena), d + CONTEXT.arrivals
    store64(log, LOG.count, 0)
    store64(s, ARRIVALS, log)
    if count:
        store64(s, STAMP_CLOCK, load64(descriptors, TIME) >> _CLOCK_SHIFT)
    call(load64(d, CONTEXT.process), s, descriptors, count, 0, 0, 0)
    store64(s, ARRIVALS, 0)
    if load64(log, LOG.count):
        _learn_from_log(d, s, log)


@native
def _learn_from_log(d: int, s: int, log: int) -> None:
    """A flow that has only been seen has its stamp with the last bit flipped."""
    _run_admission(d, log + LOG.descriptors, load64(log, LOG.count), 0)
    forwarded, progress = 0, load64(d, CONTEXT.progress)
    for number in range(load64(log, LOG.count)):
        descriptor = load64(log, LOG.originals + 8 * number)
        if load16(descriptor, VERDICT) == 0:
            _keep(d, descriptor, number, forwarded)
            place, stamp = (
                load64(log, LOG.places + 8 * number),
                load64(log, LOG.stamps + 8 * number),
            )
            if place and load32(place, 0) == stamp ^ 1:
                store8(progress, forwarded, _SEEN)
            store64(d, CONTEXT.rows + 8 * forwarded, number)
            forwarded += 1
    _run_admission(d, d + CONTEXT.copies, forwarded, 1)
    for kept in range(forwarded):
        number = load64(d, CONTEXT.rows + 8 * kept)
        place, stamp = load64(log, LOG.places + 8 * number), load64(log, LOG.stamps + 8 * number)
        if place and load8(progress, kept):
            stamp ^= one_if(load8(progress, kept) != _KNOWN)
            put32(s, load64(d, CONTEXT.journal), s, place - s, stamp)
    commit(s, load64(d, CONTEXT.journal))


@inline
def _admit_some(d: int, descriptors: int, count: int) -> None:
    copies, admitted, forwarded = d + CONTEXT.copies, 0, 0
    _run_admission(d, descriptors, count, 0)
    for row in range(count):
        descriptor = descriptors + DESCRIPTOR_SIZE * row
        verdict = load16(descriptor, VERDICT)
        if verdict:
            store16(descriptor, VERDICT, load64(d, CONTEXT.codes + 8 * verdict))
            add(d, CONTEXT.shed + 8 * verdict, 1)
        else:
            move_memory(copies + DESCRIPTOR_SIZE * admitted, descriptor, DESCRIPTOR_SIZE)
            store64(d, CONTEXT.rows + 8 * admitted, row)
            admitted += 1
    started = _start_timing(d)
    call(load64(d, CONTEXT.process), load64(d, CONTEXT.arena), copies, admitted, 0, 0, 0)
    _settle(d)
    _end_timing(d, started, admitted)
    for number in range(admitted):
        copy, row = copies + DESCRIPTOR_SIZE * number, load64(d, CONTEXT.rows + 8 * number)
        move_memory(descriptors + DESCRIPTOR_SIZE * row, copy, DESCRIPTOR_SIZE)
        if load16(copy, VERDICT) == 0:
            _keep(d, copy, row, forwarded)
            forwarded += 1
    _run_admission(d, copies, forwarded, 1)


@inline
def _keep(d: int, descriptor: int, arrived_as: int, leaves_as: int) -> None:
    """List a forwarded packet, with the mark that it had on arrival."""
    marks = load64(d, CONTEXT.marks)
    move_memory(d + CONTEXT.copies + DESCRIPTOR_SIZE * leaves_as, descriptor, DESCRIPTOR_SIZE)
    mark = load64(marks, 8 * arrived_as)
    store64(marks, 8 * leaves_as, mark)
    prefetch(load64(d, CONTEXT.known) + (mark >> 2 & KNOWN_CELLS - 1))
    prefetch(load64(d, CONTEXT.notes) + 4 * (mark >> 2 & NOTE_CELLS - 1))
    store8(load64(d, CONTEXT.progress), leaves_as, 0)


@native
def advance(d: int, now: int) -> int:
    call(load64(d, CONTEXT.advance), load64(d, CONTEXT.arena), now, 0, 0, 0, 0)
    _settle(d)
    return 0


@inline
def _run_admission(d: int, descriptors: int, count: int, is_leaving: int) -> None:
    store8(load64(d, CONTEXT.is_leaving), 0, is_leaving)
    store8(load64(d, CONTEXT.row), 0, 0)
    call(load64(d, CONTEXT.program), load64(d, CONTEXT.state), descriptors, count, 0, 0, 0)


@inline
def _settle(d: int) -> None:
    if load64(d, CONTEXT.nic):
        call(load64(d, CONTEXT.settle), load64(d, CONTEXT.nic), 0, 0, 0, 0, 0)


@inline
def _read_clock(d: int) -> int:
    call(load64(d, CONTEXT.clock_gettime), CLOCK_MONOTONIC, d + CONTEXT.clock, 0, 0, 0, 0)
    return load64(d, CONTEXT.clock) * SECOND + load64(d, CONTEXT.clock + 8)
