"""The compiled half of `showing`."""

from dataplane.bpf.running import LONGEST, run_on
from dataplane.native.arithmetic import smaller
from dataplane.native.intrinsics import load64, store64
from dataplane.native.marks import native
from dataplane.targets.hooks.showing import SHOWCASE
from dataplane.targets.xdp.stations import LENGTH, REASON


@native
def show(case: int, frame: int, size: int, fate: int) -> int:
    told = load64(case, SHOWCASE.told)
    store64(told, REASON, load64(load64(case, SHOWCASE.numbers), 8 * fate))
    store64(told, LENGTH, size)
    syscall = load64(case, SHOWCASE.syscall)
    return run_on(syscall, case + SHOWCASE.request, frame, smaller(size, LONGEST), 0)
