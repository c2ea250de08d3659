"""Parsing, checksums and resizing, judged by packets that scapy builds afresh."""

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_LSRR, IPOption_NOP
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    ICMPv6PacketTooBig,
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
)
from scapy.layers.l2 import Dot1AD, Dot1Q
from scapy.layers.sctp import SCTP, SCTPChunkData

from dataplane import (
    Header,
    LateenError,
    NetworkFunction,
    Packet,
    address,
    bits,
    drop,
    forward,
    u8,
    u16,
    u24,
    u32,
    u64,
)
from tests.support.harnesses import rested
from tests.support.packets import ether, ip

V4, V6 = ("10.0.0.1", "10.0.0.2"), ("2001:db8::1", "2001:db8::2")
NEW_V4, NEW_V6 = ("172.16.255.255", "192.0.2.77"), ("fd00::ffff:1", "2001:db8:ffff::9")


class Rewrite(NetworkFunction):
    def process(self, packet):
        datagram_of_error = packet.is_icmp_error
        self.rewrite(packet)
        if datagram_of_error:
            self.rewrite(packet.inner)
        return forward()

    def rewrite(self, datagram):
        is_v4 = datagram.ipv4.valid
        datagram.ip.src = address(NEW_V4[0]) if is_v4 else address(NEW_V6[0])
        datagram.ip.dst = address(NEW_V4[1]) if is_v4 else address(NEW_V6[1])
        datagram.ip.ttl -= 1
        datagram.ipv4.dscp = datagram.ipv6.dscp = 46
        datagram.src_port += 1
        datagram.tcp.seq -= 5
        datagram.sctp.verification_tag = 0xDEADBEEF


def before(ends, **fields):
    return ip(*ends, **fields)


def after(ends, **fields):
    if ends is V4:
        return ip(*NEW_V4, ttl=63, tos=46 << 2, **fields)
    return ip(*NEW_V6, hlim=63, tc=46 << 2, **fields)


TRANSPORTS = [
    (TCP(sport=65535, seq=2) / b"odd", TCP(sport=0, seq=2**32 - 3) / b"odd"),
    (UDP(sport=7, dport=9) / b"payload", UDP(sport=8, dport=9) / b"payload"),
    (
        SCTP(sport=7, dport=9) / SCTPChunkData(data=b"x" * 333),
        SCTP(sport=8, dport=9, tag=0xDEADBEEF) / SCTPChunkData(data=b"x" * 333),
    ),
]


@pytest.fixture
def rewrite(target):
    harness = rested(Rewrite, target)
    return lambda packet: harness.send(packet).data


@pytest.mark.parametrize("ends", [V4, V6])
def test_checksums_follow_field_writes(rewrite, ends):
    query = ICMP if ends is V4 else ICMPv6EchoRequest
    for old, new in [*TRANSPORTS, (query(id=7), query(id=8))]:
        for link in (ether(), ether() / Dot1AD() / Dot1Q()):
            assert rewrite(link / before(ends) / old) == bytes(link / after(ends) / new)


def test_options_and_extension_headers_are_stepped_over(rewrite):
    old, new = TRANSPORTS[1]
    options = {"options": [IPOption_NOP()] * 8}
    assert rewrite(before(V4, **options) / old) == bytes(after(V4, **options) / new)
    chain = IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt() / IPv6ExtHdrFragment()
    assert rewrite(before(V6) / chain / old) == bytes(after(V6) / chain / new)


def test_a_source_routes_end_is_what_the_transport_checksum_covers(rewrite):
    old, new = TRANSPORTS[1]
    routing = IPv6ExtHdrRouting(addresses=["2001:db8::99"])
    assert rewrite(before(V6) / routing / old) == bytes(after(V6) / routing / new)
    route = {"options": [IPOption_LSRR(routers=["192.0.2.99"])]}
    assert rewrite(before(V4, **route) / old) == bytes(after(V4, **route) / new)


def test_a_later_fragment_has_no_transport_header(rewrite):
    fragment = IPv6ExtHdrFragment(offset=1, nh=17) / bytes(range(16))
    assert rewrite(before(V6) / fragment) == bytes(after(V6) / fragment)


@pytest.mark.parametrize(("ends", "error"), [(V4, ICMP(type=11)), (V6, ICMPv6PacketTooBig())])
def test_an_errors_checksum_follows_its_quote(rewrite, ends, error):
    for old, new in TRANSPORTS:
        expected = after(ends) / error / bytes(after(ends) / new)
        assert rewrite(before(ends) / error / bytes(before(ends) / old)) == bytes(expected)


def test_fragmented_sctp_is_dropped_rather_than_corrupted(target):
    result = rested(Rewrite, target).send(before(V4, flags="MF") / TRANSPORTS[2][0])
    assert result.reason == "cannot rewrite fragmented SCTP"


class Shim(Header):
    kind: bits(3)
    label: bits(21)
    words: u8

    @property
    def end(self):
        return self.start + 4 + 2 * self.words


class Tunnel(Packet):
    shim: Shim
    label: u24

    def parse(self):
        if self.udp.dst_port == 6080 and self.shim.extract(self.udp.end):
            self.label = self.shim.label
            self.inner.extract(self.shim.end)


TAG, UNTAG, WRAP4, WRAP6, WRAP4_UDP, WRAP6_UDP, UNWRAP, PUSH, POP, EDIT, GROW, WILD = range(12)


