"""A fast path trusts the look-ahead, so it must not be taken where an earlier packet mattered."""

import pytest

from dataplane import NetworkFunction, Packet, Record, Register, Table, drop, forward, u16, u32
from dataplane.compiler import ir, walk
from dataplane.compiler.fast_paths import FastPaths
from dataplane.compiler.pipeline import compile_nf
from dataplane.compiler.variants import variant_for
from dataplane.loading.configured import ConfiguredNf
from tests.support import random_packets
from tests.support.conformance import assert_conforms, in_bursts
from tests.support.outside import ROOT


class Count(Record):
    packets: u32


def memmove(value):
    """Its name is also that of a function which compiled code calls."""
    return value ^ value >> 3 if value & 1 else value


class Unsteady(NetworkFunction):
    """Each port makes the way to its lookup depend on something that a burst changes."""

    def __init__(self):
        self.counts = Table(u32, Count, size=64, idle=0.05)
        self.turn = Register(u16)

    def process(self, packet: Packet):
        self.turn[0] += 1
        key, port = memmove(packet.ipv4.src) & 15, packet.dst_port
        if port == 53:
            return self.count(packet, key + self.turn[0] % 2)
        if port == 80:
            if packet.time >> 20 & 1:
                return drop("odd time")
            key += 1
        if port == 1024:
            packet.src_port = 7
        if port == 1025:
            if len(self.counts) & 1:
                return drop("odd count")
            key += 2
        if packet.src_port == 2152:
            for step in range(2):
                if self.count(packet, key + step).dropped:
                    break
        return self.count(packet, key ^ packet.src_port & 3)

    def count(self, packet, key):
        entry = self.counts.get_or_insert(key)
        if entry is None:
            return drop("full")
        entry.packets += 1
        packet.ip.ttl = entry.packets
        if entry.packets == 5:
            self.counts.remove(entry)
        return forward()


def fast_paths(nf):
    program = compile_nf(nf)
    return FastPaths(program, "ipv4", variant_for(program, "ipv4")).paths


def test_what_a_burst_changes_is_seen_by_its_later_packets():
    assert len(fast_paths(Unsteady())) == 1
    frames = random_packets.frames(5, 4000)
    fates = assert_conforms(Unsteady, [*frames, *in_bursts(frames)], also={"deployed": 0})
    assert {"odd time", "odd count"} <= set(fates)


@pytest.mark.parametrize(
    ("name", "count"), [("nat", 2), ("natlb", 2), ("firewall", 1), (ROOT / "examples/gtpu.py", 1)]
)
def test_established_flows_have_fast_paths(name, count):
    assert len(fast_paths(ConfiguredNf(name, {}, assume=True).build())) == count


def test_a_fast_path_neither_classifies_nor_looks_up_again():
    _, inbound = fast_paths(ConfiguredNf("nat", {}, assume=True).build())
    nodes = [node for each in walk.reachable([inbound.run]) for node in walk.nodes(each.body)]
    assert not any(isinstance(node, ir.Lookup | ir.Insert | ir.ReadRegister) for node in nodes)
