"""Translating a datagram between IPv4 and IPv6, after RFC 7915."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataplane.language.bits import u8, u16, u32
from dataplane.language.packets import resizing
from dataplane.language.packets.datagram import Datagram
from dataplane.language.packets.flows import Flow
from dataplane.language.packets.link import RAW_LINKS
from dataplane.language.packets.numbers import EtherType, Protocol
from dataplane.language.packets.parts import OFFSET
from dataplane.language.packets.raw import address_sum, checksum_of
from dataplane.language.state.hashing import scramble

if TYPE_CHECKING:
    from dataplane.language.packets.packet import Packet

_FRAGMENT_HEADER, _LEAST_IPV6_MTU, _DONT_FRAGMENT, _MORE_FRAGMENTS = 44, 1280, 0x4000, 0x2000
#: A type and a code, or 0 for none. These are by the code of "destination unreachable".
_UNREACHABLE_IN_V6 = (
    *(0x100, 0x100, 0x401, 0x104, 0x200, 0x100, 0x100, 0x100),
    *(0x100, 0x101, 0x101, 0x100, 0x100, 0x101, 0, 0x101),
)
_UNREACHABLE_IN_V4 = (0x301, 0x30A, 0x301, 0x301, 0x303)
#: Where each byte of one version's header lies in the other's.
_NONE = 255
_PLACES_IN_V6 = (0, 1, 4, 4, _NONE, _NONE, _NONE, _NONE, 7, 6, _NONE, _NONE, *[8] * 4, *[24] * 4)
_PLACES_IN_V4 = (0, 1, _NONE, _NONE, 2, 2, 9, 8, *[12] * 16, *[16] * 16)


def translate_version(packet: Packet, flow: Flow, error_source: int) -> bool:
    packet._settle()
    to_ipv4, is_error = packet.ipv6.valid, packet.is_icmp_error
    kind, rest = _error_in_v4(packet) if to_ipv4 else _error_in_v6(packet)
    if not (_can_announce(packet) and _is_translatable(packet, packet)):
        return False
    if is_error and not (
        kind and packet.answers_its_quote and _is_translatable(packet, packet.inner)
    ):
        return False
    start, size = packet.ip.start, OFFSET(packet.ip.end - packet.ip.payload)
    resizing.announce(packet, 4 if to_ipv4 else 6)
    if is_error:
        _translate_error(packet, flow, error_source, kind << 48 | rest, size)
    else:
        _translate_datagram(packet, packet, flow)
    packet._reparse(4 if to_ipv4 else 6, start)
    return True


def _can_announce(packet: Packet) -> bool:
    is_named = packet.ethertype in (EtherType.IPV4, EtherType.IPV6)
    return (is_named and not packet._link_holds_length) or packet.link_type in RAW_LINKS


def _is_translatable(packet: Packet, datagram: Datagram) -> bool:
    """ICMP's new checksum depends on its whole length, and a missing one of UDP's on every byte."""
    ip = datagram.ip
    if not ip.valid or datagram.malformed or ip._source_routed or ip.length > 0xFFFF - 48:
        return False
    if ip.payload > packet.captured_length or datagram.ipv6.extension(Protocol.AH) is not None:
        return False
    if ip.protocol in (Protocol.ICMP, Protocol.ICMPV6):
        is_query = datagram.icmp.valid and datagram.icmp.type in (0, 8)
        is_query = is_query or datagram.icmpv6.type in (128, 129)
        is_known = is_query or (datagram is packet and packet.is_icmp_error)
        return is_known and not ip.is_fragment
    if datagram is packet and _lacks_checksum(datagram):
        return not ip.is_fragment and ip.end <= packet.captured_length
    has_ports = ip.protocol in (Protocol.TCP, Protocol.UDP) and not ip.is_later_fragment
    return datagram.ports.valid or not has_ports


def _lacks_checksum(datagram: Datagram) -> bool:
    return datagram.ipv4.valid and datagram.udp.complete and datagram.udp._checksum == 0


def _error_in_v6(packet: Packet) -> tuple[int, int]:
    """Its type and code, or 0; and the four bytes after its checksum."""
    icmp, code = packet.icmp, packet.icmp.code
    if icmp.type == 3 and code < len(_UNREACHABLE_IN_V6):
        mtu = max(icmp.sequence + 20, _LEAST_IPV6_MTU)
        return _UNREACHABLE_IN_V6[code], mtu if code == 4 else 6 * (code == 2)
    pointer = icmp.id >> 8
    if icmp.type == 12 and code in (0, 2) and pointer < len(_PLACES_IN_V6):
        return 0x400 * (_PLACES_IN_V6[pointer] != _NONE), _PLACES_IN_V6[pointer]
    return (0x300 | code) * (icmp.type == 11), 0


def _error_in_v4(packet: Packet) -> tuple[int, int]:
    icmp = packet.icmpv6
    code, rest = icmp.code, icmp.id << 16 | icmp.sequence
    if icmp.type == 1 and code < len(_UNREACHABLE_IN_V4):
        return _UNREACHABLE_IN_V4[code], 0
    if icmp.type == 2:
        return 0x304, min(max(rest - (28 if packet.inner.ip.is_fragment else 20), 0), 0xFFFF)
    if icmp.type == 4 and code == 0 and rest < len(_PLACES_IN_V4):
        return 0xC00 * (_PLACES_IN_V4[rest] != _NONE), _PLACES_IN_V4[rest] << 24
    if icmp.type == 4 and code == 1:
        return 0x302, 0
    return (0xB00 | code) * (icmp.type == 3), 0


def _translate_error(packet: Packet, flow: Flow, source: int, header: int, size: int) -> None:
    start, icmp, to_ipv4 = packet.ip.start, packet.ip.payload, packet.ipv6.valid
    before = packet._sum(icmp, size) + _icmp_pseudo_sum(packet, start, size, not to_ipv4)
    size = OFFSET(size + _translate_datagram(packet, packet.inner, flow.reversed()))
    excess = 0 if to_ipv4 else max(size + 40 - _LEAST_IPV6_MTU, 0)
    if excess and icmp + size <= packet.captured_length:
        size -= excess
        resizing.shift(packet, icmp + size, -excess)
    packet._bytes._store(icmp, 8, header)
    icmp += _replace_header(packet, packet, source, flow.dst, size)
    after = packet._sum(icmp, size) + _icmp_pseudo_sum(packet, start, size, to_ipv4)
    # A checksum that arrived wrong stays wrong.
    packet._bytes._store(icmp + 2, 2, (before - after) % 0xFFFF)


def _translate_datagram(packet: Packet, datagram: Datagram, flow: Flow) -> int:
    """One that is no ICMP error. Return by how much it grew."""
    ip, store, to_ipv4 = datagram.ip, packet._bytes._store, datagram.ipv6.valid
    start, segment, size = ip.start, ip.payload, OFFSET(ip.end - ip.payload)
    is_icmp, is_udp = datagram.icmp.valid or datagram.icmpv6.valid, datagram.udp.valid
    is_request = datagram.icmp.is_request or datagram.icmpv6.is_request
    has_ports, lacks_checksum = is_udp or datagram.tcp.valid, _lacks_checksum(datagram)
    place = 2 if is_icmp else 6 if is_udp else 16
    has_checksum = place + 2 <= datagram.icmp._room + datagram.icmpv6._room + datagram.ports._room
    before = _covered_sum(packet, start, segment, size, is_icmp, not to_ipv4)
    growth = _replace_header(packet, datagram, flow.src, flow.dst, size)
    segment += growth
    if is_icmp:
        store(segment, 1, (8 * is_request) if to_ipv4 else 129 - is_request)
        store(segment + 4, 2, flow.src_port if is_request else flow.dst_port)
    elif has_ports:
        store(segment, 4, flow.src_port << 16 | flow.dst_port)
    if lacks_checksum and datagram is packet:
        total = packet._sum(segment, size) + address_sum(packet, start, False)
        store(segment + 6, 2, checksum_of(total + Protocol.UDP + size) or 0xFFFF)
    elif (is_icmp or has_ports) and has_checksum:
        old = packet.read(segment + place, u16)
        new = (old + before - _covered_sum(packet, start, segment, size, is_icmp, to_ipv4)) % 0xFFFF
        store(segment + place, 2, (old and (new or 0xFFFF)) if is_udp else new)
    return growth


def _covered_sum(
    packet: Packet, start: int, segment: int, size: int, is_icmp: bool, is_ipv4: bool
) -> int:
    """Of all that a translation changes, of what a transport's checksum covers."""
    if is_icmp:
        return packet._sum(segment, 6) + _icmp_pseudo_sum(packet, start, size, is_ipv4)
    return packet._sum(segment, 4) + address_sum(packet, start, is_ipv4)


