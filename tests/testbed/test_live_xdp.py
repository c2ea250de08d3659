"""The xdp target on interfaces, with the kernel at both ends."""

import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether

from dataplane.bpf import tail_calls
from dataplane.bpf.attachment import Attachment
from dataplane.bpf.maps import Jumps
from dataplane.bpf.pins import Pins
from dataplane.ports.kernel import ethtool
from testbed.bench import overload, slowed
from testbed.lab import scenarios, topologies
from testbed.lab.daemon import Daemon
from testbed.lab.replaying import counters_at_rest
from tests.support.daemons import (
    NAT,
    NAT_CHANGE,
    PUBLIC,
    crash,
    eventually,
    history,
    new_lab,
    refused,
)
from tests.support.live import Tap, connected, numbered_datagrams, socket_in, transferring
from tests.support.outside import lateen, lateen_json, need_bpf
from tests.support.packets import ether, tcp, udp
from tests.support.thorough import thorough

INSIDE, OUTSIDE = ("10.0.0.2", 5000), ("198.51.100.2", 80)


@pytest.fixture
def lab():
    need_bpf()
    with new_lab() as lab:
        yield lab


def has_xdp(host, interface):
    return bool(host.link(interface).get_nested("IFLA_XDP", "IFLA_XDP_PROG_ID"))


def on_nic(client, name, send):
    """Send until the NIC has completed such a packet."""
    before = client.counters(name).on_nic
    eventually(lambda: send() or client.counters(name).on_nic > before)


@pytest.mark.parametrize("mode", ["", *thorough("generic")])
def test_updates_and_a_killed_daemon_lose_no_resident_packet(lab, mode):
    scenario = scenarios.nat(lab)
    middle, ends = scenario.network.middle, (lab, *scenario.network.ends.values(), scenario.service)
    daemon = Daemon(lab.cleanup, middle)
    client = daemon.client
    ports = scenario.network.ports
    change = client.deploy("nat", "edge", NAT, target="xdp", ports=ports, xdp_mode=mode)
    assert change.deployment.residency.xdp_mode == (mode or "tc")
    # These leave their checksums to the NIC, which XDP would corrupt.
    with transferring(*connected(*ends)):
        pass
    if mode:
        scenario.network.set_offloads("tx", "off")
    with transferring(*connected(*ends, port=9002)), numbered_datagrams(*ends):
        on_nic(client, "edge", lambda: None)
        client.update("edge", NAT_CHANGE)
        with refused("FAILED_PRECONDITION"):
            client.update("edge", nf="passthrough", settings={})
        client.update("edge", target="soft")
        assert not has_xdp(middle, "client1")
        for each in ("tc" if mode else "generic", mode):
            client.update("edge", target="xdp", xdp_mode=each)
        assert has_xdp(middle, "client1") == bool(mode)
        on_nic(client, "edge", lambda: None)
    counters = counters_at_rest(client, "edge")
    assert (counters.dropped, counters.packets) == (0, counters.forwarded)
    assert sum(port.sent for port in client.deployment("edge").ports) == counters.forwarded

    near, far = (socket_in(lab, host, socket.AF_INET, socket.SOCK_DGRAM) for host in ends[1:3])
    far.bind(("", 7))
    near.connect((scenario.service, 7))

    def echo():
        # As TCP does, both ends confirm their neighbour. ARP is no resident flow.
        near.send(b"?", socket.MSG_CONFIRM)
        asked, sender = far.recvfrom(1)
        far.sendto(asked, socket.MSG_CONFIRM, sender)
        assert near.recv(1) == b"?"

    eventually(lambda: echo() or all(e["where"] == "nic" for e in sessions_to(client, 7)))
    crash(daemon)
    for _ in range(100):
        echo()
    daemon.start()
    deadline = time.monotonic() + 60
    while client.deployments()[0].phase != "running" and time.monotonic() < deadline:
        echo()
    assert [entry["where"] for entry in sessions_to(client, 7)] == ["nic"]
    client.remove("edge")
    assert not has_xdp(middle, "client1")
    assert not [path for path in Pins(daemon.state).root.rglob("*") if path.is_file()]


COUNTING = """
from dataplane import *

class Tally(Record):
    count: u64

class Counting(NetworkFunction):
    def __init__(self, config):
        self.tallies, self.total = Table(u16, Tally, size=64, idle=600), Counter()

    def process(self, packet):
        self.total.count(packet)
        if (tally := self.tallies.get_or_insert(packet.dst_port)) is not None:
            tally.count += 1
        return forward()
"""


