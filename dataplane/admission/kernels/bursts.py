"""A burst's way through admission control and the NF. These wrap the NF's own two functions."""

from time import CLOCK_MONOTONIC

from dataplane.admission.structs import CONTEXT
from dataplane.language.bits import SECOND
from dataplane.native.intrinsics import call, load16, load64, move_memory, store8, store16, store64
from dataplane.native.marks import inline, native
from dataplane.ports.batch import DESCRIPTOR_SIZE, VERDICT


@native
def process(d: int, descriptors: int, count: int) -> int:
    """At most a burst."""
    copies, admitted, forwarded = d + CONTEXT.copies, 0, 0
    _run_admission(d, descriptors, count, 0)
    for row in range(count):
        descriptor = descriptors + DESCRIPTOR_SIZE * row
        verdict = load16(descriptor, VERDICT)
        if verdict:
            store16(descriptor, VERDICT, load64(d, CONTEXT.codes + 8 * verdict))
            store64(d, CONTEXT.shed + 8 * verdict, load64(d, CONTEXT.shed + 8 * verdict) + 1)
        else:
            move_memory(copies + DESCRIPTOR_SIZE * admitted, descriptor, DESCRIPTOR_SIZE)
            store64(d, CONTEXT.rows + 8 * admitted, row)
            admitted += 1
    call(load64(d, CONTEXT.process), load64(d, CONTEXT.arena), copies, admitted, 0, 0, 0)
    _settle(d)
    store64(d, CONTEXT.work_count, load64(d, CONTEXT.work_count) + admitted)
    for number in range(admitted):
        copy, row = copies + DESCRIPTOR_SIZE * number, load64(d, CONTEXT.rows + 8 * number)
        move_memory(descriptors + DESCRIPTOR_SIZE * row, copy, DESCRIPTOR_SIZE)
        if load16(copy, VERDICT) == 0:
            move_memory(copies + DESCRIPTOR_SIZE * forwarded, copy, DESCRIPTOR_SIZE)
            store64(
                load64(d, CONTEXT.marks), 8 * forwarded, load64(load64(d, CONTEXT.marks), 8 * row)
            )
            forwarded += 1
    _run_admission(d, copies, forwarded, 1)
    if load64(d, CONTEXT.drag):
        until = _read_clock(d) + admitted * load64(d, CONTEXT.drag)
        while _read_clock(d) < until:
            pass
    return 0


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