def _icmp_pseudo_sum(packet: Packet, start: int, size: int, is_ipv4: bool) -> int:
    return 0 if is_ipv4 else address_sum(packet, start, False) + size + Protocol.ICMPV6


def _replace_header(packet: Packet, datagram: Datagram, src: int, dst: int, size: int) -> int:
    """Options and extension headers go. Return by how much the header grew."""
    ip, store, to_ipv4 = datagram.ip, packet._bytes._store, datagram.ipv6.valid
    start, ttl, protocol, is_fragment = ip.start, ip.ttl, ip.protocol, ip.is_fragment
    v4, v6 = datagram.ipv4, datagram.ipv6
    tos, has_more = (
        (v4.dscp | v6.dscp) << 2 | v4.ecn | v6.ecn,
        is_fragment and not ip._is_last_fragment,
    )
    offset = (
        packet.read(start + ip._fragment_header + 2, u16) >> 3 if to_ipv4 else v4.fragment_offset
    )
    # A datagram that may be fragmented needs an id. Its checksum tells it from others of its burst.
    number = u16(scramble(packet.time ^ packet._sum(ip.payload, 20)))
    growth = (20 if to_ipv4 else 48 if is_fragment else 40) - (ip.payload - start)
    resizing.shift(packet, start, growth)
    if to_ipv4:
        is_large = 20 + size > _LEAST_IPV6_MTU - 20
        flags = _MORE_FRAGMENTS * has_more | offset if is_fragment else _DONT_FRAGMENT * is_large
        number = u16(ip.fragment_id) if is_fragment else 0 if is_large else number
        store(start, 8, 0x45 << 56 | u8(tos) << 48 | u16(20 + size) << 32 | number << 16 | flags)
        store(
            start + 8,
            4,
            ttl << 24 | (Protocol.ICMP if protocol == Protocol.ICMPV6 else protocol) << 16,
        )
        store(start + 12, 8, u32(src) << 32 | u32(dst))
        store(start + 10, 2, checksum_of(packet._sum(start, 20)))
        return growth
    protocol = Protocol.ICMPV6 if protocol == Protocol.ICMP else protocol
    first = _FRAGMENT_HEADER if is_fragment else protocol
    resizing.write_ipv6(packet, start, tos, u16(size + 8 * is_fragment), first, src, dst)
    store(start + 7, 1, ttl)
    if is_fragment:
        store(start + 40, 8, protocol << 56 | (offset << 3 | has_more) << 32 | ip.fragment_id)
    return growth
