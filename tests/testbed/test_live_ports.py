"""What real interfaces do, with the kernel at both ends."""

import asyncio
import fcntl
import os
import signal
import socket
import struct
import time
from contextlib import suppress
from pathlib import Path

import finsy as fy
import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, defragment
from scapy.layers.inet6 import ICMPv6PacketTooBig
from scapy.layers.l2 import GRE, Dot1AD, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN
from scapy.utils import checksum

from testbed.lab import programs, topologies
from testbed.lab.daemon import Daemon
from testbed.lab.replaying import counters_at_rest
from tests.support.daemons import GATEWAY, NAT, PUBLIC, eventually, history, new_lab, refused
from tests.support.kernel_router import TUNSETIFF
from tests.support.live import Tap, connected, offload_note, socket_in, transferring
from tests.support.outside import need, need_program
from tests.support.packets import ether, fragments, ip, sctp, tcp, udp

INSIDE, OUTSIDE, TRANSLATED = ("10.0.0.2", 5000), ("198.51.100.2", 80), (PUBLIC, 5000)
PAYLOAD = bytes(range(251)) * 20
TCP_V4, TCP_V6, UDP_SEGMENTS = 1, 4, 5
# IFF_TAP, IFF_NO_PI and IFF_VNET_HDR.
TAP_WITH_NOTES = 0x0002 | 0x1000 | 0x4000


@pytest.fixture
def lab():
    with new_lab() as lab:
        yield lab


def deploy(lab, network, nf="nat", settings=NAT, **options):
    daemon = Daemon(lab.cleanup, network.middle)
    daemon.client.deploy(nf, "nf", settings, ports=network.ports, **options)
    return daemon


@pytest.fixture(scope="module")
def bump():
    with new_lab() as lab:
        network = topologies.star(lab, ["inside", "outside"], quiet=True)
        # As before a wire, the kernel finishes what is left to offload.
        network.middle.run(["ethtool", "-K", "outside", "tx", "off"])
        client = deploy(lab, network).client
        yield network, client, *(Tap(lab, host) for host in network.ends.values())
        counters = counters_at_rest(client, "nf")
        assert counters.packets == counters.forwarded + counters.dropped


def tagged(packet, *tags):
    frame = ether()
    for tag in tags:
        frame /= tag
    return frame / packet.payload


@pytest.mark.parametrize(
    "tags", [(), (Dot1Q(vlan=7, prio=5),), (Dot1Q(vlan=0),), (Dot1AD(vlan=9), Dot1Q(vlan=7))]
)
def test_tags_that_the_kernel_strips_are_put_back(bump, tags):
    _, _, inside, outside = bump
    inside.send(tagged(udp(INSIDE, OUTSIDE), *tags))
    assert outside.receive() == [bytes(tagged(udp(TRANSLATED, OUTSIDE), *tags))]
    outside.send(tagged(udp(OUTSIDE, TRANSLATED), *tags))
    assert inside.receive() == [bytes(tagged(udp(OUTSIDE, INSIDE), *tags))]


@pytest.mark.parametrize("tags", [(), (Dot1Q(vlan=7),)])
def test_checksums_that_were_left_to_the_nic_are_finished(bump, tags):
    _, _, inside, outside = bump
    start = 34 + 4 * len(tags)
    pseudo = socket.inet_aton(INSIDE[0]) + socket.inet_aton(OUTSIDE[0]) + bytes([0, 17, 0, 13])
    partial = udp(INSIDE, OUTSIDE, b"12345", chksum=checksum(pseudo) ^ 0xFFFF)
    inside.send(tagged(partial, *tags), checksum=(start, 6))
    assert outside.receive() == [bytes(tagged(udp(TRANSLATED, OUTSIDE, b"12345"), *tags))]
    unfinished = sctp(OUTSIDE, ("192.0.2.1", 9))
    unfinished[2].chksum = 0
    inside.send(tagged(unfinished, *tags), checksum=(start, 8))
    assert outside.receive() == [bytes(tagged(sctp(OUTSIDE, ("192.0.2.1", 9)), *tags))]


