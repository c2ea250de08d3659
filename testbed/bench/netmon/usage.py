"""What a process uses."""

import re
import time
from collections.abc import Callable
from pathlib import Path

# From linux/posix-timers.h.
_CPUCLOCK_SCHED = 2


def millicores(pid: int, work: Callable[[], object]) -> float:
    """While this process does some work."""
    clock = ~pid << 3 | _CPUCLOCK_SCHED
    used, began = time.clock_gettime(clock), time.monotonic()
    work()
    return 1000 * (time.clock_gettime(clock) - used) / (time.monotonic() - began)


def mebibytes(pid: int) -> float:
    """Its peak resident size, and what the kernel holds for its BPF maps and programs."""
    folder = Path(f"/proc/{pid}")
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", (folder / "status").read_text())
    files = {path.read_text() for path in (folder / "fdinfo").iterdir()}
    held = sum(int(size) for text in files for size in re.findall(r"memlock:\s*(\d+)", text))
    return (1024 * int(peak) + held) / 2**20
