"""Floods that the detectors were not designed on, against a server that has users."""

import json
from collections import namedtuple
from datetime import datetime

import numpy as np
import pytest
from scapy.layers.inet import ICMP

from dataplane import Protocol, TcpFlag
from dataplane.ports.batch import Batch
from dataplane.targets.choice import TargetChoice
from nf.nids import Nids
from testbed.replay import Session
from tests.support import packets
from tests.support.floods import ACK, CLIENTS, SERVER, bot, flood, in_order, scapy_flood, visits

Outcome = namedtuple("Outcome", "dropped passed alerts rules")
UDP, USERS = Protocol.UDP, visits(20)


@pytest.fixture
def mitigate(model_file):
    def mitigate(attack, benign=USERS, target="soft", **settings):
        nids = Nids(Nids.Config(model=model_file, **settings))
        batch = Batch.of(frames := in_order(benign, attack))
        report = Session(lambda: nids, TargetChoice.of(target)).play("", [[batch]]).report
        dropped = {f for f, p in zip(frames, batch, strict=True) if p.verdict}
        return Outcome(
            sum(frame in dropped for frame in attack) / max(len(attack), 1),
            sum(frame not in dropped for frame in benign) / len(benign),
            [(alert["attack"], alert["victim"]) for alert in report["alerts"]],
            [(rule["kind"], rule["match"]) for rule in report["rules"]],
        )

    return mitigate


def test_users_alone_raise_no_alarm(mitigate):
    assert mitigate([], visits(120, seed=2)) == (0, 1, [], [])


@pytest.mark.parametrize(
    ("traits", "attack", "rule"),
    [
        ({}, "SYN flood", ("signature", "TCP, to port 80, SYN, 40 bytes")),
        ({"flags": ACK, "size": None}, "TCP flood", ("signature", "TCP, to port 80, ACK")),
        (
            {"flags": TcpFlag.RST, "dst_port": None},
            "TCP flood",
            ("signature", "TCP, RST, 40 bytes"),
        ),
        (
            {"protocol": UDP, "src_port": 123, "dst_port": None, "size": 482},
            "UDP reflection",
            ("signature", "UDP, from port 123, 468 bytes"),
        ),
        (
            {"protocol": UDP, "dst_port": None, "size": None},
            "UDP flood",
            ("limit", "UDP, over 5 a second"),
        ),
        ({"size": 74}, "SYN flood", ("limit", "TCP, to port 80, SYN, 60 bytes, over 5 a second")),
        ({"sources": 1}, "SYN flood", ("source", f"from {bot(1)}")),
        ({"sources": 1, "protocol": UDP, "src_port": 9}, "UDP flood", ("source", f"from {bot(1)}")),
    ],
)
def test_a_flood_gets_the_narrowest_rule_and_users_pass(mitigate, traits, attack, rule):
    outcome = mitigate(flood(**traits))
    assert (outcome.alerts, outcome.rules, outcome.passed) == ([(attack, SERVER)], [rule], 1)
    assert outcome.dropped > 0.9


@pytest.mark.parametrize(
    ("make", "alert"),
    [
        (
            lambda n: packets.ether() / packets.ip(bot(n), SERVER) / ICMP(id=n),
            ("ICMP flood", SERVER),
        ),
        (
            lambda n: packets.tcp((f"2001:db8:{n:x}::1", n), ("2001:db8::80", 443), "S"),
            ("SYN flood", "2001:db8::80"),
        ),
    ],
)
def test_floods_of_other_protocols(mitigate, make, alert):
    outcome = mitigate(scapy_flood(make))
    assert (outcome.alerts, outcome.passed) == ([alert], 1)
    assert outcome.dropped > 0.9


def test_a_flood_of_whole_connections_is_named_and_limited(mitigate):
    outcome = mitigate(visits(6, start=10, rate=300, first_host=bot(0), hosts=1000))
    assert outcome.alerts == [("connection flood", SERVER)]
    assert outcome.passed > 0.99
    assert outcome.rules[0][0] == "limit"


@pytest.mark.parametrize(
    ("prefix", "spread"),
    [
        ("203.0.113.0/24", lambda rng, count: rng.integers(256, size=count)),
        ("203.0.0.0/16", lambda rng, count: rng.integers(1 << 16, size=count)),
        ("203.0.112.0/20", lambda rng, count: np.arange(count) % 4096),
    ],
    ids=["/24", "/16", "a sweep"],
)
def test_a_flood_that_is_spread_over_a_prefix_is_dropped(mitigate, prefix, spread):
    traits = {"protocol": UDP, "src_port": 123, "dst_port": None, "size": 482}
    attack = flood(seconds=60, rate=200, victim=prefix.partition("/")[0], spread=spread, **traits)
    outcome = mitigate(attack, visits(75))
    assert (outcome.alerts, outcome.passed) == ([("UDP reflection", prefix)], 1)
    assert outcome.dropped > 0.9
    assert {*outcome.rules} == {("signature", "UDP, from port 123, 468 bytes")}


