"""`bench pressure`: how a quiet host fares while others fill an NF's tables and pools."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dataplane import SECOND, Protocol, TcpFlag, ip, targets
from dataplane.loading.configured import ConfiguredNf
from dataplane.ports.columns import descriptor_array
from testbed import frames
from testbed.bench.rows import Row
from testbed.frames import Column, Flows

log = logging.getLogger("lateen")

PUBLIC, VIP = "203.0.113.1", "203.0.113.80"
QUIET, GREEDY, SERVER, CLIENT = map(ip, ("10.0.0.2", "10.0.0.66", "192.0.2.9", "198.51.100.7"))
NAT = {"public": PUBLIC}
BALANCER = {"services": {"vip": VIP, "port": 80, "backends": ["10.1.0.1", "10.1.0.2"]}}
SYN, ACK, FIN = TcpFlag.SYN, TcpFlag.ACK, TcpFlag.FIN
#: The quiet host opens so many connections in each round, and ten times as many before the load.
AT_ONCE = 10
LEAST_SUCCESS = 99


class Wire:
    """An NF, with a clock that moves on by `gap` nanoseconds for each packet."""

    def __init__(self, nf: str, settings: dict[str, Any], gap: int) -> None:
        self.engine = targets.start(ConfiguredNf(nf, settings).build())
        self.engine.claim_memory()
        self._gap, self.packets, self.seconds = gap, 0, 0.0

    def send(self, flows: Flows, flags: int) -> tuple[Flows, Column]:
        """The flows as they left, and whether each did."""
        times = self.engine.now + self._gap * np.arange(1, len(flows) + 1)
        batch = frames.build(flows, np.full(len(flows), 64), times, flags)
        started = time.perf_counter()
        self.engine.process(batch)
        self.seconds += time.perf_counter() - started
        self.packets += batch.count
        return frames.flows_of(frames.frame_array(batch)), descriptor_array(batch)["verdict"] == 0

    def answer(self, flows: Flows, left: Flows, flags: int) -> Column:
        """Whether the reply to each flow reaches its sender."""
        back, passed = self.send(left.reversed(), flags)
        return np.asarray(passed & are_same(back, flows.reversed()))


def are_same(first: Flows, second: Flows) -> Column:
    pairs = zip(vars(first).values(), vars(second).values(), strict=True)
    return np.asarray(np.all([one == other for one, other in pairs], 0))


def flows_of(*fields: Column | int) -> Flows:
    return Flows(*np.broadcast_arrays(*(np.asarray(field, np.int64) for field in fields)))


def every_port(wire: Wire, n: Column) -> None:
    wire.send(flows_of(GREEDY, SERVER + n // 65535, 1 + n % 65535, 53, Protocol.UDP), 0)


def scan(wire: Wire, n: Column) -> None:
    wire.send(flows_of(GREEDY, ip("64.0.0.0") + n, 40000, 22, Protocol.TCP), SYN)


def short_connections(wire: Wire, n: Column) -> None:
    """From sixteen hosts, of which none stands out."""
    flows = flows_of(GREEDY + n % 16, SERVER, 1024 + n // 16 % 64000, 80, Protocol.TCP)
    left, _ = wire.send(flows, SYN)
    wire.answer(flows, left, SYN | ACK)
    wire.send(flows, FIN | ACK)
    wire.answer(flows, left, FIN | ACK)
    wire.send(flows, ACK)


def stranger(wire: Wire, n: Column) -> None:
    """Through the quiet host's first mapping, from each port of a few addresses."""
    source = ip("64.0.0.0") + n // 65535
    wire.send(flows_of(source, ip(PUBLIC), 1 + n % 65535, 1024, Protocol.UDP), 0)


def bare_acks(wire: Wire, n: Column) -> None:
    wire.send(flows_of(ip("64.0.0.0") + n, ip(VIP), 1024 + n % 64000, 80, Protocol.TCP), ACK)


class Load(NamedTuple):
    title: str
    nf: str
    #: It is given the numbers of the flows to send next.
    send: Callable[[Wire, Column], None]
    #: The flows that exhaust the NF with its default settings, and the packets in a second.
    filling: int
    rate: int
    protocol: int


LOADS = (
    Load("a datagram from each port", "nat", every_port, 1 << 16, 10_000, Protocol.UDP),
    Load("a scan", "nat", scan, 1 << 20, 100_000, Protocol.TCP),
    Load("closed connections", "nat", short_connections, 1 << 16, 10_000, Protocol.TCP),
    Load("a stranger", "nat", stranger, 1 << 20, 100_000, Protocol.UDP),
    Load("bare ACKs", "lb", bare_acks, 1 << 20, 100_000, Protocol.TCP),
    Load("bare ACKs", "natlb", bare_acks, 1 << 17, 100_000, Protocol.TCP),
    Load("a scan", "firewall", scan, 1 << 20, 100_000, Protocol.TCP),
)


def run(quick: bool) -> Iterator[Row]:
    for load in LOADS[:1] if quick else LOADS:
        log.info("Measuring %s under %s.", load.nf, load.title)
        yield from measure(load, 20 if quick else 200)


def measure(load: Load, rounds: int) -> Iterator[Row]:
    """Once the NF is full, the load sends as many flows again."""
    is_balancer = "lb" in load.nf
    settings: Any = BALANCER if is_balancer else NAT if load.nf == "nat" else {}
    wire = Wire(load.nf, settings, SECOND // load.rate)
    ends = (CLIENT, ip(VIP)) if is_balancer else (QUIET, SERVER)
    quiet = flows_of(*ends, 1024 + np.arange((10 + rounds) * AT_ONCE), 80, load.protocol)
    step, established = load.filling // rounds, []

    def connect(flows: Flows, meanwhile: Column | None) -> int:
        left, passed = wire.send(flows, SYN)
        if meanwhile is not None:
            load.send(wire, meanwhile)
        passed &= wire.answer(flows, left, SYN | ACK) & wire.send(flows, ACK)[1]
        established.append((flows[passed], left[passed]))
        return int(passed.sum())

    connect(quiet[: 10 * AT_ONCE], None)
    for first in range(0, load.filling, step):
        load.send(wire, first + np.arange(step))
    wire.packets, wire.seconds = 0, 0
    opened = sum(
        connect(
            quiet[(10 + n) * AT_ONCE :][:AT_ONCE], load.filling + (n + 1) * step + np.arange(step)
        )
        for n in range(rounds)
    )
    rate = wire.packets / wire.seconds / 1e6
    lost = sum(int((~wire.answer(*pair, ACK)).sum()) for pair in established if len(pair[0]))
    if not any(table._contents.evictions for table in wire.engine.program.tables):
        raise AssertionError(f"{load.nf} was never full")
    case, share = f"{load.nf}, {load.title}", 100 * opened / (rounds * AT_ONCE)
    note = f"at {rate:.1f} Mpps"
    yield Row(f"{case}: new connections", share, LEAST_SUCCESS, "the limit", "%", note=note)
    yield Row(f"{case}: established ones lost", lost, 0, "the limit", "entries", True)
