"""Stacks, options, tunnels of frames and raw edits, judged by packets that scapy builds afresh."""

import pytest
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP, IPOption_Router_Alert
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
)
from scapy.layers.l2 import ARP, GRE, Dot1Q
from scapy.layers.vxlan import VXLAN
from scapy.utils import checksum, wrpcap

from dataplane import (
    EtherType,
    Header,
    LateenError,
    NetworkFunction,
    Packet,
    Stack,
    drop,
    forward,
    u1,
    u3,
    u8,
    u16,
    u20,
    u32,
)
from dataplane import ip as number_of
from tests.support import sources
from tests.support.harnesses import rested
from tests.support.outside import lateen
from tests.support.packets import ether, ip

V4, V6 = ("10.0.0.1", "10.0.0.2"), ("2001:db8::1", "2001:db8::2")
(
    PUSH_LABEL,
    POP_LABEL,
    COUNT_LABELS,
    PUSH_IP_OPTION,
    PUSH_SECOND_OPTION,
    POP_IP_OPTION,
    PUSH_TCP_OPTION,
    ERASE,
    FIND,
    PUSH_LONG,
    WRAP4,
    WRAP6,
    WRAP_GRE,
    UNWRAP,
    RAW_INSERT,
    RAW_TAG,
    RAW_UNTAG,
    RAW_SUM,
    COMPUTE,
) = range(19)


class Label(Header):
    label: u20
    traffic_class: u3
    is_bottom: u1
    ttl: u8


class Labels(Stack[Label]):
    size = 3


class Option(Header):
    kind: u8
    length: u8
    value: u16

    @property
    def end(self):
        return self.start + self.length


class Tunnel(Header):
    first: u32
    second: u32


class Parsed(Packet):
    labels: Labels
    option: Option
    tunnel: Tunnel

    def parse(self):
        if self.ethertype == EtherType.MPLS:
            for place in range(4):
                if not self.labels.extract(14 + 4 * place) or self.labels.last.is_bottom:
                    break


class Edit(NetworkFunction):
    """The operation is the last byte of the Ethernet source. Results go in the destination."""

    def process(self, packet: Parsed):
        operation = u8(packet.ethernet.src)
        self.labels(packet, operation)
        self.tunnels(packet, operation)
        self.raw(packet, operation)
        return forward() if self.options(packet, operation) else drop("no room")

    def labels(self, packet, operation):
        labels = packet.labels
        if operation == PUSH_LABEL:
            labels.push(14)
            labels[0].label, labels[0].ttl = 99, len(labels)
            labels[1].ttl = 1
        elif operation == POP_LABEL:
            labels.pop()
            labels[0].ttl = len(labels)
        elif operation == COUNT_LABELS:
            packet.ethernet.dst = len(labels) << 8 | labels.last.label

    def options(self, packet, operation):
        option = packet.option
        if operation == PUSH_IP_OPTION and not packet.ipv4.push_option(option):
            return False
        if operation == PUSH_TCP_OPTION and not packet.tcp.push_option(option):
            return False
        if operation == PUSH_SECOND_OPTION:
            option.push(packet.ip.start + 24)
        elif operation == PUSH_LONG:
            option.push(packet.payload_start, 6)
        option.kind, option.length, option.value = 2 if packet.tcp.valid else 148, 4, 1400
        if operation == POP_IP_OPTION and (start := packet.ipv4.option(148)) is not None:
            option.extract(start)
            option.pop()
        elif operation == ERASE:
            packet.tcp.erase_option(8)
            packet.ipv4.erase_option(148)
        elif operation == FIND:
            packet.ethernet.dst = (packet.tcp.option(3) or 0) << 8 | (
                packet.ipv6.extension(60) or 0
            )
        packet.src_port = 7
        return True

    def tunnels(self, packet, operation):
        tunnel, udp = packet.tunnel, (7, 4789)
        if operation == WRAP4:
            packet.encapsulate_frame_ipv4(number_of(V4[0]), number_of(V4[1]), tunnel, udp)
        elif operation == WRAP6:
            packet.encapsulate_frame_ipv6(number_of(V6[0]), number_of(V6[1]), tunnel, udp)
        elif operation == WRAP_GRE:
            packet.encapsulate_frame_ipv4(number_of(V4[0]), number_of(V4[1]), tunnel)
        elif operation == UNWRAP:
            packet.decapsulate_frame(packet.udp.end + 8)
        tunnel.first, tunnel.second = 0x0800_0000 if packet.udp.valid else 0x2000_6558, 42 << 8
        packet.inner.src_port = 7

    def raw(self, packet, operation):
        raw = packet.raw
        if operation == RAW_INSERT:
            raw.insert(packet.payload_start, 3)
            raw.write(packet.payload_start, u16, 0x6869)
        elif operation == RAW_TAG:
            raw.insert(12, 4)
            raw.write(12, u32, 0x8100_002A)
            raw.reparse()
            packet.ip.ttl = packet.vlan.id
        elif operation == RAW_UNTAG:
            raw.remove(12, 4)
        elif operation == RAW_SUM:
            packet.ethernet.dst = raw.checksum(packet.payload_start, packet.payload_end)
        elif operation == COMPUTE:
            raw.compute_checksums()


