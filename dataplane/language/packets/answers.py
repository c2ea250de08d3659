"""Turning a packet into the ICMP error that answers it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataplane.language.bits import u16, u32
from dataplane.language.packets import resizing
from dataplane.language.packets.numbers import Protocol

if TYPE_CHECKING:
    from dataplane.language.packets.packet import Packet

_ICMP_SIZE = 8
# An error fits 576 bytes (RFC 1812, section 4.3.2.3), or in IPv6 1,280 (RFC 4443, section 2.4).
_MOST_QUOTED_V4, _MOST_QUOTED_V6 = 576 - 20 - _ICMP_SIZE, 1280 - 40 - _ICMP_SIZE
# Each is a type and a code.
_FRAGMENTATION_NEEDED, _PACKET_TOO_BIG = 0x0304, 0x0200


def too_big(packet: Packet, mtu: int) -> None:
    packet._settle()
    start, is_v4 = packet.ip.start, packet.ipv4.valid
    src, dst = packet.ip.dst, packet.ip.src
    ip_size, most = (20, _MOST_QUOTED_V4) if is_v4 else (40, _MOST_QUOTED_V6)
    quoted = max(min(packet.ip.length, packet.captured_length - start, most), 0)
    if not packet.ip.valid:
        resizing.refuse(packet, resizing.NO_IP)
        return
    if not resizing.move_bytes(packet, start + quoted, start + quoted - packet.captured_length):
        return
    if not resizing.move_bytes(packet, start, ip_size + _ICMP_SIZE):
        return
    # The answer is whole, even if a snap length cut the packet short.
    packet.length = packet.captured_length
    icmp, size = start + ip_size, _ICMP_SIZE + quoted
    if is_v4:
        resizing.write_ipv4(packet, start, 0, 20 + size, Protocol.ICMP, src, dst)
        packet._bytes._store(icmp, 8, _FRAGMENTATION_NEEDED << 48 | u16(mtu))
        total = packet._sum(icmp, size)
    else:
        resizing.write_ipv6(packet, start, 0, size, Protocol.ICMPV6, src, dst)
        packet._bytes._store(icmp, 8, _PACKET_TOO_BIG << 48 | u32(mtu))
        total = packet._sum(start + 8, 32 + size) + Protocol.ICMPV6 + size
    packet._bytes._store(icmp + 2, 2, -total % 0xFFFF)
    packet._reparse(4 if is_v4 else 6, start)
    packet.ethernet.src, packet.ethernet.dst = packet.ethernet.dst, packet.ethernet.src