class Resize(NetworkFunction):
    """The source MAC address chooses what it does."""

    def process(self, packet: Tunnel):
        operation = u8(packet.ethernet.src)
        if operation == TAG:
            packet.push_vlan(42, priority=5)
            packet.ip.ttl = packet.vlan.id
        elif operation == UNTAG:
            packet.pop_vlan()
            packet.ip.ttl = packet.vlan.id
        elif operation in (WRAP4, WRAP4_UDP):
            packet.src_port = 1
            udp = (5, 6080) if operation == WRAP4_UDP else None
            packet.encapsulate_ipv4(address(NEW_V4[0]), address(NEW_V4[1]), udp)
        elif operation in (WRAP6, WRAP6_UDP):
            self.wrap6(packet, operation == WRAP6_UDP)
        elif operation == UNWRAP:
            packet.decapsulate()
            packet.src_port = packet.label
        elif operation == PUSH:
            packet.shim.push(packet.udp.end if packet.udp.valid else packet.tcp.end)
            packet.shim.label = 0x12345
        elif operation == POP:
            packet.shim.pop()
        elif operation == EDIT:
            packet.shim.kind = 5
            packet.inner.src_port = 1
            packet.write(packet.shim.start + 5, u8, 0xAB)
        elif operation == GROW:
            for _ in range(65):
                packet.push_vlan(1)
        elif operation == WILD:
            for offset in (-1, -(1 << 40), packet.length - 3, packet.length, 1 << 40):
                packet.write(offset, u32, -1)
                if packet.read(offset, u64) or packet.shim.extract(offset):
                    return drop("saw outside")
        return forward()

    def wrap6(self, packet, with_udp):
        udp = (5, 6080) if with_udp else None
        packet.encapsulate_ipv6(address(NEW_V6[0]), address(NEW_V6[1]), udp)
        if with_udp:
            packet.shim.push(packet.udp.end)
            packet.shim.label = 0x12345
        packet.inner.src_port = 1


@pytest.fixture
def resize(target):
    harness = rested(Resize, target)

    def apply(operation, *layers):
        def frame(*parts):
            built = ether()
            built.src = f"02:00:00:00:00:{operation:02x}"
            for part in parts:
                built /= part
            return built

        result = harness.send(frame(*layers))
        return result.reason or result.data, lambda *parts: bytes(frame(*parts))

    return apply


def load(ends, port=7, **fields):
    return ip(*ends, **fields) / UDP(sport=port, dport=9) / b"hello"


SHIM = bytes([0x01, 0x23, 0x45, 0])


def test_vlan_tags_are_pushed_and_popped(resize):
    got, frame = resize(TAG, Dot1Q(vlan=7), load(V4))
    assert got == frame(Dot1Q(vlan=42, prio=5), Dot1Q(vlan=7), load(V4, ttl=42))
    got, frame = resize(UNTAG, Dot1Q(vlan=42), Dot1Q(vlan=7), load(V6))
    assert got == frame(Dot1Q(vlan=7), load(V6, hlim=7))
    got, frame = resize(UNTAG, load(V4))
    assert got == frame(load(V4, ttl=0))


@pytest.mark.parametrize("ends", [V4, V6])
def test_encapsulation(resize, ends):
    outer4, outer6, inner = ip(*NEW_V4, id=0, flags="DF"), ip(*NEW_V6), load(ends, 1)
    for operation, expected in (
        (WRAP4, (outer4, inner)),
        (WRAP6, (outer6, inner)),
        (WRAP4_UDP, (outer4, UDP(sport=5, dport=6080, chksum=0), bytes(inner))),
        (WRAP6_UDP, (outer6, UDP(sport=5, dport=6080), SHIM + bytes(inner))),
    ):
        got, frame = resize(operation, load(ends))
        assert got == frame(*expected)


@pytest.mark.parametrize("outer", [V4, V6])
@pytest.mark.parametrize("inner", [V4, V6])
def test_a_users_tunnel_is_parsed_edited_and_removed(resize, outer, inner):
    carrier, long_shim = ip(*outer) / UDP(dport=6080), bytes([0, 0, 99, 1, 0xCC, 0xDD])
    got, frame = resize(UNWRAP, carrier, long_shim + bytes(load(inner)))
    assert got == frame(load(inner, 99))
    got, frame = resize(EDIT, carrier, long_shim + bytes(load(inner)))
    assert got == frame(carrier, bytes([5 << 5, 0, 99, 1, 0xCC, 0xAB]) + bytes(load(inner, 1)))
    got, frame = resize(POP, carrier, long_shim + bytes(load(inner)))
    assert got == frame(carrier, bytes(load(inner)))


@pytest.mark.parametrize("ends", [V4, V6])
@pytest.mark.parametrize("transport", [TCP(), UDP(dport=9)])
def test_lengths_and_checksums_follow_a_push(resize, ends, transport):
    got, frame = resize(PUSH, ip(*ends), transport, b"odd")
    assert got == frame(ip(*ends), transport, SHIM + b"odd")


def test_an_impossible_resize_is_a_counted_drop(resize):
    assert resize(GROW, load(V4))[0] == "cannot resize"
    assert resize(UNWRAP, load(V4))[0] == "cannot resize"
    assert resize(PUSH, load(V4, flags="MF"))[0] == "cannot resize"
    assert resize(WRAP4, IP(src=V4[0], dst=V4[1]), bytes(65500))[0] == "cannot resize"
    assert resize(WRAP6, b"not IP")[0] == "cannot resize"


def test_nothing_outside_the_packet_can_be_reached(resize):
    got, frame = resize(WILD, IPv6(src=V6[0], dst=V6[1]), UDP())
    assert got == frame(IPv6(src=V6[0], dst=V6[1]), UDP())


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"a": bits(7)}, "whole bytes"),
        ({"a": int}, "fixed-width"),
        ({"start": u16}, "already has `start`"),
        ({"a": bits(4), "b": u64, "c": bits(4)}, "byte boundary"),
    ],
)
def test_a_bad_header_is_refused(fields, problem):
    with pytest.raises(LateenError, match=problem):
        type("Bad", (Header,), {"__annotations__": fields})
