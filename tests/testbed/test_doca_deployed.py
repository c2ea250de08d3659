"""The doca target in the daemon, the planner and the self-test."""

import time

import pytest
from scapy.layers.inet import IP
from scapy.layers.l2 import Ether

from controlplane.client import Client
from testbed.lab import scenarios, topologies
from testbed.lab.daemon import Daemon
from testbed.lab.replaying import counters_at_rest
from testbed.selftest import script, suite
from tests.support.daemons import (
    NAT,
    NAT_CHANGE,
    PUBLIC,
    eventually,
    new_lab,
    refused,
    running_daemon,
)
from tests.support.live import Tap, connected, numbered_datagrams, transferring
from tests.support.outside import lateen, lateen_error, lateen_json, need_program
from tests.support.packets import udp

#: Of ARP and neighbour discovery.
STRAYS = 10


@pytest.fixture
def only_nat(monkeypatch):
    monkeypatch.setattr(suite, "FUNCTIONS", {"nat": script.FUNCTIONS["nat"]})


def test_without_the_sdk_nothing_falls_back():
    with running_daemon() as daemon:
        with refused("FAILED_PRECONDITION", "the DOCA SDK is missing"):
            daemon.client.deploy("passthrough", "edge", target="doca")
        with refused("INVALID_ARGUMENT", "Add --target doca"):
            daemon.client.deploy("passthrough", "edge", hardware_meters=True)
        assert not daemon.client.deployments()
    assert "SDK is missing" in lateen_error("doctor", "--target", "doca", "--self-test")


def test_it_is_an_ordinary_nic_tier_and_the_planner_predicts_its_share(monkeypatch, tmp_path):
    monkeypatch.setenv("LATEEN_DOCA", "model")
    capture = tmp_path / "in.pcap"
    lateen("generate", "-o", capture, "--packets", "40k", "--flows", 100, "--protocol", "udp")
    with running_daemon() as daemon:
        client = daemon.client
        assert "on no card" in client.deploy("nat", "edge", NAT, target="doca").warnings[0]
        in_switch = lateen_json("inject", "edge", capture, "--address", daemon.address)["tiers"]
        assert client.counters("edge").on_nic == in_switch["nic"] > 38_000
        assert sum(table.resident for table in client.residency("edge").offload_tables) >= 100
        client.update("edge", NAT_CHANGE)
        assert sum(table.resident for table in client.residency("edge").offload_tables) >= 100
    options = ("--device", "bluefield-3", "--traffic", capture)
    plan = lateen_json("plan", "nat", "--set", "public=203.0.113.1", *options)
    assert plan["nic_share"] == pytest.approx(in_switch["nic"] / 40_000, abs=0.02)


@pytest.fixture
def lab(monkeypatch):
    monkeypatch.setenv("LATEEN_DOCA", "model")
    need_program("dpdk-testpmd")
    with new_lab() as lab:
        yield lab


def counters_of(client):
    """The switch's are read every few seconds, and whenever state is."""
    client.report("edge")
    return client.counters("edge")


def on_host(client):
    counters = counters_of(client)
    return counters.packets - counters.on_nic


def in_switch(client, more_than=0):
    return eventually(lambda: counters_of(client).on_nic > more_than)


def test_misses_reach_the_workers_and_rules_outlast_an_update(lab, every_core):
    scenario = scenarios.nat(lab)
    network = scenario.network
    ends = lab, *network.ends.values(), scenario.service
    network.set_offloads("tx", "off")
    client = Daemon(lab.cleanup, network.middle).client
    client.deploy("nat", "edge", NAT, target="doca", ports=network.ports, workers=2)
    # On a busy machine admission control would shed the unanswered datagrams, as a new flow's.
    client.overload("edge", {"shed": False})
    # A rule's first packets can overtake those that wait for the cores.
    with numbered_datagrams(*ends, arranged=sorted):
        assert in_switch(client)
        before = on_host(client)
        client.update("edge", {"sessions": 5000})
        assert in_switch(client, more_than=client.counters("edge").on_nic)
        assert on_host(client) <= before + STRAYS
    # With another size of pipes the ports start again, and the library does not.
    client.update("edge", nic_entries=100)
    with transferring(*connected(*ends)):
        assert in_switch(client, more_than=counters_of(client).on_nic)
    counters = counters_at_rest(client, "edge")
    assert (counters.dropped, counters.packets) == (0, counters.forwarded)


