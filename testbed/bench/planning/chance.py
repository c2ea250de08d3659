"""Random NFs, loads and layouts."""

from collections import Counter
from random import Random

from dataplane import (
    Counter as Counts,
)
from dataplane import (
    Flow,
    Flow4,
    Hash,
    NetworkFunction,
    Packet,
    Record,
    Register,
    Table,
    Verdict,
    drop,
    forward,
    u32,
    u64,
)
from dataplane.compiler.footprint import Footprint
from dataplane.planner.greedy import Limits, greedy
from dataplane.planner.layout import Layout, overflows
from dataplane.planner.moves import places_for
from testbed.bench.planning.loads import TABLE_SIZE, Load
from testbed.bench.planning.rig import DEVICE


class Tally(Record):
    total: u64


class Mixture(NetworkFunction):
    """Some arithmetic, reads, counts and updates, in amounts that the seed chooses."""

    def __init__(self, seed: int) -> None:
        random = Random(seed)
        self.rounds, self.reads = (tuple(range(random.choice(n))) for n in ((0, 4, 16), (0, 2, 6)))
        self.has_flows, self.updates_flow, self.counts, self.updates = (
            random.random() < chance for chance in (0.8, 0.5, 0.6, 0.4)
        )
        self.reads_time, self.hash = False, Hash(u32)
        self.is_wide = seed % 3 == 2
        self.flows = Table(Flow if self.is_wide else Flow4, Tally, size=TABLE_SIZE, idle=60)
        self.constants, self.peaks = (Register(u32, 1 << random.choice((6, 13, 21))) for _ in "ab")
        self.counter = Counts(1 << random.choice((0, 10, 18)))

    def process(self, packet: Packet) -> Verdict:
        flow = packet.flow4
        value = self.hash(flow.src ^ flow.src_port << 16)
        if self.has_flows:
            tally = self.flows.get_or_insert(packet.flow if self.is_wide else flow)
            if tally is None:
                return drop("table full")
            if self.updates_flow:
                tally.total += packet.length
        for _ in self.rounds:
            value = u32((value ^ value >> 15) * 0x2C1B3C6D)
        for number in self.reads:
            value = u32(value * 5 + number + self.constants[value % len(self.constants)])
        if self.counts:
            self.counter.count(packet, value % len(self.counter))
        if self.updates and value & 1:
            place = (value >> 1) % len(self.peaks)
            self.peaks[place] = max(self.peaks[place], flow.dst_port)
        packet.ipv4.id = value ^ packet.time if self.reads_time else value
        return forward()


class XdpMixture(Mixture):
    """XDP leaves none of its packets to the host. There, reading the time is a cost of its own."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.updates, self.reads_time = False, seed % 4 == 0


def load(random: Random) -> Load:
    return Load(
        flows=round(10 ** random.uniform(2, 5)),
        zipf=random.choice((0, 0.8, 1.0, 1.2)),
        shift=random.choice((0, 0, 0, 100_000)),
        newcomers=random.choice((0, 0, 0.002, 0.02)),
        size=random.choice((64, 64, 64, 128, 512)),
    )


def layout(random: Random, footprint: Footprint) -> Layout:
    """Any that fits. State is seldom left on the host, where the card would have little to do."""
    limits = Limits(random.randint(5, 50), random.choice((1, 2, 4, 8)))
    chosen = greedy(footprint, DEVICE, limits, memories=["emem"])
    chosen = chosen._replace(host_buckets=random.choice((0, 0, 0, 10, 30)))
    for item in random.sample(range(len(footprint.items)), len(footprint.items)):
        on_host, *others = places_for(item, footprint, DEVICE, chosen, limits, Counter())
        is_on_host = not others or random.random() < 0.1 / len(footprint.items)
        chosen = chosen.with_place(item, on_host if is_on_host else random.choice(others))
    assert not overflows(DEVICE, [(footprint, chosen)])
    return chosen