def test_what_the_nic_changes_outlasts_moves_an_update_and_a_kill(lab, tmp_path):
    (tmp_path / "counting.py").write_text(COUNTING)
    network = topologies.star(lab, ["inside", "outside"], quiet=True)
    daemon, taps = Daemon(lab.cleanup, network.middle), [Tap(lab, h) for h in network.ends.values()]
    client, frames = daemon.client, [bytes(udp(INSIDE, (OUTSIDE[0], port))) for port in range(8)]
    client.deploy(tmp_path / "counting.py", "nf", target="xdp", ports=network.ports, nic_entries=4)
    client.residency("nf", "lru")
    tallies, done = client.table("nf", "tallies"), threading.Event()

    def send(tap):
        sent, rng = 0, random.Random(1)
        while sent < 500_000 and not done.wait(0.002):
            for frame in [rng.choice(frames)] * 20:
                tap.send(frame)
            sent += 20
        return sent

    with ThreadPoolExecutor(2) as threads:
        senders = [threads.submit(send, tap) for tap in taps]
        try:
            eventually(lambda: len(list(tallies)) == len(frames))
            for turn in range(60):
                tallies.pin({"key": turn % 8})
                time.sleep(0.01)
                tallies.evict({"key": turn % 8})
            client.update("nf", xdp_mode="generic")
        finally:
            done.set()
    tallies.pin({"key": 0})
    assert counters_at_rest(client, "nf").on_nic > 100
    crash(daemon)
    for _ in range(100):
        taps[0].send(frames[0])
    daemon.start()
    sent = 100 + sum(sender.result() for sender in senders)
    assert sum(int(entry["value.count"]) for entry in tallies) == sent
    assert int(client.table("nf", "total").get({"index": 0})["value.packets"]) == sent


def sessions_to(client, port):
    return [e for e in client.table("edge", "sessions") if e["key.dst_port"] == str(port)]


@pytest.mark.parametrize("mode", ["tc", "native"])
def test_the_nic_routes_as_the_host_does(lab, mode):
    network = topologies.routed(lab, {"inside": "10.0.0", "outside": "198.51.100"}, quiet=True)
    middle, inside, outside = network.middle, *network.ends.values()
    middle.sysctl("ipv6/conf/outside/disable_ipv6", 0)
    middle.add_address("outside", "2001:db8::1/64")
    for address in (OUTSIDE[0], "2001:db8::2"):
        middle.add_neighbour("outside", address, outside.mac("eth0"))
    network.allow_native_xdp()
    client = Daemon(lab.cleanup, middle).client
    change = client.deploy(
        "nat", "edge", NAT, target="xdp", ports=network.ports, routed=True, xdp_mode=mode
    )
    assert (change.deployment.residency.xdp_mode, change.warnings) == (mode, [])
    near, far = Tap(lab, inside), Tap(lab, outside)
    macs = {"src": middle.mac("outside").hex(":"), "dst": outside.mac("eth0").hex(":")}

    def send(packet, **fields):
        packet = packet.copy()
        packet.dst = middle.mac("inside").hex(":")
        for name, value in fields.items():
            setattr(packet.payload, name, value)
        near.send(packet)

    def cross(packet, expected):
        send(packet)
        wanted = bytes(Ether(**macs) / expected)
        while (frame := far.receive()[0])[:6] != wanted[:6] or frame[12:14] != wanted[12:14]:
            pass
        assert frame == wanted

    translated = udp((PUBLIC, 5000), OUTSIDE, bytes(20))[IP]
    translated.ttl = 63
    on_nic(client, "edge", lambda: cross(udp(INSIDE, OUTSIDE, bytes(20)), translated))
    packet = tcp(("2001:db8:1::9", 1), ("2001:db8::2", 2))
    routed = packet[IPv6].copy()
    routed.hlim = 63
    on_nic(client, "edge", lambda: cross(packet, routed))

    before = client.counters("edge").on_nic
    send(udp(INSIDE, OUTSIDE, bytes(20)), ttl=1)
    send(udp(INSIDE, OUTSIDE, bytes(20)), chksum=1)
    send(udp(INSIDE, ("10.0.0.1", 9), bytes(20)))
    middle.set_link("outside", state="down")
    eventually(lambda: history(client, "link"))
    eventually(
        lambda: send(udp(INSIDE, OUTSIDE, bytes(20))) or "no route" in client.counters("edge").drops
    )
    counters = counters_at_rest(client, "edge")
    assert counters.drops["TTL expired"] == counters.drops["not routable"] == 1
    assert counters.on_nic - before <= 1


