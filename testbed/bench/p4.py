"""`bench p4`: examples/router.p4, beside the same router in Python."""

import statistics
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from dataplane import (
    Action,
    NetworkFunction,
    Packet,
    PrefixTable,
    Settings,
    Verdict,
    drop,
    forward,
    u16,
    u32,
    u48,
)
from dataplane.loading.configured import ConfiguredNf
from testbed import frames
from testbed.bench.commands import LATEEN, seconds
from testbed.bench.deployed import Deployed
from testbed.bench.forwarding import ROUNDS, TRACE_LENGTH
from testbed.bench.ring import Ring
from testbed.bench.rows import Row, UnavailableError, needing_bpf
from testbed.frames import Column, Flows
from testbed.replay import replay

PROGRAM = Path(__file__).parents[1] / "examples/router.p4"
_ROUTES, _FLOWS, _FIRST_NETWORK = 1000, 4096, 100 << 24


class Send(Action):
    port: u16
    next_hop: u48

    def run(self, packet: Packet) -> Verdict:
        packet.ethernet.src = packet.ethernet.dst
        packet.ethernet.dst = self.next_hop
        packet.ipv4.ttl -= 1
        return forward(self.port)


class Discard(Action):
    def run(self, packet: Packet) -> Verdict:
        return drop("no route")


class Router(NetworkFunction):
    """It has the language's own parser, and adjusts the checksum where P4 computes it afresh."""

    def __init__(self, config: Settings) -> None:
        self.routes = PrefixTable(u32, [Send, Discard], size=4096, default=Discard())
        for network, port, next_hop in _routes():
            self.routes.add((network, 24), Send(port, next_hop))

    def process(self, packet: Packet) -> Verdict:
        if packet.ipv4.valid and packet.ipv4.ihl == 5 and packet.ipv4.ttl > 1:
            return self.routes.apply(packet.ipv4.dst, packet)
        return drop("not routable")


def _routes() -> Iterator[tuple[int, int, int]]:
    return ((_FIRST_NETWORK + (n << 9), 1 + n % 2, 2 << 40 | n) for n in range(_ROUTES))


def run(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        entries = Path(name, "routes.txt")
        entries.write_text(
            "".join("table_add routes send {}/24 => {} {}\n".format(*r) for r in _routes())
        )
        program = ConfiguredNf(PROGRAM, {"entries": [entries]})
        yield _rate(program, quick)
        with suppress(UnavailableError):
            yield _share_in_xdp()
        if not quick:
            words = "replay", PROGRAM, "--entries", entries
            yield Row(
                "first replay",
                seconds(*LATEEN, *words, cache=Path(name, "cache")),
                5,
                "limit",
                "s",
                True,
            )


def _frames() -> Column:
    numbers = np.arange(_FLOWS)
    destinations = _FIRST_NETWORK + (numbers % _ROUTES << 9) + 1
    flows = Flows(
        numbers + (10 << 24), destinations, numbers + 1024, numbers * 0 + 80, 6 + 11 * (numbers % 2)
    )
    return frames.frame_array(frames.build(flows, numbers * 0 + 64, numbers, 0)).copy()


def _rate(program: ConfiguredNf, quick: bool) -> Row:
    rings, given = [Ring(Deployed(nf)) for nf in (program.build(), Router(Settings()))], _frames()
    outputs = [np.empty_like(given) for _ in rings]
    for ring, output in zip(rings, outputs, strict=True):
        ring.play(given, output)
    if not np.array_equal(outputs[0], outputs[1]) or np.array_equal(outputs[0], given):
        raise AssertionError("the two routers' packets are not the same")
    trace = given[np.random.default_rng(1).integers(_FLOWS, size=TRACE_LENGTH // 4)]
    rates = [[ring.play(trace) for ring in rings] for _ in range(1 if quick else 3 * ROUNDS)]
    ours, peer = map(statistics.median, zip(*rates, strict=True))
    return Row(f"router.p4, {_ROUTES:,} routes", ours, peer, "Python", "Mpps")


def _share_in_xdp() -> Row:
    needing_bpf()
    result = replay(PROGRAM, None, {"entries": [PROGRAM.with_suffix(".txt")]}, target="xdp")
    return Row("completed in XDP", 100 * result.tiers["nic"] / result.packets, 100, "all", "%")
