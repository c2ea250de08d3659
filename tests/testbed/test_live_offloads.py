"""Bulk TCP between veth pairs whose offloads are on, as they are for every pod."""

import socket

import pytest
from scapy.layers.inet import TCP

from testbed.bench import tcp
from testbed.bench.veths import NatBetweenVeths
from testbed.lab import topologies
from testbed.lab.daemon import Daemon
from testbed.lab.replaying import counters_at_rest
from tests.support.daemons import PUBLIC, eventually, new_lab
from tests.support.live import Tap, connected, offload_note, socket_in, transferring
from tests.support.outside import need_bpf, need_program
from tests.support.packets import ether, ip
from tests.support.thorough import thorough

PAYLOAD, TCP_V4 = bytes(range(250)) * 40, 1
CHOOSY = """
from lateen import *

class Choosy(NetworkFunction):
    class Config(Settings):
        reads_payload: bool = False

    def __init__(self, config):
        self.config, self.seen = config, Counter()

    def process(self, packet):
        self.seen.count(packet)
        if packet.tcp.seq == 3000:
            return drop("the fourth")
        if packet.tcp.seq == 7000:
            packet.ipv4.ttl = 9
        if self.config.reads_payload and packet.read(900, u8) != (900 - 54) % 250:
            return drop("garbled")
        packet.ipv4.src = ip("192.0.2.1")
        return forward()
"""


@pytest.fixture
def lab():
    with new_lab() as lab:
        yield lab


def segment(source, first, last, **fields):
    header = ip(source, "198.51.100.2", id=1 + first, **fields)
    flags = "AP" if last == 10 else "A"
    return (
        ether() / header / TCP(seq=1000 * first, flags=flags) / PAYLOAD[1000 * first : 1000 * last]
    )


def test_an_nf_sees_each_segment_and_those_that_leave_alike_stay_whole(lab, tmp_path):
    need_program("ethtool")
    (tmp_path / "choosy.py").write_text(CHOOSY)
    network = topologies.star(lab, ["inside", "outside"], quiet=True)
    client, (near, far) = Daemon(lab.cleanup, network.middle).client, network.ends.values()
    client.deploy(tmp_path / "choosy.py", "nf", ports=network.ports)
    near, far = Tap(lab, near), Tap(lab, far)

    def send():
        near.send(segment("10.0.0.2", 0, 10), checksum=(34, 16), segments=(TCP_V4, 1000))

    send()
    whole = offload_note(checksum=(34, 16), segments=(TCP_V4, 1000))
    for first, last in (0, 3), (4, 7), (7, 8), (8, 10):
        data = far.socket.recv(1 << 16)
        assert data[10 + 54 :] == PAYLOAD[1000 * first : 1000 * last]
        assert (data[:2] + data[4:10] == whole[:2] + whole[4:]) == (last > first + 1)
    counters, ports = counters_at_rest(client, "nf"), client.deployment("nf").ports
    assert (counters.packets, counters.forwarded, counters.drops) == (10, 9, {"the fourth": 1})
    assert (ports[0].received_bytes, ports[1].sent_bytes) == (10 * 1054, 9 * 1054)
    assert client.table("nf", "seen").get({"index": 0})["value.bytes"] == str(10 * 1054)

    expected = [bytes(segment("192.0.2.1", n, n + 1, ttl=9 if n == 7 else 64)) for n in range(10)]
    del expected[3]
    client.update("nf", {"reads_payload": True})
    send()
    assert far.receive(9) == expected
    # The kernel cuts what crosses whole into the very same frames.
    client.update("nf", {"reads_payload": False})
    network.middle.run(["ethtool", "-K", "outside", "tx", "off"])
    send()
    assert far.receive(9) == expected


@pytest.mark.parametrize("is_finished", [False, *thorough(True)])
def test_tc_completes_bulk_tcp_and_udp_whose_checksums_are_left_to_offload(lab, is_finished):
    """A veth's receiver trusts a checksum that is left, so in one case the kernel finishes them."""
    need_bpf()
    nat = NatBetweenVeths(lab, "xdp")
    for port in ("client", "server") * is_finished:
        nat.middle.run(["ethtool", "-K", port, "tx", "off"])
    for end in (nat.sender, nat.server):
        end.run(["ethtool", "-K", "eth0", "rx", "off"])
    near, far = connected(lab, nat.sender, nat.server, tcp.SERVER)
    assert far.getpeername()[0] == PUBLIC
    with transferring(near, far), transferring(far, near):
        eventually(lambda: (c := nat.client.counters("nat")).on_nic > 0.95 * c.packets > 10_000)
    counters, ports = counters_at_rest(nat.client, "nat"), nat.client.deployment("nat").ports
    assert counters.packets == counters.forwarded + counters.dropped
    assert 1000 < sum(port.sent_bytes for port in ports) / counters.forwarded <= 1514

    near, far = (
        socket_in(lab, h, socket.AF_INET, socket.SOCK_DGRAM) for h in (nat.sender, nat.server)
    )
    far.bind(("", 7))

    def is_echoed_by_tc():
        before = nat.client.counters("nat").on_nic
        near.sendto(b"odd", (tcp.SERVER, 7))
        far.sendto(*far.recvfrom(9))
        return near.recv(9) == b"odd" and nat.client.counters("nat").on_nic == before + 2

    eventually(is_echoed_by_tc)


def test_a_tunnel_with_offloads_crosses_tc_intact(lab):
    need_bpf()
    nat = NatBetweenVeths(lab, "xdp")
    nat.middle.run(["ethtool", "-K", "server", "tx", "off"])
    nat.server.run(["ethtool", "-K", "eth0", "rx", "off"])
    # Answers come to VXLAN's port, and newer kernels may send from the one above it.
    with nat.sender.entered(), socket.socket(type=socket.SOCK_DGRAM) as opener:
        opener.bind(("", 4789))
        opener.sendto(b"", (tcp.SERVER, 4789))
    for number, (host, remote) in enumerate(((nat.sender, tcp.SERVER), (nat.server, PUBLIC)), 1):
        own = {"vxlan_id": 1, "vxlan_group": remote, "vxlan_port": 4789, "vxlan_udp_csum": 1}
        own |= {"vxlan_port_range": {"low": 4789, "high": 4790}}
        with host.netlink() as netlink:
            netlink.link("add", ifname="tunnel", kind="vxlan", mtu=1400, **own)
        host.add_address("tunnel", f"192.168.7.{number}/24")
        host.set_link("tunnel", state="up")
    near, far = connected(lab, nat.sender, nat.server, "192.168.7.2")
    with transferring(near, far):
        pass
    udp = [line.split() for line in nat.server.run(["cat", "/proc/net/snmp"]).splitlines()]
    names, counts = (row for row in udp if row[0] == "Udp:")
    assert counts[names.index("InCsumErrors")] == "0"


@pytest.mark.parametrize("target", ["soft", "xdp"])
def test_short_connections_lose_nothing_to_streams_that_overload_the_host(lab, target):
    need_bpf()
    need_program("iperf3")
    nat = NatBetweenVeths(lab, target)
    if target == "xdp":
        nat.client.update("nat", nic_entries=0)
    nat.client.overload("nat", {"slowdown_us": 10})
    assert len(tcp.connection_times(nat, 3)) > 10
    drops = nat.client.counters("nat").drops
    assert drops.keys() == {"overload: established flow"}
    rows = [line.split() for line in nat.sender.run(["cat", "/proc/net/netstat"]).splitlines()]
    assert rows[1][rows[0].index("TCPSynRetrans")] == "0"
