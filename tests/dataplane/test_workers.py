"""Several workers give the results of one."""

import numpy as np
import pytest

from controlplane.cli.explanation import explain
from dataplane import Counter, TcpFlag, targets
from dataplane.loading.configured import ConfiguredNf
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.forwarding.layout import IN_TURN
from dataplane.targets.soft import workers
from nf.nat import Nat
from testbed import frames
from testbed.bench.workloads import NatLbWorkload
from testbed.traffic import Traffic
from tests.support import random_packets, setups, sources
from tests.support.packets import fragments, udp
from tests.support.thorough import thorough

FORWARDS = [{"protocol": "udp", "port": 53, "to": "10.0.0.2", "to_port": 80}]


def make_nat():
    public, filtering = ["203.0.113.1", "203.0.113.2"], "address-dependent"
    settings = {
        "forwards": FORWARDS,
        "filtering": filtering,
        "udp_timeout": "2s",
        "sessions": 1 << 15,
    }
    return Nat(Nat.Config(public=public, **settings))


def outcome(nf, packets, target="soft", workers=3):
    engine, batch = targets.start(nf, target, workers=workers), Batch.of(packets)
    assert engine.workers == workers
    engine.process(batch)
    states = engine.program.states
    tables = {
        n: sorted(map(repr, s.items())) for n, s in states.items() if s in engine.program.tables
    }
    counts = {n: [s[i] for i in range(len(s))] for n, s in states.items() if isinstance(s, Counter)}
    fates = [engine.reasons[p.verdict - 1] if p.verdict else (p.data, p.wire) for p in batch]
    return fates, engine.drops(), tables, counts


@pytest.fixture
def eager(monkeypatch):
    """Even a few packets are shared out, and the workers run last to first, one at a time."""

    def backwards(self, function, calls):
        for arguments in reversed(list(calls)):
            function(*arguments)

    monkeypatch.setattr(workers, "LEAST_SHARED", 1)
    monkeypatch.setattr(workers.WorkersEngine, "_together", backwards)


@pytest.mark.parametrize(
    ("name", "roomy"),
    [
        ("firewall", {"connections": 999}),
        ("limiter", {"buckets": 999}),
        *thorough(("lb", {"connections": 999})),
    ],
)
def test_results_equal_the_python_targets(eager, name, roomy):
    packets = list(random_packets.frames(6, 4000))
    expected = outcome(setups.make(name, **roomy), packets, "python", 1)
    assert outcome(setups.make(name, **roomy), packets) == expected


def test_a_nat_gives_what_it_would_with_every_packet_in_turn(eager, monkeypatch):
    """Its ports depend on the number of workers, so one worker is no reference."""
    packets = list(random_packets.frames(7, 6000))
    shared = outcome(make_nat(), packets)
    monkeypatch.setattr(workers, "LEAST_SHARED", 10**6)
    assert shared == outcome(make_nat(), packets)
    assert {"filtered", "no mapping"} <= set(shared[0])


def test_hairpins_forwards_and_fragments_cross_workers(eager):
    """No two hosts want the same port here, so the results are one worker's."""
    server, packets = ("192.0.2.1", 7000), []
    for port in range(5000, 5012):
        mapped = [(public, port) for public in ("203.0.113.1", "203.0.113.2")]
        packets += [
            udp(("10.0.0.2", port), ("203.0.113.1", port + 3000)),
            udp(("10.0.0.2", port), server),
        ]
        packets += [udp(("10.0.0.2", port + 1003), end) for end in mapped]
        packets += fragments(udp(server, mapped[0], bytes(200)))
        packets += [
            udp((server[0], port), ("203.0.113.1", 53)),
            udp(("10.0.0.2", 80), (server[0], port)),
        ]
    packets = [Frame(bytes(packet)) for packet in packets]
    _, drops, *_ = results = outcome(make_nat(), packets)
    assert results == outcome(make_nat(), packets, "python", 1)
    assert drops == {"no mapping": 24}