def test_a_prefix_rule_covers_ipv6_and_spares_other_networks(mitigate):
    def syn(network):
        ends = lambda n: ((f"2001:db8:bad::{n:x}", n | 1024), (f"{network}{n:x}", 80))  # noqa: E731
        return lambda number: packets.tcp(*ends(number), "S")

    others = scapy_flood(syn("2001:db8:1:8::"), start=12, count=3)
    outcome = mitigate(scapy_flood(syn("2001:db8:1:7::"), count=4000), in_order(USERS, others))
    assert (outcome.alerts, outcome.passed) == ([("SYN flood", "2001:db8:1:7::/64")], 1)
    assert outcome.dropped > 0.9


def test_one_clients_burst_is_no_flood_but_its_flood_is(mitigate):
    phone = {"first_host": "192.168.1.0", "hosts": 1}
    app = in_order(USERS, visits(1, start=8, rate=1, **phone, seed=3))
    late = flood(seconds=1, rate=40, sources=1, first_host="192.168.1.0")
    assert mitigate([], in_order(app, late, visits(1, start=15, rate=150, **phone))).alerts == []
    assert mitigate(late).alerts == [("SYN flood", SERVER)]
    assert mitigate(flood(seconds=6, sources=1, first_host="192.168.1.0"), app).dropped > 0.9


def test_new_users_pass_a_signature(mitigate):
    newcomers = visits(2, start=10.5, first_host="192.0.2.0")
    assert mitigate(flood(), USERS + newcomers).passed == 1


def test_forging_a_users_address_does_not_block_the_user(mitigate):
    outcome = mitigate(flood(first_host=CLIENTS, sources=1))
    assert outcome.passed == 1
    assert outcome.dropped > 0.9


def test_a_rule_lasts_while_it_is_needed_and_then_expires(mitigate):
    afterwards = visits(2, start=19, first_host=bot(0), hosts=1)
    outcome = mitigate(flood(sources=1, seconds=6, rate=500), USERS + afterwards, rule_time=2)
    assert (len(outcome.rules), outcome.passed) == (1, 1)
    assert mitigate(flood(sources=1), USERS + afterwards).passed < 1


def test_allowed_sources_pass_a_rule_that_others_caused(mitigate):
    friends = flood(first_host="192.0.2.0", sources=200, rate=100, seconds=1, start=10.5)
    attack, settings = flood(rate=300, seconds=1), {"allow": ["192.0.2.0/24"], "target": "python"}
    outcome = mitigate(attack, friends, **settings)
    assert outcome.passed == 1
    assert outcome.dropped > 0.5


def test_alert_only_drops_nothing(mitigate):
    assert mitigate(flood(), alert_only=True) == (0, 1, [("SYN flood", SERVER)], [])


def test_only_protected_hosts_are_watched(mitigate):
    both = flood() + flood(victim="192.0.2.1")
    assert mitigate(both, protect=["192.0.2.0/24", "2001:db8::/32"]).alerts == [
        ("SYN flood", "192.0.2.1")
    ]


def test_the_baseline_finds_a_flood_too(mitigate):
    assert mitigate(flood(), method="baseline").dropped > 0.9


def test_one_way_traffic_is_no_attack(mitigate):
    requests = [f for f in visits(20, rate=2) if f.data[26:30] != bytes([203, 0, 113, 80])]
    call = flood(sources=1, protocol=UDP, src_port=5004, size=214, rate=50, seconds=8)
    assert mitigate([], requests + call) == (0, 1, [], [])


def test_alerts_are_appended_in_eve_form(mitigate, tmp_path):
    mitigate(flood(sources=1), eve=str(tmp_path / "eve.json"))
    *_, record = map(json.loads, (tmp_path / "eve.json").read_text().splitlines())
    assert 10.3 < datetime.fromisoformat(record["timestamp"]).timestamp() % 100 < 10.4
    ends = [record[key] for key in ("event_type", "src_ip", "dest_ip", "dest_port", "proto")]
    assert ends == ["alert", bot(1), SERVER, 80, "TCP"]
    assert (record["alert"]["action"], record["alert"]["signature_id"]) == ("blocked", 1_900_001)
    assert all(each["value"] > each["usual"] for each in record["lateen"]["standouts"])