def frame(operation, *layers, result=2 << 40 | 2):
    built = ether()
    built.src, built.dst = f"02:00:00:00:00:{operation:02x}", result.to_bytes(6).hex(":")
    for layer in layers:
        built /= layer
    return built


@pytest.fixture
def edit(target):
    def apply(operation, *layers):
        result = rested(Edit, target).send(frame(operation, *layers))
        return result.reason or result.data, lambda *parts, **more: bytes(
            frame(operation, *parts, **more)
        )

    return apply


def datagram(ends=V4, transport=UDP, **fields):
    return ip(*ends, **fields) / transport(sport=7, dport=9) / b"hello"


def labels(*numbers):
    return [MPLS(label=n, s=n == numbers[-1], ttl=64) for n in numbers]


def test_a_stack_is_pushed_popped_and_counted(edit):
    got, expected = edit(PUSH_LABEL, *labels(20, 21), datagram())
    first = MPLS(label=99, s=0, ttl=3), MPLS(label=20, s=0, ttl=1)
    assert got == expected(*first, *labels(21), datagram())
    got, expected = edit(POP_LABEL, *labels(20, 21, 22), datagram())
    assert got == expected(MPLS(label=21, s=0, ttl=2), *labels(22), datagram())
    for sent, result in (((20,), 1 << 8 | 20), ((20, 21, 22, 23), 3 << 8 | 22)):
        got, expected = edit(COUNT_LABELS, *labels(*sent), datagram())
        assert got == expected(*labels(*sent), datagram(), result=result)


def test_a_full_stack_loses_no_bytes(edit):
    got, expected = edit(PUSH_LABEL, *labels(20, 21, 22), datagram())
    first = MPLS(label=99, s=0, ttl=3), MPLS(label=20, s=0, ttl=1)
    assert got == expected(*first, *labels(21, 22), datagram())


def test_a_stack_needs_a_size():
    with pytest.raises(LateenError, match="Endless needs a `size` from 1 to 32"):

        class Endless(Stack[Label]):
            pass


ALERT, NOPS = IPOption_Router_Alert(alert=1400), [IPOption_NOP()] * 4


@pytest.mark.parametrize(
    ("operation", "before", "after"),
    [
        (PUSH_IP_OPTION, [], [ALERT]),
        (PUSH_IP_OPTION, NOPS * 9, [ALERT, *NOPS * 9]),
        (PUSH_SECOND_OPTION, NOPS * 2, [*NOPS, ALERT, *NOPS]),
        (POP_IP_OPTION, [*NOPS, ALERT], NOPS),
        (POP_IP_OPTION, [ALERT], []),
        (ERASE, [ALERT], NOPS),
    ],
)
def test_ipv4s_options_change(edit, operation, before, after):
    got, expected = edit(operation, datagram(options=before))
    assert got == expected(datagram(options=after))


def test_there_is_no_room_past_forty_bytes_of_options(edit):
    assert edit(PUSH_IP_OPTION, datagram(options=NOPS * 10))[0] == "no room"
    assert edit(PUSH_SECOND_OPTION, datagram(options=NOPS * 10))[0] == "cannot resize"
    assert edit(PUSH_TCP_OPTION, ip(*V4), TCP(options=[("NOP", None)] * 40))[0] == "no room"


@pytest.mark.parametrize("ends", [V4, V6])
def test_tcps_options_change(edit, ends):
    def segment(*options):
        return ip(*ends) / TCP(sport=7, options=[*options]) / b"odd"

    scale, nop = ("WScale", 7), ("NOP", None)
    got, expected = edit(PUSH_TCP_OPTION, segment(scale))
    assert got == expected(segment(("MSS", 1400), scale))
    got, expected = edit(ERASE, segment(scale, ("Timestamp", (1, 2))))
    assert got == expected(segment(scale, *[nop] * 10))


def test_options_and_extension_headers_are_found(edit):
    extensions = ip(*V6) / IPv6ExtHdrHopByHop() / IPv6ExtHdrRouting() / IPv6ExtHdrDestOpt()
    sent = extensions / TCP(sport=7, options=[("NOP", None), ("MSS", 3), ("WScale", 7)])
    got, expected = edit(FIND, sent)
    assert got == expected(sent, result=(78 + 25) << 8 | 70)
    # A length of 0 would never end, and one of 9 reaches past the header.
    for options in (b"\x02\x00\x03\x03", b"\x01\x03\x09\x00"):
        sent = ip(*V4) / TCP(sport=7, dataofs=6) / (options + bytes(20))
        got, expected = edit(FIND, sent)
        assert got == expected(sent, result=0)


