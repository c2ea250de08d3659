"""A NAT between veth pairs: packets for each second of CPU, under XDP and under nftables."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from testbed.bench.rows import Row
from testbed.bench.wire import Wire
from testbed.lab.namespaces import Lab


def run(quick: bool) -> Iterator[Row]:
    rounds, seconds = (1, 0.3) if quick else (5, 2)
    modes = ("native",) if quick else ("native", "generic")
    with Lab() as lab:
        wires = [Wire(lab, nftables=True), *(Wire(lab, nftables=False, xdp=mode) for mode in modes)]
        rates = [[_rate(wire, seconds) for wire in wires] for _ in range(rounds)]
        peer, *ours = map(median, zip(*rates, strict=True))
        for mode, rate in zip(modes, ours, strict=True):
            yield Row(f"live nat, {mode} XDP", rate, peer, "nftables", "M packets/CPU s")


def _rate(wire: Wire, seconds: float) -> float:
    """The whole machine's time counts: the sender's, the server's and the daemon's too."""
    with wire.flooded():
        (before, _), busy = wire.delivered(), _busy_seconds()
        time.sleep(seconds)
        return (wire.delivered()[0] - before) / (_busy_seconds() - busy) / 1e6


def _busy_seconds() -> float:
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")