@pytest.mark.parametrize("name", ["nat", "natlb"])
def test_both_directions_meet_on_one_worker_and_ports_are_not_shared(name):
    workload, count = NatLbWorkload(1024), 30_000
    nf = make_nat() if name == "nat" else workload.make(1 << 15)
    servers = Traffic(packets=1, flows=1).dst if name == "nat" else workload.servers
    requests = Traffic(packets=count, flows=count, dst=servers).numbered_flows(np.arange(count))
    engine = targets.start(nf, workers=3)

    def send(flows):
        batch = frames.build(flows, np.full(count, 64), np.zeros(count), TcpFlag.ACK)
        choices = engine.steer(batch)
        engine.process(batch)
        return frames.flows_of(frames.frame_array(batch)), choices

    sent, outward = send(requests)
    returned, inward = send(sent.reversed())
    assert not engine.drops()
    assert np.array_equal([*vars(returned).values()], [*vars(requests.reversed()).values()])
    assert np.array_equal(outward, inward)
    assert not (outward & IN_TURN).any()
    assert np.bincount(outward) == pytest.approx([count / 3] * 3, rel=0.05)


def test_a_change_from_python_reaches_every_worker():
    engine = targets.start(NatLbWorkload(1024).make(1 << 15), workers=3)
    for backend in list(NatLbWorkload.backends)[1:]:
        engine.nf.set_status(str(backend), "down")
    (batch,) = Traffic(packets=5000, flows=5000, dst=NatLbWorkload.servers).batches()
    engine.process(batch)
    assert set(frames.flows_of(frames.frame_array(batch)).dst) == {int(NatLbWorkload.backends[0])}


@pytest.mark.parametrize(
    ("name", "sharding"),
    [
        ("passthrough", {}),
        ("limiter", {"buckets": "by the key"}),
        (
            "natlb",
            {"ipv4.connections": "by src_port", "ipv4.connections, in reverse": "by dst_port"},
        ),
    ],
)
def test_explain_names_the_key(name, sharding):
    assert sharding.items() <= explain(ConfiguredNf(name, {}, assume=True).build()).sharding.items()


TEMPLATE = """
from dataplane import *

class Seen(Record):
    other: u32

class Nf(NetworkFunction):
    def __init__(self, config):
        self.hosts = Table(u32, Seen, size=99, idle=9, on_expiry=self.expired)
        self.pairs = TwoWayTable(u32, size=99)
        self.total, self.counter, self.meter = Register(u32), Counter(), Meter(Rate(9))

    def expired(self, entry):
        {expiry}

    def process(self, packet):
        src, dst = packet.ipv4.src, packet.ipv4.dst
        entry = self.hosts.get_or_insert(src)
        if entry is None:
            return drop("full")
        {body}
        return forward()
"""


@pytest.mark.parametrize(
    ("body", "expiry", "reason"),
    [
        ("self.counter.count(packet); self.pairs.insert(src, src)", "pass", None),
        ("self.total[0] += 1", "pass", "share `total`"),
        ("self.meter.mark(packet)", "pass", "share `meter`"),
        ("self.counter.count(packet); entry.other = self.counter[0].packets", "pass", "`counter`"),
        ("entry.other = len(self.hosts)", "pass", "`len(hosts)` depends on every flow"),
        ("self.hosts.get_or_insert(dst)", "pass", "no field in common"),
        ("self.hosts.get_or_insert(entry.other)", "pass", "no field in common"),
        ("self.pairs.insert(src, dst)", "pass", "no field in common"),
        ("pass", "self.hosts.insert(entry.other)", "no field in common"),
        ("if packet.icmp.valid: self.pairs.insert(src, dst)", "pass", None),
    ],
)
def test_a_users_nf_is_sharded_or_told_why_not(tmp_path, body, expiry, reason):
    function = sources.load(tmp_path, TEMPLATE.format(body=body, expiry=expiry))
    because = explain(function(function.Config())).one_worker_because
    assert because is None if reason is None else reason in because and ".py:" in because
