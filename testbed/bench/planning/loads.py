"""The NFs and the traffic that the planner's benchmarks use."""

from collections.abc import Callable, Iterator
from ipaddress import IPv4Network
from typing import NamedTuple

import numpy as np

from dataplane import NetworkFunction, TcpFlag
from dataplane.loading.configured import ConfiguredNf
from dataplane.ports.batch import Batch
from dataplane.ports.columns import descriptor_array
from testbed import frames
from testbed.bench.workloads import NatLbWorkload, NatWorkload
from testbed.frames import Column, Flows
from testbed.traffic import START, Traffic

TABLE_SIZE = 1 << 20
_BATCH, _NANOSECONDS_APART = 1 << 15, 25

_SERVICES = [
    {"vip": NatLbWorkload.vip, "port": 80, "protocol": each, "backends": [*NatLbWorkload.backends]}
    for each in ("tcp", "udp")
]

FUNCTIONS: dict[str, Callable[[], NetworkFunction]] = {
    "natlb": lambda: NatLbWorkload(0).make(TABLE_SIZE),
    "firewall": lambda: ConfiguredNf("firewall", {}).build(),
    "limiter": lambda: ConfiguredNf("limiter", {"per": "flow", "rate": "1G"}).build(),
    "sketch": lambda: ConfiguredNf("sketch", {"width": 1 << 18}).build(),
    "lb": lambda: ConfiguredNf("lb", {"services": _SERVICES}).build(),
    "passthrough": lambda: ConfiguredNf("passthrough", {}).build(),
    "nat": lambda: NatWorkload(0).make(TABLE_SIZE),
}


class Load(NamedTuple):
    flows: int
    zipf: float = 0
    #: Other flows become the busiest after each so many packets.
    shift: int = 0
    #: The share of packets that each are a flow of their own.
    newcomers: float = 0
    size: int = 64

    def __str__(self) -> str:
        parts = [
            f"{self.flows:,} flows",
            f"Zipf {self.zipf}" * bool(self.zipf),
            "shifting" * bool(self.shift),
        ]
        parts += (
            f"{self.newcomers:.1%} new" * bool(self.newcomers),
            f"{self.size} bytes" * (self.size > 64),
        )
        return ", ".join(filter(None, parts))

    def opening(self, numbers: Column | None = None) -> Iterator[Batch]:
        """A packet of each flow, or of those with these numbers."""
        chosen = np.arange(self.flows) if numbers is None else numbers
        return self._batches(np.random.default_rng(0).permutation(chosen), 0)

    def packets(self, count: int, seed: int) -> Iterator[Batch]:
        """What follows the opening. Each `seed` goes on from the one before."""
        return self._batches(self.drawn(count, seed), self.flows + seed * count)

    def drawn(self, count: int, seed: int) -> Column:
        """The numbers of those packets' flows. A newcomer's is above all the others'."""
        random, places = np.random.default_rng(seed), seed * count + np.arange(count)
        popularity = np.cumsum(np.arange(1.0, self.flows + 1) ** -self.zipf)
        numbers = np.searchsorted(popularity, random.random(count) * popularity[-1])
        if self.shift:
            numbers = (numbers + places // self.shift * (self.flows // 7 + 1)) % self.flows
        return np.where(random.random(count) < self.newcomers, self.flows + places, numbers)

    def numbered(self, numbers: Column) -> Flows:
        traffic = Traffic(packets=0, flows=TABLE_SIZE, dst=IPv4Network(NatLbWorkload.vip))
        return traffic.numbered_flows(numbers)

    def _batches(self, numbers: Column, first: int) -> Iterator[Batch]:
        for start in range(0, len(numbers), _BATCH):
            some = numbers[start : start + _BATCH]
            times = START + _NANOSECONDS_APART * (first + start + np.arange(len(some)))
            sizes = np.full(len(some), min(self.size, 64))
            batch = frames.build(self.numbered(some), sizes, times, TcpFlag.ACK)
            descriptor_array(batch)["wire"] = self.size
            yield batch
