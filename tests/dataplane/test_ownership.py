"""Entries move between the tiers while packets wait, and nothing is lost, reordered or repeated."""

import random
from collections import defaultdict

import numpy as np
import pytest

from dataplane import (
    MILLISECOND,
    Counter,
    NetworkFunction,
    Packet,
    Record,
    Register,
    TcpFlag,
    TwoWayTable,
    forward,
    u16,
    u32,
    u64,
)
from dataplane.admission.policy import OverloadPolicy
from dataplane.ports.counts import FORWARDED
from testbed import frames
from testbed.traffic import START
from testbed.virtual import VirtualNode
from tests.support.outside import need_bpf

FLOWS, PLACES, PACKETS = 24, 6, 6000
STAMP = 38


class Tally(Record):
    count: u32


class Numbering(NetworkFunction):
    """Both directions of a flow share a count, which each packet takes away with it."""

    def __init__(self):
        self.flows = TwoWayTable(u16, Tally, size=FLOWS, idle=0.04, on_expiry=self.retire)
        self.retired, self.seen = Register(u64), Counter()

    def process(self, packet: Packet):
        self.seen.count(packet)
        port = packet.src_port
        tally = self.flows.lookup(port) if port & 1 else self.flows.lookup_reverse(port)
        if tally is None:
            tally = self.flows.insert(port | 1, port & ~1)
        if tally is not None:
            tally.count += 1
            packet.tcp.seq = tally.count
            # After its changes, which the NIC must then forget.
            if packet.tcp_flags & TcpFlag.PSH:
                self.flows.set_idle(tally, 0.04)
        return forward()

    def retire(self, tally):
        self.retired[0] += tally.count


@pytest.fixture(scope="module")
def node():
    need_bpf()
    node = VirtualNode(Numbering(), 10**7, OverloadPolicy(shed=False), PLACES)
    node.residency.review = lambda now: None
    return node


@pytest.mark.parametrize("seed", range(8))
def test_packets_moves_expiry_and_failed_installs_interleave(node, seed):
    rng, nf, (table,) = random.Random(seed), node.host.nf, node.tier.offload_tables
    ports = np.array([1000 + int(2 * FLOWS * rng.random() ** 3) for _ in range(PACKETS)])
    gaps = [rng.choice([0, 0, 1000, MILLISECOND]) for _ in range(PACKETS)]
    times = max(node.host.now, START) + np.cumsum(gaps)
    flags = np.array([TcpFlag.ACK | TcpFlag.PSH * (rng.random() < 0.05) for _ in ports])
    flows = frames.Flows(*(np.full(PACKETS, n) for n in (1, 2)), ports, 0 * ports, 0 * ports + 6)
    batch = frames.build(flows, np.full(PACKETS, 64), times, flags)
    counted, on_nic, failed = nf.seen[0].packets, node.nic_counts()[FORWARDED], 0
    node.load(batch)
    for number, time in enumerate(times.tolist()):
        node.pass_time(time)
        node.arrive(number)
        some = np.array(rng.sample(range(FLOWS + 1), 3))
        match rng.randrange(24):
            case 0 | 1:
                failed += int((~table.install(some)).sum())
            case 2:
                table.evict(some)
            case 3:
                node.tier.write_back()
            case 4 | 5 | 6 | 7 | 8 | 9 | 10:
                node.serve(rng.randint(1, 6))
        assert len(table) <= PLACES
    node.drain()
    node.tier.write_back()

    assert sorted(node.forwarded) == list(range(PACKETS))
    assert nf.seen[0].packets - counted == PACKETS
    assert nf.retired[0] + sum(tally.count for _, tally in nf.flows.items()) == nf.seen[0].packets
    stamps = frames.field(frames.frame_array(batch), STAMP, 4).tolist()
    last_packet, last_stamp = defaultdict(lambda: -1), {}
    for number in node.forwarded:
        port = int(ports[number])
        assert number > last_packet[port], "a packet overtook an earlier one of its flow"
        assert stamps[number] in (1, last_stamp.get(port | 1, stamps[number] - 1) + 1)
        last_packet[port], last_stamp[port | 1] = number, stamps[number]
    assert node.nic_counts()[FORWARDED] - on_nic > PACKETS / 20
    assert failed and nf.retired[0]
