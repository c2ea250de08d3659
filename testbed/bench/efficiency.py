"""A NAT between veth pairs: packets for each second of CPU, under XDP and under nftables."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from dataplane.bpf.programs import Kind
from testbed.bench.rows import Row
from testbed.bench.veths import Wire
from testbed.lab.namespaces import Lab
from testbed.lab.sink import Sink

_UNIT = "M packets/CPU s"


def run(quick: bool) -> Iterator[Row]:
    rounds, seconds = (1, 0.3) if quick else (15, 1)
    modes = ("native",) if quick else ("native", "generic")
    with Lab() as lab:
        wires = {mode: Wire(lab, nftables=False, xdp=mode) for mode in modes}
        wires |= {name: Wire(lab, nftables=True) for name in ("nftables", "alone")}
        # The server drops packets as early as it can. To time the sender alone, the middle does.
        sinks = {
            name: Sink(wire.middle, "client", Kind.TC)
            if name == "alone"
            else Sink(wire.server, "eth0", Kind.XDP if name == "native" else Kind.TC)
            for name, wire in wires.items()
        }
        rounds_of = [[_cost(wires[n], sinks[n], seconds) for n in wires] for _ in range(rounds)]
        *ours, peer, alone = map(median, zip(*rounds_of, strict=True))
    for mode, cost in zip(modes, ours, strict=True):
        yield Row(f"live nat, {mode}, with the sender", 1 / cost, 1 / peer, "nftables", _UNIT)
        own, peers = (1 / max(each - alone, 1e-3) for each in (cost, peer))
        yield Row(f"live nat, {mode}, less the sender", own, peers, "nftables", _UNIT)


def _cost(wire: Wire, sink: Sink, seconds: float) -> float:
    """The whole machine's microseconds, the daemon's too, for each packet that arrives."""
    with wire.flooded():
        before, busy = sink.received(), _busy_seconds()
        time.sleep(seconds)
        return 1e6 * (_busy_seconds() - busy) / (sink.received() - before)


def _busy_seconds() -> float:
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")
