"""Splitting an IPv6 packet that has a fragment header into smaller fragments (RFC 8200, 4.5)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataplane.language.bits import u16
from dataplane.language.packets.numbers import Protocol

if TYPE_CHECKING:
    from dataplane.language.packets.packet import Packet

LEAST_MTU, FRAGMENT_HEADER = 1280, 44
_HEADERS = 48
MAX_FRAGMENTS = 0xFFFF // (LEAST_MTU - _HEADERS) + 1


def make_fragments(packet: Packet, way: int) -> None:
    """Copies take all but the last piece. Bytes are reached directly, as no parser follows."""
    packet._parse_anew()
    start, store = packet.ip.start, packet._bytes._store
    size, step = packet.ipv6.payload_length, packet._mtu - _HEADERS & ~7
    next_header = packet.read(start + 6, u16) >> 8
    is_whole = packet.ipv6.complete and start + 40 + size <= packet.captured_length
    if not is_whole or 40 + size <= packet._mtu or packet.malformed:
        return
    if next_header != FRAGMENT_HEADER:
        if next_header not in _TRANSPORTS or not packet._resize(start + 40, 8):
            return
        packet._bytes._room = packet.captured_length
        store(start + 6, 1, FRAGMENT_HEADER)
        store(start + 40, 8, next_header << 56 | packet._fragment_id)
        size += 8
    left, position = size - 8, packet.read(start + 42, u16)
    for _ in range(MAX_FRAGMENTS):
        if left <= step:
            break
        store(start + 4, 2, 8 + step)
        store(start + 42, 2, u16(position | 1))
        packet._copy(way, start + _HEADERS + step)
        packet._resize(start + _HEADERS, -step)
        left, position = u16(left - step), u16(position + step)
    store(start + 4, 2, u16(8 + left))
    store(start + 42, 2, position)


_TRANSPORTS = (Protocol.TCP, Protocol.UDP, Protocol.ICMPV6)
