"""Shortcuts through the parser for the frames that most traffic consists of.

Each either declines, or leaves the packet exactly as the standard parser would. A target compiles
the NF once more behind each shortcut, and there every offset is a constant. The compiler
takes it that a helper's False always leads to declining, and learns most from a plain
`return False`.
"""

from collections.abc import Callable
from typing import NamedTuple

from dataplane.language.bits import u8, u16, u32
from dataplane.language.packets.numbers import EtherType, Link, Protocol
from dataplane.language.packets.packet import Packet

_UNTAGGED, _TAGGED = 14, 18
_IPV4_WITHOUT_OPTIONS = EtherType.IPV4 << 16 | 0x45 << 8
_IS_FRAGMENT = 0x3FFF
_TCP_AND_UDP = 1 << Protocol.TCP | 1 << Protocol.UDP


def plain_ipv4(packet: Packet) -> bool:
    """Untagged Ethernet, then IPv4 with no options and no fragmentation, then TCP or UDP."""
    if not _is_ethernet(packet, _UNTAGGED + 40):
        return False
    return _ipv4(packet, _UNTAGGED)


def tagged_ipv4(packet: Packet) -> bool:
    """The same behind one VLAN tag."""
    if not _is_ethernet(packet, _TAGGED + 40) or packet.read(12, u16) != EtherType.VLAN:
        return False
    return _ipv4(packet, _TAGGED)


def plain_ipv6(packet: Packet) -> bool:
    """Untagged Ethernet, then IPv6 with no extension headers, then TCP or UDP."""
    if not _is_ethernet(packet, _UNTAGGED + 60) or packet.read(12, u16) != EtherType.IPV6:
        return False
    length, protocol = packet.read(18, u16), packet.read(20, u8)
    if packet.read(14, u8) >> 4 != 6 or not _fits(protocol, 0, length):
        return False
    packet.ipv6._place(_UNTAGGED)
    _accept(packet, protocol, _UNTAGGED, 40, 40 + length)
    return True


def plain_tcp(packet: Packet) -> bool:
    if not _is_ethernet(packet, _UNTAGGED + 40):
        return False
    return _ipv4(packet, _UNTAGGED, Protocol.TCP)


def plain_udp(packet: Packet) -> bool:
    """Also in a frame that a virtual link has not padded."""
    if not _is_ethernet(packet, _UNTAGGED + 28):
        return False
    return _ipv4(packet, _UNTAGGED, Protocol.UDP)


class Shortcut(NamedTuple):
    parse: Callable[[Packet], bool]
    #: Shortcuts of one family differ in their offsets alone.
    family: str
    #: The fewest captured bytes that it accepts.
    size: int
    #: Where its IP header begins.
    start: int = _UNTAGGED

    @property
    def protocol_at(self) -> int:
        return self.start + (6 if self.family == "ipv6" else 9)


SHORTCUTS = (
    Shortcut(plain_ipv4, "ipv4", _UNTAGGED + 40),
    Shortcut(plain_ipv6, "ipv6", _UNTAGGED + 60),
    Shortcut(tagged_ipv4, "ipv4", _TAGGED + 40, _TAGGED),
)
#: BPF has no way to choose without a branch, so there each protocol has its own.
NIC_SHORTCUTS = (
    Shortcut(plain_tcp, "tcp", _UNTAGGED + 40),
    Shortcut(plain_udp, "udp", _UNTAGGED + 28),
    *SHORTCUTS[1:],
)
ALL_SHORTCUTS = tuple(dict.fromkeys(SHORTCUTS + NIC_SHORTCUTS))


def _is_ethernet(packet: Packet, size: int) -> bool:
    packet._bytes._room = packet.captured_length
    return packet.link_type == Link.ETHERNET and packet.captured_length >= size


def _ipv4(packet: Packet, start: int, only: int = 0) -> bool:
    if packet.read(start - 2, u32) & ~0xFF != _IPV4_WITHOUT_OPTIONS:
        return False
    if packet.read(start + 6, u16) & _IS_FRAGMENT:
        return False
    protocol = packet.read(start + 9, u8)
    if only:
        if protocol != only:
            return False
        protocol = only
    length = packet.read(start + 2, u16)
    if not _fits(protocol, 20, length):
        return False
    packet.ipv4._place(start)
    packet.ip.fragment_id = packet.read(start + 4, u16)
    _accept(packet, protocol, start, 20, length)
    return True


def _fits(protocol: int, header: int, length: int) -> bool:
    """TCP with its 20 bytes, or UDP with more than its 8.

    It does not branch on which, since a mix of the two cannot be predicted.
    """
    if protocol >= 32 or _TCP_AND_UDP >> protocol & 1 == 0:
        return False
    return length + protocol >= header + 26


def _accept(packet: Packet, protocol: int, start: int, header_size: int, length: int) -> None:
    packet.ethernet._place(0)
    if start == _TAGGED:
        packet.vlan._place(_UNTAGGED)
    packet._has_ethertype, packet._ethertype_start, packet.link_end = True, start - 2, start
    ip = packet.ip
    ip.start, ip.payload, ip.end = start, start + header_size, start + length
    ip.protocol = protocol
    for header in packet._transports:
        header.start = start + header_size
    packet.ports._room = 20 if protocol == Protocol.TCP else 8
    packet.tcp._room = 20 if protocol == Protocol.TCP else 0
    packet.udp._room = 0 if protocol == Protocol.TCP else 8