def pieces(size):
    return [(n, at, PAYLOAD[at : at + size]) for n, at in enumerate(range(0, len(PAYLOAD), size))]


@pytest.mark.parametrize("version", [4, 6])
def test_large_tcp_packets_are_segmented(bump, version):
    _, _, inside, outside = bump
    src, dst, seen_as = (
        (INSIDE[0], OUTSIDE[0], PUBLIC) if version == 4 else ("fd::1", "fd::2", "fd::1")
    )

    def segment(host, number, offset, flags, data):
        header = ip(host, dst, **({"id": 1 + number} if version == 4 else {}))
        sequence = (0xFFFFFF00 + offset) % (1 << 32)
        return ether() / Dot1Q(vlan=3) / header / TCP(sport=5000, seq=sequence, flags=flags) / data

    whole, kind = segment(src, 0, 0, "APF", PAYLOAD), TCP_V4 if version == 4 else TCP_V6
    inside.send(whole, checksum=(38 if version == 4 else 58, 16), segments=(kind, 1400))
    expected = [
        segment(seen_as, n, at, "APF" if n == 3 else "A", data) for n, at, data in pieces(1400)
    ]
    assert outside.receive(4) == list(map(bytes, expected))


def test_large_udp_packets_are_segmented(bump):
    _, _, inside, outside = bump
    inside.send(udp(INSIDE, OUTSIDE, PAYLOAD), checksum=(34, 6), segments=(UDP_SEGMENTS, 1001))
    expected = [udp(TRANSLATED, OUTSIDE, data) for _, _, data in pieces(1001)]
    for number, packet in enumerate(expected):
        packet[IP].id += number
    assert outside.receive(6) == list(map(bytes, expected))


def test_large_packets_in_a_tunnel_are_segmented(lab):
    """From a TAP device, as a virtual machine has: veth would refuse them from a packet socket."""
    need(Path("/dev/net/tun").exists(), "/dev/net/tun")
    network = topologies.star(lab, ["outside"], quiet=True)
    with network.middle.entered():
        guest = os.open("/dev/net/tun", os.O_RDWR)
        lab.cleanup.callback(os.close, guest)
        fcntl.ioctl(guest, TUNSETIFF, struct.pack("16sH22x", b"guest", TAP_WITH_NOTES))
    network.middle.set_link("guest", state="up")
    client, outside = Daemon(lab.cleanup, network.middle).client, Tap(lab, network.ends["outside"])
    client.deploy("nat", "nf", NAT, ports={"inside": "guest", "outside": "outside"})

    def segment(tunnel, number, offset, data):
        outer = ether() / ip("192.0.2.1", "192.0.2.2", id=number) / tunnel
        return outer / ip("10.1.0.1", "10.1.0.2", id=number) / TCP(seq=offset, flags="A") / data

    for tunnel in (GRE(chksum_present=1), UDP(sport=9, dport=4789) / VXLAN() / ether()):
        note = offload_note(checksum=(54 + len(tunnel), 16), segments=(TCP_V4, 1300))
        os.write(guest, note + bytes(segment(tunnel, 0, 0, PAYLOAD)))
        assert outside.receive(4) == [bytes(segment(tunnel, *piece)) for piece in pieces(1300)]


