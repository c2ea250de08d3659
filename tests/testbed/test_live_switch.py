"""`switch` beside the Linux bridge, and between the kernel's hosts."""

import random
import socket
from contextlib import suppress

import pytest
from scapy.layers.l2 import Dot1Q, Ether

from dataplane.testing import Harness
from testbed.lab import programs, topologies
from testbed.lab.daemon import Daemon
from testbed.lab.replaying import counters_at_rest
from tests.support.daemons import eventually, new_lab, refused
from tests.support.dpdk import need_dpdk, pcap_ports
from tests.support.live import Tap, connected, transferring
from tests.support.outside import need_bpf, need_program
from tests.support.thorough import thorough

HOSTS = ["a", "b", "c"]
MACS = [f"02:00:00:00:00:{n:02x}" for n in range(1, 9)]
SPECIAL = ["ff:ff:ff:ff:ff:ff", "01:00:5e:00:00:01", "01:80:c2:00:00:00", "01:80:c2:00:00:0e"]


@pytest.fixture
def lab():
    with new_lab() as lab:
        yield lab


def frame(src, dst, number=0, vlan=None):
    head = Ether(src=src, dst=dst, type=0x88B5)
    head = head if vlan is None else Ether(src=src, dst=dst) / Dot1Q(vlan=vlan, type=0x88B5)
    return bytes(head / number.to_bytes(50))


def test_its_frames_are_the_linux_bridges(lab):
    network, rng = topologies.star(lab, HOSTS, quiet=True), random.Random(1)
    with network.middle.netlink() as netlink:
        netlink.link("add", ifname="bridge", kind="bridge", br_mcast_snooping=0)
    network.middle.set_link("bridge", state="up")
    for name in HOSTS:
        network.middle.set_link(name, master=network.middle.link("bridge")["index"])
    eventually(lambda: network.middle.link("bridge").get_attr("IFLA_OPERSTATE") == "UP")
    taps = {port: Tap(lab, host) for port, host in enumerate(network.ends.values(), 1)}
    nf, expected = Harness.on_ports(HOSTS, "switch"), {port: [] for port in taps}
    for number in range(300):
        src = rng.choice([*MACS * 3, "00:00:00:00:00:00", SPECIAL[1]])
        sent = frame(src, rng.choice(MACS + SPECIAL), number, rng.choice([None, None, 7]))
        port = rng.choice([*[1 + int(src[-2:], 16) % 3] * 9, *taps])
        # A veth delivers within the call, so the bridge sees the frames in this order.
        taps[port].send(sent)
        for left_by, frames in nf.send(sent, port=port).by_port.items():
            expected[left_by] += frames
    for port, tap in taps.items():
        tap.socket.settimeout(0.5)
        received = []
        with suppress(TimeoutError):
            while True:
                received += tap.receive()
        assert received == expected[port]
    assert set(nf.drops) == {"same port", "invalid source", "link-local"}


def assert_balanced(client):
    counters, ports = counters_at_rest(client, "nf"), client.deployment("nf").ports
    assert counters.packets == counters.forwarded + counters.dropped
    copies = counters.copies - sum(counters.dropped_copies.values())
    assert sum(port.sent for port in ports) == counters.forwarded + copies
    return counters


@pytest.mark.parametrize("target", ["xdp", *thorough("soft")])
def test_three_hosts_reach_each_other(lab, target):
    need_program("ping"), need_bpf()
    network = topologies.star(lab, HOSTS, quiet=True)
    for number, host in enumerate(network.ends.values(), 1):
        host.add_address("eth0", f"10.0.0.{number}/24")
    client, (a, b, c) = Daemon(lab.cleanup, network.middle).client, network.ends.values()
    client.deploy("switch", "nf", ports=network.ports, target=target, workers=2)
    for host, address in ((a, "10.0.0.2"), (b, "10.0.0.3"), (c, "10.0.0.1")):
        assert programs.ping(host, address, 1)["answered"] == 1
    before = client.deployment("nf").ports[1].sent
    with transferring(*connected(lab, a, c, "10.0.0.3")):
        eventually(lambda: target == "soft" or client.counters("nf").on_nic > 100)
        client.update("nf", {"ageing": 100})
    assert client.deployment("nf").ports[1].sent - before < 10
    network.middle.set_link("b", state="down")
    eventually(lambda: client.deployment("nf").ports[1].link == "down")
    Tap(lab, a).send(frame(MACS[0], SPECIAL[0]))
    counters = assert_balanced(client)
    assert counters.dropped_copies.keys() == {"link down"} and counters.drops == {}


@pytest.mark.thorough
def test_it_takes_64_ports(lab):
    middle, far = lab.host("the middle"), lab.host("far")
    for host in (middle, far):
        host.sysctl("ipv6/conf/default/disable_ipv6", 1)
    names = [f"eth{number}" for number in range(64)]
    for name in names:
        lab.connect(middle, name, far, name)
    client, ports = Daemon(lab.cleanup, middle).client, {name: name for name in names}
    with refused("INVALID_ARGUMENT", "up to 64 ports, not 65"):
        client.deploy("switch", "nf", ports=ports | {"more": "lo"})
    with refused("INVALID_ARGUMENT", "two ports, not 64"):
        client.deploy("passthrough", "nf", ports=ports)
    client.deploy("switch", "nf", {"mirror": 64}, ports=ports)
    tap, frames = Tap(lab, far), [frame(MACS[0], SPECIAL[0], number) for number in range(200)]
    with far.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
        for each in frames:
            sender.sendto(each, ("eth9", 0))
    assert tap.receive(200) == frames
    assert assert_balanced(client).copies == 200 * 62
    assert [port.sent for port in client.deployment("nf").ports] == [200] * 9 + [0] + [200] * 54


def test_copies_leave_by_dpdk_ports(lab, tmp_path, every_core):
    need_dpdk()
    frames = [frame(MACS[0], SPECIAL[0], number) for number in range(500)]
    ports, sent_by = pcap_ports(tmp_path, [frames], [[]])
    more, more_sent_by = pcap_ports(tmp_path, [[]], [[]], 1)
    client = Daemon(lab.cleanup, lab.host("the middle")).client
    client.deploy("switch", "nf", ports=ports | {"third": more["inside"]})
    eventually(lambda: client.counters("nf").forwarded == 500)
    assert assert_balanced(client).copies == 500 and sent_by(1) == more_sent_by(0) == [frames]
