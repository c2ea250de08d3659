"""A burst's way through the gate and the NF. These stand in for the NF's own two functions."""

from time import CLOCK_MONOTONIC

from dataplane.language.bits import SECOND
from dataplane.native.intrinsics import call, load16, load64, move_memory, store8, store16, store64
from dataplane.native.marks import inline, native
from dataplane.ports.batch import DESCRIPTOR_SIZE, VERDICT
from dataplane.targets.gate.books import DESK


@native
def process(d: int, descriptors: int, count: int) -> int:
    """At most a burst."""
    copies, admitted, forwarded = d + DESK.copies, 0, 0
    _run_gate(d, descriptors, count, 0)
    for row in range(count):
        descriptor = descriptors + DESCRIPTOR_SIZE * row
        verdict = load16(descriptor, VERDICT)
        if verdict:
            store16(descriptor, VERDICT, load64(d, DESK.codes + 8 * verdict))
            store64(d, DESK.shed + 8 * verdict, load64(d, DESK.shed + 8 * verdict) + 1)
        else:
            move_memory(copies + DESCRIPTOR_SIZE * admitted, descriptor, DESCRIPTOR_SIZE)
            store64(d, DESK.rows + 8 * admitted, row)
            admitted += 1
    call(load64(d, DESK.process), load64(d, DESK.arena), copies, admitted, 0, 0, 0)
    _settle(d)
    store64(d, DESK.work_count, load64(d, DESK.work_count) + admitted)
    for number in range(admitted):
        copy, row = copies + DESCRIPTOR_SIZE * number, load64(d, DESK.rows + 8 * number)
        move_memory(descriptors + DESCRIPTOR_SIZE * row, copy, DESCRIPTOR_SIZE)
        if load16(copy, VERDICT) == 0:
            move_memory(copies + DESCRIPTOR_SIZE * forwarded, copy, DESCRIPTOR_SIZE)
            store64(load64(d, DESK.marks), 8 * forwarded, load64(load64(d, DESK.marks), 8 * row))
            forwarded += 1
    _run_gate(d, copies, forwarded, 1)
    if load64(d, DESK.drag):
        until = _read_clock(d) + admitted * load64(d, DESK.drag)
        while _read_clock(d) < until:
            pass
    return 0


@native
def advance(d: int, now: int) -> int:
    call(load64(d, DESK.advance), load64(d, DESK.arena), now, 0, 0, 0, 0)
    _settle(d)
    return 0


@inline
def _run_gate(d: int, descriptors: int, count: int, is_leaving: int) -> None:
    store8(load64(d, DESK.is_leaving), 0, is_leaving)
    store8(load64(d, DESK.row), 0, 0)
    call(load64(d, DESK.gate), load64(d, DESK.lobby), descriptors, count, 0, 0, 0)


@inline
def _settle(d: int) -> None:
    if load64(d, DESK.nic):
        call(load64(d, DESK.settle), load64(d, DESK.nic), 0, 0, 0, 0, 0)


@inline
def _read_clock(d: int) -> int:
    call(load64(d, DESK.clock_gettime), CLOCK_MONOTONIC, d + DESK.clock, 0, 0, 0, 0)
    return load64(d, DESK.clock) * SECOND + load64(d, DESK.clock + 8)
