"""Shortcuts through the parser for the frames that most traffic consists of.

Each either declines, or leaves the packet exactly as the standard parser would. A target compiles
the NF once more behind each shortcut, and there every offset is a constant.
"""

from collections.abc import Callable

from dataplane.language.bits import u8, u16, u32
from dataplane.language.likelihood import rarely
from dataplane.language.packets.numbers import EtherType, Link, Protocol
from dataplane.language.packets.packet import Packet

_IPV4_PLAIN = EtherType.IPV4 << 16 | 0x45 << 8
_TCP_AND_UDP = 1 << Protocol.TCP | 1 << Protocol.UDP


def plain_ipv4(packet: Packet) -> bool:
    """Untagged Ethernet, then IPv4 with no options and no fragmentation, then TCP or UDP."""
    if not _is_ethernet(packet, plain_ipv4) or packet.read(12, u32) & ~0xFF != _IPV4_PLAIN:
        return False
    length, protocol = packet.read(16, u16), packet.read(23, u8)
    if rarely(packet.read(20, u16) & 0x3FFF) or not _fits(protocol, length - 20):
        return False
    packet.ipv4._place(14)
    packet.ip.fragment_id = packet.read(18, u16)
    _accept(packet, protocol, 14 + 20, 14 + length)
    return True


def plain_ipv6(packet: Packet) -> bool:
    """Untagged Ethernet, then IPv6 with no extension headers, then TCP or UDP."""
    if not _is_ethernet(packet, plain_ipv6) or packet.read(12, u16) != EtherType.IPV6:
        return False
    length, protocol = packet.read(18, u16), packet.read(20, u8)
    if packet.read(14, u8) >> 4 != 6 or not _fits(protocol, length):
        return False
    packet.ipv6._place(14)
    _accept(packet, protocol, 14 + 40, 14 + 40 + length)
    return True


#: Each shortcut, and the fewest captured bytes that it accepts.
SHORTCUTS: dict[Callable[[Packet], bool], int] = {
    plain_ipv4: 14 + 20 + 20,
    plain_ipv6: 14 + 40 + 20,
}


def _is_ethernet(packet: Packet, shortcut: Callable[[Packet], bool]) -> bool:
    packet._bytes._room = packet.captured_length
    return packet.link_type == Link.ETHERNET and packet.captured_length >= SHORTCUTS[shortcut]


def _fits(protocol: int, length: int) -> bool:
    """TCP with its 20 bytes, or UDP with more than its 8.

    It does not branch on which, since a mix of the two cannot be predicted.
    """
    return protocol < 32 and _TCP_AND_UDP >> protocol & 1 != 0 and length + protocol >= 26


def _accept(packet: Packet, protocol: int, payload: int, end: int) -> None:
    packet.ethernet._place(0)
    packet._has_ethertype, packet._ethertype_start, packet.link_end = True, 12, 14
    ip = packet.ip
    ip.start, ip.payload, ip.end = 14, payload, end
    ip.protocol = Protocol.TCP if protocol == Protocol.TCP else Protocol.UDP
    for header in packet._transports:
        header.start = payload
    packet.ports._room = 20 if protocol == Protocol.TCP else 8
    packet.tcp._room = 20 if protocol == Protocol.TCP else 0
    packet.udp._room = 0 if protocol == Protocol.TCP else 8
