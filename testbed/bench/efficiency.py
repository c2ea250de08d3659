"""A NAT between veth pairs: packets for each second of CPU, under XDP and under nftables."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from dataplane.bpf.programs import Kind
from testbed.bench.rows import Row
from testbed.bench.wire import FLOWS, Wire
from testbed.lab.feeder import Feeder, Sink
from testbed.lab.namespaces import Lab

_UNIT, _AT_ONCE = "M packets/CPU s", 1 << 14

#: Sends for some seconds, and returns how many packets arrived.
Flood = Callable[[float], int]


def run(quick: bool) -> Iterator[Row]:
    rounds, seconds = (1, 0.3) if quick else (7, 1)
    with Lab() as lab:
        kernel, native = Wire(lab, nftables=True), Wire(lab, nftables=False, xdp="native")
        if not quick:
            generic = Wire(lab, nftables=False, xdp="generic")
            floods = [_by_sockets(wire) for wire in (kernel, native, generic)]
            peer, *ours = _rates(floods, rounds, seconds)
            for mode, rate in zip(("native", "generic"), ours, strict=True):
                yield Row(f"live nat, {mode}, socket to stack", rate, peer, "nftables", _UNIT)
        floods = [_as_from_a_nic(native, Kind.XDP), _as_from_a_nic(kernel, Kind.TC)]
        rate, peer = _rates(floods, rounds, seconds)
        yield Row("live nat, native, frames as from a NIC", rate, peer, "nftables", _UNIT)


def _by_sockets(wire: Wire) -> Flood:
    def flood(seconds: float) -> int:
        before, _ = wire.delivered()
        with wire.flooded():
            time.sleep(seconds)
        return wire.delivered()[0] - before

    return flood


def _as_from_a_nic(wire: Wire, sink_kind: Kind) -> Flood:
    # With GRO on, a veth takes XDP's frames, and makes skbs of them as a driver would.
    wire.middle.run(["ethtool", "-K", "client", "gro", "on"])
    feeder = Feeder(wire.trace[:FLOWS], way_out=wire.sender.link("eth0")["index"])
    sink = Sink(wire.server, sink_kind)

    def flood(seconds: float) -> int:
        before, end = sink.received(), time.monotonic() + seconds
        while time.monotonic() < end:
            feeder.send(wire.sender, _AT_ONCE)
        return sink.received() - before

    return flood


def _rates(floods: list[Flood], rounds: int, seconds: float) -> list[float]:
    """The whole machine's time counts: the sender's, the server's and the daemon's too."""

    def rate(flood: Flood) -> float:
        busy = _busy_seconds()
        return flood(seconds) / (_busy_seconds() - busy) / 1e6

    return [*map(median, zip(*([*map(rate, floods)] for _ in range(rounds)), strict=True))]


def _busy_seconds() -> float:
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")
