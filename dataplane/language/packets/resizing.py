"""Inserting and removing bytes, with the offsets, lengths and checksums that must follow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataplane.language.bits import u8
from dataplane.language.packets.checksums import difference
from dataplane.language.packets.datagram import Datagram, Fault
from dataplane.language.packets.link import RAW_LINKS
from dataplane.language.packets.numbers import EtherType, Protocol
from dataplane.language.packets.parts import FIRST_OPTION, NO_OPTIONS

if TYPE_CHECKING:
    from dataplane.language.packets.packet import Packet

#: The most bytes by which a packet can grow.
HEADROOM = 256
#: Causes of `refuse`, for a trace.
TOO_LONG, FRAGMENT = "its datagram would exceed 65,535 bytes", "it is a fragment"
NO_IP = "it has no IP datagram"
_FIXED_IPV4, _LONGEST_IPV4 = 20, 60


def splice(packet: Packet, offset: int, change: int, options: int = NO_OPTIONS) -> bool:
    """Insert `change` zero bytes at `offset`, or if it is negative remove as many."""
    packet._settle()
    for datagram in (packet, packet.inner):
        if not _can_follow(datagram, offset, change, options):
            return False
    removed = packet._sum(offset, -change)
    among = _among_options(packet, offset, options), _among_options(packet.inner, offset, options)
    if not move_bytes(packet, offset, change):
        return False
    # The outer datagram first, since the inner one's new lengths count in its checksum.
    for datagram, is_option in zip((packet, packet.inner), among, strict=True):
        if is_option:
            _follow_options(datagram, change, removed)
        else:
            _follow(datagram, offset, change, removed)
    return True


def move_bytes(packet: Packet, offset: int, change: int) -> bool:
    """Resize the packet and move its headers, leaving the IP layers to the caller."""
    if packet._link_holds_length:
        return refuse(packet, "its PPPoE or 802.3 header has a length, which would not follow")
    return shift(packet, offset, change)


def shift(packet: Packet, offset: int, change: int) -> bool:
    """As `move_bytes`, leaving the link layer to the caller too."""
    if not packet._resize(offset, change):
        return refuse(packet, "that is outside the captured bytes, or growth by over 256")
    packet._is_changed = True
    for header in packet._headers:
        if header.valid and header.start >= offset:
            if header.start + change < offset:
                header._room = 0
            else:
                header.start += change
    packet._bytes._room = packet.captured_length
    return True


def refuse(packet: Packet, cause: str) -> bool:
    """A trace shows the `cause`."""
    packet._fault = Fault.CANNOT_RESIZE
    return False


def _can_follow(datagram: Datagram, offset: int, change: int, options: int) -> bool:
    ip, packet = datagram.ip, datagram._packet
    last = offset + max(-change, 0)
    if not ip.valid or last <= ip.start or offset > ip.end:
        return True
    if ip.length + change > 0xFFFF:
        return refuse(packet, TOO_LONG)
    if datagram.malformed:
        return refuse(packet, "its headers are malformed")
    if _among_options(datagram, offset, options):
        fits = last <= ip.payload and ip.payload - ip.start + change <= _LONGEST_IPV4
        if not fits or (offset - ip.start | change) & 3:
            return refuse(packet, "IPv4's options are up to ten whole words of 4 bytes")
        return True
    if offset < ip.payload or last > ip.end:
        return refuse(packet, "that is within an IP header, or reaches past its datagram")
    if ip.is_fragment or datagram.sctp.valid:
        return refuse(packet, "it is a fragment, or SCTP")
    # That would swap the halves of every later word in the checksum.
    if change & 1 and _in_segment(datagram, offset):
        return refuse(packet, "it is an odd number of bytes under a transport checksum")
    return True


def _among_options(datagram: Datagram, offset: int, options: int) -> bool:
    if options == NO_OPTIONS:
        return False
    end = datagram.ip.payload + (options == FIRST_OPTION)
    return datagram.ipv4.valid and datagram.ip.start + _FIXED_IPV4 <= offset < end


def _follow_options(datagram: Datagram, change: int, removed: int) -> None:
    datagram._header_delta += removed << 8
    datagram.ipv4.ihl += change >> 2
    if datagram.ipv4.total_length:
        datagram.ipv4.total_length += change
    datagram.ip.payload += change
    datagram.ip.end += change


def _in_segment(datagram: Datagram, offset: int) -> bool:
    has_checksum = datagram.ports.valid or datagram.icmp.valid or datagram.icmpv6.valid
    return has_checksum and offset > datagram.ip.payload


def _follow(datagram: Datagram, offset: int, change: int, removed: int) -> None:
    ip = datagram.ip
    if not ip.valid or offset > ip.end:
        return
    ip.end += change
    if offset <= ip.start:
        ip.start += change
        ip.payload += change
        return
    if datagram.ipv4.total_length:
        datagram.ipv4.total_length += change
    if datagram.ipv6.payload_length:
        datagram.ipv6.payload_length += change
    if _in_segment(datagram, offset):
        # Differences are in the other byte order, which is a shift by one byte.
        datagram._segment_delta += removed << 8 * (offset - ip.payload + 1 & 1)
        if datagram.udp.valid:
            datagram.udp.length += change
        else:
            datagram._pseudo_delta += difference(0, 4, max(-change, 0), max(change, 0))
    elif change > 0:
        ip.payload += change


def encapsulate(
    packet: Packet, version: int, src: int, dst: int, udp: tuple[int, int] | None
) -> None:
    """Put a new IP header, and a UDP header if ports are given, before the datagram."""
    packet._settle()
    start, load = packet.ip.start, packet.ip.length
    ip_size = 20 if version == 4 else 40
    added = ip_size + (0 if udp is None else 8)
    protocol = Protocol.IPIP if packet.ipv4.valid else Protocol.IPV6
    traffic_class = (packet.ipv4.dscp | packet.ipv6.dscp) << 2 | packet.ipv4.ecn | packet.ipv6.ecn
    if not packet.ip.valid:
        refuse(packet, NO_IP)
    elif load + added > 0xFFFF:
        refuse(packet, TOO_LONG)
    elif announce(packet, version) and move_bytes(packet, start, added):
        if udp is not None:
            protocol = Protocol.UDP
            packet._bytes._store(start + ip_size, 6, udp[0] << 32 | udp[1] << 16 | load + 8)
        if version == 4:
            write_ipv4(packet, start, traffic_class, load + added, protocol, src, dst)
        else:
            write_ipv6(packet, start, traffic_class, load + added - 40, protocol, src, dst)
        packet.inner._take_place_of(packet, added)
        _describe_tunnel(packet, version, start, added, load, protocol)
        if version == 6 and udp is not None:
            # The addresses lie just before the segment, so one sum covers them both.
            total = packet._sum(start + 8, 32 + 8 + load) + Protocol.UDP + load + 8
            packet.udp._set_checksum(0xFFFF - total % 0xFFFF)


def _describe_tunnel(
    packet: Packet, version: int, start: int, added: int, load: int, protocol: int
) -> None:
    """As parsing the new headers would, in much less code."""
    packet._forget()
    header, ip = packet.ipv4 if version == 4 else packet.ipv6, packet.ip
    header._place(start)
    ip.start, ip.payload, ip.end = start, start + header._size, start + added + load
    ip.protocol = protocol
    for transport in packet._transports:
        transport.start = ip.payload
    if added > header._size:
        packet.udp._room = packet.ports._room = packet.udp._size


def decapsulate(packet: Packet) -> None:
    """Remove everything from the outer IP header up to the inner one."""
    packet._settle()
    start, inner = packet.ip.start, packet.inner.ip
    version = 4 if packet.inner.ipv4.valid else 6
    if not (packet.ip.valid and inner.valid and inner.start > start):
        refuse(packet, "it has no inner IP datagram. `decapsulate_frame` unwraps a whole frame.")
    elif packet.ip.is_fragment:
        refuse(packet, FRAGMENT)
    elif announce(packet, version) and move_bytes(packet, start, start - inner.start):
        packet._reparse(version, start)


def announce(packet: Packet, version: int) -> bool:
    """Make the link layer name the IP version that it is about to carry."""
    if packet.ethertype in (EtherType.IPV4, EtherType.IPV6):
        ethertype = EtherType.IPV4 if version == 4 else EtherType.IPV6
        packet._bytes._store(packet._ethertype_start, 2, ethertype)
        return True
    same = packet.ipv4.valid == (version == 4)
    return (
        same
        or packet.link_type in RAW_LINKS
        or refuse(packet, "its link header cannot name the other IP version")
    )


def write_ipv4(
    packet: Packet, start: int, tos: int, length: int, protocol: int, src: int, dst: int
) -> None:
    # Don't-fragment is set, which lets the id stay 0 (RFC 6864).
    packet._bytes._store(start, 8, 0x45 << 56 | u8(tos) << 48 | length << 32 | 0x4000)
    packet._bytes._store(start + 8, 2, 64 << 8 | protocol)
    packet._bytes._store(start + 12, 4, src & 0xFFFFFFFF)
    packet._bytes._store(start + 16, 4, dst & 0xFFFFFFFF)
    packet._bytes._store(start + 10, 2, 0xFFFE - (packet._sum(start, 20) + 0xFFFE) % 0xFFFF)


def write_ipv6(
    packet: Packet, start: int, tos: int, length: int, protocol: int, src: int, dst: int
) -> None:
    packet._bytes._store(start, 8, 6 << 60 | u8(tos) << 52 | length << 16 | protocol << 8 | 64)
    for offset, value in ((8, src), (24, dst)):
        packet._bytes._store(start + offset, 8, value >> 64)
        packet._bytes._store(start + offset + 8, 8, value & (1 << 64) - 1)