def test_the_switch_routes_as_the_host_does_and_follows_the_kernel(lab):
    network = topologies.routed(lab, {"pf0hpf": "10.0.0", "p0": "198.51.100"}, quiet=True)
    middle, inside, outside = network.middle, *network.ends.values()
    for name in network.ends:
        middle.run(["ip", "address", "flush", name])
    client, ports = Daemon(lab.cleanup, middle).client, {"inside": "pf0hpf", "outside": "p0"}
    client.deploy("nat", "edge", NAT, target="doca", ports=ports, routed=True)
    middle.add_address("inside", "10.0.0.1/24"), middle.add_address("outside", "198.51.100.1/24")
    near, far = Tap(lab, inside), Tap(lab, outside)
    source, destination = ("10.0.0.2", 5000), ("198.51.100.2", 53)

    def crosses(neighbour, ttl=64):
        packet, expected = (udp(src, destination, bytes(20)) for src in (source, (PUBLIC, 5000)))
        packet.dst, packet[IP].ttl = middle.mac("inside").hex(":"), ttl
        expected.src, expected.dst = middle.mac("outside").hex(":"), neighbour.hex(":")
        expected[IP].ttl = ttl - 1
        near.send(packet)
        arrivals = iter(lambda: far.receive()[0], None)
        return ttl == 1 or next(each for each in arrivals if IP in Ether(each)) == bytes(expected)

    for neighbour in (outside.mac("eth0"), bytes.fromhex("020000000077")):
        middle.add_neighbour("outside", destination[0], neighbour)
        time.sleep(0.5)
        before = eventually(lambda mac=neighbour: crosses(mac) and counters_of(client)).on_nic
        while counters_of(client).on_nic < before + 5:
            assert crosses(neighbour)
    for _ in range(3):
        crosses(b"", ttl=1)
    eventually(lambda: client.counters("edge").drops.get("TTL expired") == 3)


def test_ports_that_a_card_would_not_have_are_refused(lab):
    middle = topologies.star(lab, ["p0", "p1", "pf0hpf"]).middle
    client = Daemon(lab.cleanup, middle).client
    with refused("FAILED_PRECONDITION", "no DOCA switch has both p0 and p1"):
        client.deploy("passthrough", "edge", target="doca", ports={"a": "p0", "b": "p1"})
    with refused("INVALID_ARGUMENT", "needs --target doca"):
        client.deploy("passthrough", "edge", ports={"a": "doca:p0", "b": "doca:pf0hpf"})
    with middle.netlink() as netlink:
        netlink.link("add", ifname="br0", kind="bridge")
    middle.set_link("p0", master=middle.link("br0")["index"])
    with refused("FAILED_PRECONDITION", "p0 is in a bridge.*ip link set p0 nomaster"):
        client.deploy("passthrough", "edge", target="doca", ports={"a": "p0", "b": "pf0hpf"})


def test_the_self_test_passes_on_the_model_and_can_fail(only_nat, monkeypatch):
    (result,) = suite.run([], on_model=True)
    assert (result.wrong, result.in_switch > 50) == ([], True)
    lines = script.lines_for
    monkeypatch.setattr(
        suite, "lines_for", lambda nf: (x._replace(expected=b"x") for x in lines(nf))
    )
    (result,) = suite.run([], on_model=True)
    assert len(result.wrong) == result.packets


@pytest.mark.parametrize(
    "title",
    ["nat", *(pytest.param(t, marks=pytest.mark.thorough) for t in [*script.FUNCTIONS][1:])],
)
def test_the_host_sends_the_self_tests_traffic(lab, monkeypatch, title):
    monkeypatch.setattr(suite, "FUNCTIONS", {title: script.FUNCTIONS[title]})
    card, host = lab.host("card"), lab.host("host")
    for representor, function in (("pf0hpf", "pf"), ("pf0vf0", "vf")):
        lab.connect(card, representor, host, function)
    address = Daemon(lab.cleanup, card).address
    with host.entered():
        cables = ["pf0hpf=pf", "pf0vf0=vf"]
        (result,) = suite.run(cables, on_model=True, connect=lambda: Client(address))
    assert (result.wrong, result.in_switch > 0) == ([], True)
