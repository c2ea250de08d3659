"""The compiled half of `showing`."""

from dataplane.bpf.running import LONGEST, run_on
from dataplane.bpf.tail_calls import LENGTH, REASON
from dataplane.hooks.tap import TAP
from dataplane.native.arithmetic import smaller
from dataplane.native.intrinsics import load64, store64
from dataplane.native.marks import native


@native
def show(case: int, frame: int, size: int, fate: int) -> int:
    told = load64(case, TAP.told)
    store64(told, REASON, load64(load64(case, TAP.numbers), 8 * fate))
    store64(told, LENGTH, size)
    syscall, number = load64(case, TAP.syscall), load64(case, TAP.bpf)
    return run_on(syscall, number, case + TAP.request, frame, smaller(size, LONGEST), 0)