def test_a_header_is_pushed_with_its_variable_part(edit):
    got, expected = edit(PUSH_LONG, datagram())
    assert got == expected(
        ip(*V4), UDP(sport=7, dport=9), b"\x94\x04\x05\x78" + bytes(6) + b"hello"
    )


ARP_REQUEST = ARP(hwsrc="02:00:00:00:00:01", psrc=V4[0], pdst=V4[1])


@pytest.mark.parametrize("load", [ARP_REQUEST, datagram(V6), Dot1Q(vlan=3) / datagram()])
def test_any_frame_goes_into_a_tunnel_and_out(edit, load):
    outer4, vxlan = ip(*V4, id=0, flags="DF"), VXLAN(flags=8, vni=42)
    for operation, outer in (
        (WRAP4, outer4 / UDP(sport=7, dport=4789, chksum=0) / vxlan),
        (WRAP6, ip(*V6) / UDP(sport=7, dport=4789) / vxlan),
        (WRAP_GRE, outer4 / GRE(key_present=1, key=42 << 8, proto=0x6558)),
    ):
        got, expected = edit(operation, load)
        assert got == expected(outer, expected(load))
    inner = bytes(frame(0xEE, load))
    padded = bytes(frame(UNWRAP, ip(*V4), UDP(dport=4789), vxlan, inner)) + bytes(3)
    assert rested(Edit, "python").send(padded).data == inner
    assert edit(UNWRAP, ip(*V6), UDP(dport=4789), vxlan, inner)[0] == inner


def test_a_tunnel_without_a_whole_frame_is_a_counted_drop(edit):
    assert edit(UNWRAP, ip(*V4), UDP(), bytes(8 + 13))[0] == "cannot resize"
    assert edit(UNWRAP, ip(*V4, flags="MF"), UDP(), bytes(80))[0] == "cannot resize"


def test_a_raw_edit_adjusts_nothing(edit):
    got, expected = edit(RAW_INSERT, datagram())
    assert got == expected(datagram())[:42] + b"hi\0hello"
    got, expected = edit(RAW_TAG, datagram())
    assert got == expected(Dot1Q(vlan=42), datagram(ttl=42))
    got, expected = edit(RAW_UNTAG, Dot1Q(vlan=42), ip(*V4), UDP(sport=1, dport=9), b"hello")
    assert got == expected(datagram())


def test_checksums_are_computed_on_demand(edit):
    got, expected = edit(RAW_SUM, datagram())
    assert got == expected(datagram(), result=checksum(b"hello"))
    for outer, build in (
        (V4, lambda **wrong: TCP(sport=7, **wrong)),
        (V6, lambda **wrong: UDP(sport=7, **wrong)),
        (V4, lambda **wrong: ICMP(id=7, **wrong)),
        (V6, lambda chksum=None: ICMPv6EchoRequest(id=7, cksum=chksum)),
    ):
        wrong = IP(src=V4[0], dst=V4[1], chksum=1) if outer == V4 else ip(*V6)
        got, expected = edit(COMPUTE, wrong, build(chksum=1), b"odd")
        assert got == expected(ip(*outer), build(), b"odd")


def test_a_trace_gives_the_line_and_the_cause_of_a_failed_resize(tmp_path):
    wrpcap(str(tmp_path / "arp.pcap"), [frame(0, ARP_REQUEST)])
    (tmp_path / "wrap.py").write_text(
        "from lateen import *\n"
        "class Wrap(NetworkFunction):\n"
        "    def process(self, packet):\n"
        "        packet.encapsulate_ipv4(1, 2)\n"
        "        return forward()\n"
    )
    options = "--trace", "1", "--target", "python"
    shown = lateen("replay", tmp_path / "wrap.py", tmp_path / "arp.pcap", *options).stdout
    assert b"wrap.py:4: packet.encapsulate_ipv4(1, 2)\n    because it has no IP datagram" in shown


def test_a_users_header_may_keep_a_name_that_packets_gained(tmp_path, target):
    function = sources.load(
        tmp_path,
        """
class Word(Header):
    is_whole: u8

class Own(Packet):
    raw: Word
    matches: u8

class Keeps(NetworkFunction):
    def process(self, packet: Own):
        packet.matches = 9
        packet.raw.extract(0)
        packet.raw.is_whole = packet.matches
        return forward()
""",
    )
    assert rested(function, target).send(bytes(60)).data == b"\x09" + bytes(59)
