"""Longest-prefix and ternary tables, against a search of every rule."""

import random
from ipaddress import ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataplane import (
    Action,
    Address,
    Flow4,
    LateenError,
    Masked,
    NetworkFunction,
    NoRoomError,
    PrefixSet,
    PrefixTable,
    Record,
    Table,
    TernaryTable,
    address,
    drop,
    forward,
    u8,
    u16,
    u32,
)
from dataplane.language.state.base import find_state
from dataplane.testing import Harness
from tests.support.packets import udp

prefixes = st.tuples(st.integers(0, 255), st.integers(0, 8)).map(
    lambda p: (p[0] >> 8 - p[1] << 8 - p[1], p[1])
)


@given(st.lists(prefixes, unique=True, max_size=30))
def test_the_longest_prefix_wins(rules):
    table, members = PrefixTable(u8, u16), PrefixSet(u8, rules)
    for number, rule in enumerate(rules):
        table.add(rule, number)
    find_state([table, members])
    for key in range(256):
        holding = [
            (size, n) for n, (first, size) in enumerate(rules) if not (key ^ first) >> 8 - size
        ]
        assert table.lookup(key) == (max(holding)[1] if holding else None)
        assert (key in members) == bool(holding)


def test_an_address_table_keeps_the_ip_versions_apart():
    networks = [
        ip_network(text) for text in ("0.0.0.0/0", "10.0.0.0/8", "2001:db8::/32", "ff00::/8")
    ]
    table = PrefixTable(Address, u8)
    for number, network in enumerate(networks):
        table.add(network, number)
    find_state([table])
    for text, expected in (("10.1.1.1", 1), ("8.8.8.8", 0), ("::a00:1", None), ("ffff::", 3)):
        assert table.lookup(address(ip_address(text))) == expected


class Key(Record):
    host: u32
    port: u16
    flags: u8


@pytest.mark.parametrize("count", [0, 1, 30, 1500])
def test_the_first_matching_rule_wins(count):
    rng, table, rules = random.Random(count), TernaryTable(Key, u32), []
    for number in range(count):
        size, low = 1 << rng.choice([0, 4, 8, 12]), rng.randrange(3000)
        first, mask = rng.randrange(1 << 14) // size * size, rng.choice([1, 6, 0x12])
        match = {
            "host": rng.choice([None, *[range(first, first + size)] * 9]),
            "port": rng.choice([None, low, range(low, low + rng.randrange(1, 200))]),
            "flags": rng.choice([None, None, Masked(rng.randrange(256) & mask, mask)]),
        }
        table.add(number, **match)
        rules.append(match)
    find_state([table])

    def fits(value, match):
        if isinstance(match, Masked):
            return value & match.mask == match.value
        return match is None or value in (match if isinstance(match, range) else [match])

    for _ in range(400):
        key = Key(rng.randrange(1 << 14), rng.randrange(3200), rng.randrange(256))
        fitting = (n for n, r in enumerate(rules) if all(fits(getattr(key, f), r[f]) for f in r))
        assert table.lookup(key) == next(fitting, None)


class SetPort(Action):
    port: u16

    def run(self, packet):
        packet.dst_port = self.port
        return forward()


class Refuse(Action):
    def run(self, packet):
        return drop("refused")


class Acting(NetworkFunction):
    def __init__(self, config):
        self.learned = Table(u16, [Refuse, SetPort], size=4, default=SetPort(1))
        self.learned.add(1, Refuse())
        self.routes = PrefixTable(u32, [SetPort, Refuse], default=Refuse())
        self.routes.add("192.0.2.0/24", SetPort(24))
        self.routes.add("192.0.2.128/25", SetPort(25))
        self.routes.add("192.0.2.255", Refuse())

    def process(self, packet):
        if packet.dst_port:
            return self.routes.apply(packet.ipv4.dst, packet)
        verdict = self.learned.apply(packet.src_port, packet)
        self.learned.insert(packet.src_port, SetPort(packet.src_port + 100))
        return verdict


def test_tables_run_their_actions(target):
    harness = Harness(Acting, target)

    def outcome(src_port, dst):
        result = harness.send(udp(("10.0.0.1", src_port), dst))
        return result.reason or result.packet.dport

    hosts = ("192.0.2.1", "192.0.2.200", "192.0.2.255", "192.0.3.0")
    assert [outcome(9, (host, 9)) for host in hosts] == [24, 25, "refused", "refused"]
    assert [outcome(port, (hosts[0], 0)) for port in (1, 5, 5)] == ["refused", 1, 105]
    with pytest.raises(LateenError, match="before it runs"):
        harness.nf.routes.add("10.0.0.0/8", Refuse())


class Changing(NetworkFunction):
    def __init__(self, config):
        self.rules = TernaryTable(Flow4, u16, ranges=["dst_port"], room=256)

    def process(self, packet):
        return forward()


def test_rules_that_are_replaced_bit_by_bit_decide_as_a_search_in_order_does():
    rng, table = random.Random(3), Harness(Changing).nf.rules
    listed = []
    for step in range(150):
        length, first = rng.choice([0, 28, 30, 32]), rng.randrange(8)
        src, ports = (
            rng.randrange(64) & -(1 << 32 - length),
            range(first, first + rng.choice([1, 3])),
        )
        rule = table.rule(step, src=Masked(src, -(1 << 32 - length) & 0xFFFFFFFF), dst_port=ports)
        listed.insert(rng.randint(0, len(listed)), (rule, step, src, length, ports))
        if step % 3 == 2:
            del listed[rng.randrange(len(listed))]
        table.replace(each[0] for each in listed)
        for host, port in ((rng.randrange(64), rng.randrange(10)) for _ in range(10)):
            matching = (n for _, n, s, l, p in listed if (host ^ s) >> 32 - l == 0 and port in p)  # noqa: E741
            assert table.lookup(Flow4(host, 0, 0, port, 6)) == next(matching, None)
    with pytest.raises(NoRoomError):
        table.replace(listed[0][0] for _ in range(257))