def test_what_exceeds_the_mtu_is_fragmented_or_answered(bump):
    network, client, inside, outside = bump
    for mtu in (1300, 1500):
        # The change of the link's state comes after that of its MTU.
        events = client.events()
        network.middle.set_link("outside", mtu=mtu, state="down")
        assert next(events).message == "outside is down"
        network.middle.set_link("outside", state="up")
        assert next(events).message == "outside is up"
        if mtu == 1500:
            break
        large = udp(INSIDE, OUTSIDE, PAYLOAD[:1400])
        inside.send(large)
        (whole,) = defragment(list(map(Ether, outside.receive(2))))
        assert bytes(whole) == bytes(udp(TRANSLATED, OUTSIDE, PAYLOAD[:1400]))
        large[IP].flags = "DF"
        inside.send(large)
        error = Ether(*inside.receive())
        assert (error[IP].dst, error[ICMP].code, error[ICMP].nexthopmtu) == (INSIDE[0], 4, 1300)
        assert bytes(error[ICMP].payload)[:28] == bytes(large)[14:42]
        inside.send(udp(("fd::1", 1), ("fd::2", 2), PAYLOAD[:1400]))
        assert Ether(*inside.receive())[ICMPv6PacketTooBig].mtu == 1300
    assert client.counters("nf").drops == {"too big for the link": 2}


def test_it_sleeps_while_idle_and_outlasts_a_link_that_disappears(lab):
    network = topologies.star(lab, ["inside", "outside"], quiet=True)
    client, inside = deploy(lab, network).client, Tap(lab, network.ends["inside"])
    events, pid = client.events(), client.deployment("nf").pid
    with refused("FAILED_PRECONDITION", "inside is a port of `nf`"):
        client.deploy("nat", "second", NAT, ports=network.ports)
    index = network.middle.link("outside")["index"]
    with network.middle.netlink() as netlink:
        netlink.link("del", index=index)
    next(event for event in events if event.message == "outside is missing")
    inside.send(udp(INSIDE, OUTSIDE))
    eventually(lambda: client.counters("nf").drops == {"link down": 1})

    def ticks():
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))

    # Processor time, which other work on the machine does not add to.
    before = ticks()
    time.sleep(2)
    assert ticks() - before < 0.02 * 2 * os.sysconf("SC_CLK_TCK")
    lab.connect(network.middle, "outside", network.ends["outside"], "eth0")
    next(event for event in events if event.message == "outside is up")
    outside = Tap(lab, network.ends["outside"])
    outside.send(udp(OUTSIDE, TRANSLATED))
    assert inside.receive() == [bytes(udp(OUTSIDE, INSIDE))]


def test_workers_get_new_queues_when_their_interface_is_made_anew(lab):
    network = topologies.star(lab, ["inside", "outside"], quiet=True)
    client, inside = deploy(lab, network, workers=2).client, Tap(lab, network.ends["inside"])
    client.inject("nf", [udp(INSIDE, OUTSIDE)])
    with network.middle.netlink() as netlink:
        netlink.link("del", ifname="outside")
    lab.connect(network.middle, "outside", network.ends["outside"], "eth0")
    eventually(lambda: history(client, "restarted"))
    Tap(lab, network.ends["outside"]).send(udp(OUTSIDE, TRANSLATED))
    assert inside.receive() == [bytes(udp(OUTSIDE, INSIDE))]


def test_a_full_ring_is_counted(lab):
    network = topologies.star(lab, ["inside", "outside"], quiet=True)
    client, inside = deploy(lab, network).client, Tap(lab, network.ends["inside"])
    frame, pid = bytes(udp(INSIDE, OUTSIDE)), client.deployment("nf").pid
    os.kill(pid, signal.SIGSTOP)
    for _ in range(40_000):
        inside.send(frame)
    os.kill(pid, signal.SIGCONT)
    counters = counters_at_rest(client, "nf")
    assert counters.packets == 40_000
    assert counters.drops == {"receive queue full": 40_000 - counters.forwarded}

    # A burst that is over is no overload, even if the host works it off more slowly than it came.
    client.overload("nf", {"slowdown_us": 100})
    os.kill(pid, signal.SIGSTOP)
    for _ in range(3000):
        inside.send(frame)
    os.kill(pid, signal.SIGCONT)
    assert counters_at_rest(client, "nf").forwarded == counters.forwarded + 3000