@pytest.mark.parametrize("mode", ["", *thorough("generic")])
def test_a_bump_keeps_tags_and_follows_an_interface_that_comes_back(lab, mode):
    network = topologies.star(lab, ["inside", "outside"], quiet=True)
    daemon = Daemon(lab.cleanup, network.middle)
    client, (inside, outside) = daemon.client, network.ends.values()
    options = {"target": "xdp", "ports": network.ports, "xdp_mode": mode}
    client.deploy("nat", "edge", NAT, **options)
    if mode:
        with refused("FAILED_PRECONDITION", "inside has another XDP program"):
            Daemon(lab.cleanup, network.middle).client.deploy("nat", "second", NAT, **options)
    with network.middle.netlink() as netlink:
        netlink.link("del", ifname="inside")
    lab.connect(network.middle, "inside", inside, "eth0")
    eventually(lambda: history(client, "link")[-1:] == ["inside is up"])
    near, far = Tap(lab, inside), Tap(lab, outside)

    def cross():
        sent, expected = (
            ether() / Dot1Q(vlan=7) / udp(src, OUTSIDE, bytes(20)).payload
            for src in (INSIDE, (PUBLIC, 5000))
        )
        near.send(sent)
        assert far.receive() == [bytes(expected)]

    on_nic(client, "edge", cross)


@pytest.mark.parametrize("target", ["soft", "xdp"])
def test_overload_is_shed_reported_and_over(lab, target):
    network = topologies.star(lab, ["sender", "receiver"], quiet=True)
    daemon = Daemon(lab.cleanup, network.middle)
    client, options = daemon.client, ("--address", daemon.address)
    entries = overload.FLOWS // 100 if target == "xdp" else None
    client.deploy(
        "firewall", "fw", overload.FIREWALL, target=target, ports=network.ports, nic_entries=entries
    )
    with refused("INVALID_ARGUMENT", r"classes\[0\].priority"):
        client.overload("fw", {"classes": [{"priority": "top"}]})
    lateen_json(
        "overload", "fw", "--set", "slowdown-us=100", "--set", "target_delay=20ms", *options
    )
    slowed.kept_under_surge(network, client, "fw", 5, 0.7)
    eventually(lambda: client.overload("fw").level == "calm")
    episodes, drops = client.overload("fw").episodes, client.counters("fw").drops
    assert sum(episode.shed_new for episode in episodes) == drops["overload: new flow"] > 10_000
    assert episodes[-1].end and len(history(client, "overload_ended")) == len(episodes)
    assert b"peak delay" in lateen("overload", "fw", *options).stdout


def test_xdp_keeps_vlan_stripping_off_and_works_beside_the_last_releases_slots(lab, monkeypatch):
    # What this process attaches stands for that release's programs.
    monkeypatch.setattr("dataplane.bpf.programs._XDP_HAS_FRAGS", 0)
    scenario = scenarios.nat(lab)
    network, daemon = scenario.network, Daemon(lab.cleanup, scenario.network.middle)
    (pins := Pins(daemon.state)).prepare()
    slots = Jumps.create("stations", len(tail_calls.ALL))
    slots.pin(pins.of_interface("client1") / "stations")
    with network.middle.entered():
        Attachment(pins, "client1").attach("generic")
        options = {"target": "xdp", "ports": network.ports, "xdp_mode": "generic"}
        nic = daemon.client.deploy("nat", "edge", NAT, **options).deployment.residency
        assert nic.xdp_mode_reason == "it was asked for"
        assert ethtool.set_features("server1", ["rx-vlan-hw-parse"], to=True)
        eventually(lambda: "rx-vlan-hw-parse" not in ethtool.features_on("server1"))
        nic = daemon.client.update("edge", xdp_mode="").deployment.residency
        assert (nic.xdp_mode, "client1 is a veth" in nic.xdp_mode_reason) == ("tc", True)
        assert "rx-vlan-hw-parse" in ethtool.features_on("server1")


def test_native_xdp_forwards_a_jumbo_frame_in_several_buffers(lab):
    network = topologies.star(lab, ["inside", "outside"], quiet=True)
    for name, end in network.ends.items():
        network.middle.set_link(name, mtu=9000), end.set_link("eth0", mtu=9000)
    network.allow_native_xdp()
    client = Daemon(lab.cleanup, network.middle).client
    client.deploy("nat", "edge", NAT, target="xdp", ports=network.ports, xdp_mode="native")
    near, far = (Tap(lab, end) for end in network.ends.values())
    sent, expected = (udp(src, OUTSIDE, bytes(range(250)) * 35) for src in (INSIDE, (PUBLIC, 5000)))

    def cross():
        near.send(sent)
        assert far.receive() == [bytes(expected)]

    on_nic(client, "edge", cross)
