"""The link layer's parser: it finds where the network layer begins, and what it is."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataplane.language.bits import u8, u16, u32, u48
from dataplane.language.packets.numbers import EtherType, Link

if TYPE_CHECKING:
    from dataplane.language.packets.packet import Packet

MAX_TAGS = 8

KNOWN_LINKS = tuple(Link)
RAW_LINKS = (Link.RAW, Link.RAW_12, Link.RAW_14)
_TAGS = (EtherType.VLAN, EtherType.QINQ, EtherType.QINQ_LEGACY)
#: Switches' own tags, and the bytes between each one's ethertype and the next.
_SHIMS = (
    (0x8926, 4),  # Cisco's VN-Tag
    (0x893F, 6),  # The E-Tag of 802.1BR
    (0x8909, 6),  # Cisco's security group tag
    (0x892F, 4),  # HSR
    (0x8903, 14),  # FabricPath, with the inner MAC addresses
    (0x88E7, 16),  # The I-Tag of 802.1ah, likewise
)
_ARISTA, _ARISTA_TIMESTAMP = 0xD28B, 1
_SNAP = 0xAAAA03_000000
_PPP_IPV4, _PPP_IPV6 = 0x21, 0x57
# AF_INET6 differs between Linux, Windows, NetBSD, FreeBSD and macOS.
_AF_INET, _AF_INET6 = 2, (10, 23, 24, 28, 30)


def parse_link(packet: Packet) -> None:
    """Find the link headers, the ethertype and the end of the link layer."""
    link = packet.link_type
    packet.vlan._room = packet.inner_vlan._room = 0
    if link == Link.ETHERNET:
        packet.ethernet.extract(0)
        _skip_tags(packet, 12, 14)
    elif link == Link.LINUX_SLL:
        _skip_tags(packet, 14, 16)
    elif link == Link.LINUX_SLL2:
        _skip_tags(packet, 0, 20)
    elif link in (Link.NULL, Link.LOOP):
        packet.link_end = 4


def _skip_tags(packet: Packet, type_start: int, end: int) -> None:
    for _ in range(MAX_TAGS + 1):
        ethertype, size = packet.read(type_start, u16), 2
        if ethertype not in _TAGS:
            size = _shim_size(packet, ethertype, end)
        elif not packet.vlan.valid:
            packet.vlan._place_within(end, packet.captured_length)
        elif not packet.inner_vlan.valid:
            packet.inner_vlan._place_within(end, packet.captured_length)
        if size == 0:
            packet._has_ethertype = True
            packet._ethertype_start = type_start
            packet.link_end = end
            return
        type_start, end = end + size, end + size + 2
    packet.malformed = True


def _shim_size(packet: Packet, ethertype: int, start: int) -> int:
    """0 if it is no tag."""
    if ethertype == _ARISTA and packet.read(start, u16) == _ARISTA_TIMESTAMP:
        # Its version says whether the time has 64 bits or 48.
        return 12 if packet.read(start + 2, u16) & 0xF0 == 0x10 else 10
    for shim, size in _SHIMS:
        if ethertype == shim:
            return size
    return 0


def find_ip(packet: Packet) -> tuple[int, int]:
    """The version of the IP datagram that the link layer carries, or 0, and its offset."""
    start, link = packet.link_end, packet.link_type
    if packet._has_ethertype:
        return _after_ethertype(packet, packet.ethertype, start)
    if link in (Link.NULL, Link.LOOP):
        # The family is in the capturing machine's byte order.
        family = packet.read(0, u8) | packet.read(3, u8)
        return 4 if family == _AF_INET else 6 if family in _AF_INET6 else 0, start
    if link in (*RAW_LINKS, Link.IPV4, Link.IPV6):
        return packet.read(0, u8) >> 4, start
    return 0, start


def _after_ethertype(packet: Packet, ethertype: int, start: int) -> tuple[int, int]:
    if ethertype == EtherType.MPLS:
        return _after_labels(packet, start)
    if ethertype == EtherType.PPPOE:
        packet._link_holds_length = True
        protocol = packet.read(start + 6, u16)
        return 4 if protocol == _PPP_IPV4 else 6 if protocol == _PPP_IPV6 else 0, start + 8
    if ethertype <= 1500 and packet.read(start, u48) == _SNAP:
        packet._link_holds_length = True
        ethertype, start = packet.read(start + 6, u16), start + 8
    return 4 if ethertype == EtherType.IPV4 else 6 if ethertype == EtherType.IPV6 else 0, start


def _after_labels(packet: Packet, start: int) -> tuple[int, int]:
    for _ in range(MAX_TAGS):
        start += 4
        if packet.read(start - 4, u32) & 0x100:
            break
    # MPLS does not name its load, and a MAC address can begin like IP: ask for more evidence.
    first = packet.read(start, u8)
    if first >> 4 == 4 and packet._sum(start, 4 * (first & 15)) % 0xFFFF == 0:
        return 4, start
    if first >> 4 == 6 and start + 40 + packet.read(start + 4, u16) == packet.length:
        return 6, start
    return 0, start