def test_routed_ports_follow_the_kernels_routes_and_neighbours(lab):
    need_program("ping")
    network = topologies.routed(lab, {"client": "10.0.0", "server": "198.51.100"})
    middle, (client, server) = network.middle, network.ends.values()
    for number, (name, host) in enumerate(network.ends.items()):
        middle.add_address(name, f"fd00:{number}::1/64")
        host.add_address("eth0", f"fd00:{number}::2/64")
        host.add_route("::/0", "eth0", via=f"fd00:{number}::1")
    middle.set_link("server", mtu=1400)
    control = deploy(lab, network, routed=True).client

    # TCP finds the smaller MTU from the errors that it gets.
    for address, seen_as in ((OUTSIDE[0], PUBLIC), ("fd00:1::2", "fd00::2")):
        near, far = connected(lab, client, server, address)
        assert far.getpeername()[0] == seen_as
        with transferring(near, far), transferring(far, near):
            pass
    assert programs.ping(client, "10.0.0.1", 1)["answered"] == 1
    assert "ttl=63" in client.run(["ping", "-n", "-c1", OUTSIDE[0]])
    expired = client.run(["sh", "-c", f"LC_ALL=C ping -n -c1 -t1 {OUTSIDE[0]} || true"])
    assert "From 10.0.0.1 icmp_seq=1 Time to live exceeded" in expired

    server.add_address("eth0", "192.0.2.7/32")
    near, far = (
        socket_in(lab, host, socket.AF_INET, socket.SOCK_DGRAM) for host in (client, server)
    )
    far.bind(("192.0.2.7", 7))
    far.settimeout(0.05)

    def arrives():
        near.sendto(b"?", ("192.0.2.7", 7))
        with suppress(TimeoutError):
            return far.recv(1)

    assert not arrives()
    assert control.counters("nf").drops["no route"] == 1
    middle.add_route("192.0.2.0/24", "server", via=OUTSIDE[0])
    eventually(arrives)
    # The server's NIC is swapped without a word. Only a check on the neighbour can find that out.
    for setting, value in (("delay_first_probe_time", 0), ("retrans_time_ms", 50)):
        middle.sysctl(f"ipv4/neigh/server/{setting}", value)
    former, index = server.mac("eth0").hex(":"), middle.link("server")["index"]
    server.set_link("eth0", address="02:00:00:00:00:99")
    with middle.netlink() as netlink:
        netlink.neigh("replace", dst=OUTSIDE[0], lladdr=former, ifindex=index, state=0x04)
    eventually(arrives, 20)


def test_a_controller_exchanges_packets_with_the_ports(lab):
    network = topologies.star(lab, ["inside", "outside"], quiet=True)
    daemon = deploy(lab, network, GATEWAY, {})
    inside, outside = (Tap(lab, host) for host in network.ends.values())
    frame = bytes(tcp(OUTSIDE, INSIDE))

    async def relay():
        async with asyncio.timeout(60), fy.Switch("gateway", daemon.address) as switch:
            asked = asyncio.ensure_future(anext(switch.read_packets()))
            await asyncio.sleep(0)
            outside.send(frame)
            packet = await asked
            await switch.write([fy.P4PacketOut(packet.payload, egress_port=1)])
            return packet["ingress_port"], await asyncio.to_thread(inside.receive)

    assert asyncio.run(relay()) == (2, [frame])


def test_fragments_wait_for_their_first_and_those_without_one_are_dropped_once(bump):
    _, client, inside, outside = bump
    inside.send(udp(INSIDE, OUTSIDE))
    outside.receive()
    before = counters_at_rest(client, "nf")
    pieces, expected = (fragments(udp(OUTSIDE, end, bytes(200))) for end in (TRANSLATED, INSIDE))
    for piece in (*pieces, *expected):
        piece[IP].id = 77
    for piece in pieces[::-1]:
        outside.send(piece)
    assert set(inside.receive(3)) == set(map(bytes, expected))
    for number in range(300):
        pieces[1][IP].id = 1000 + number
        outside.send(pieces[1])
    reason = "fragment without its first"
    eventually(lambda: client.counters("nf").drops.get(reason) == 300)
    assert counters_at_rest(client, "nf").packets == before.packets + 303
