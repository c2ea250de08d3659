"""Tunnels that carry whole Ethernet frames, as VXLAN, Geneve and NVGRE do."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataplane.language.packets import resizing
from dataplane.language.packets.header import Header
from dataplane.language.packets.numbers import EtherType, Protocol

if TYPE_CHECKING:
    from dataplane.language.packets.packet import Packet

_ETHERNET = 14


def encapsulate_frame(
    packet: Packet, version: int, src: int, dst: int, header: Header, udp: tuple[int, int] | None
) -> None:
    packet._settle()
    ip_size, udp_size = 20 if version == 4 else 40, 0 if udp is None else 8
    added, load = _ETHERNET + ip_size + udp_size + header._size, packet.length
    had_ip, former_start, segment = packet.ip.valid, packet.ip.start, _ETHERNET + ip_size
    macs, size = (packet.ethernet.dst, packet.ethernet.src), udp_size + header._size + load
    if not packet.ethernet.valid:
        resizing.refuse(packet, "it is no Ethernet frame")
    elif ip_size + size > 0xFFFF:
        resizing.refuse(packet, resizing.TOO_LONG)
    elif resizing.shift(packet, 0, added):
        protocol, store = Protocol.GRE if udp is None else Protocol.UDP, packet._bytes._store
        store(0, 6, macs[0])
        store(6, 6, macs[1])
        store(12, 2, EtherType.IPV4 if version == 4 else EtherType.IPV6)
        if version == 4:
            resizing.write_ipv4(packet, _ETHERNET, 0, ip_size + size, protocol, src, dst)
        else:
            resizing.write_ipv6(packet, _ETHERNET, 0, size, protocol, src, dst)
        if udp is not None:
            store(segment, 6, udp[0] << 32 | udp[1] << 16 | size)
        if udp is not None and version == 6:
            total = packet._sum(_ETHERNET + 8, 32 + size) + Protocol.UDP + size
            store(segment + 6, 2, 0xFFFF - total % 0xFFFF)
        packet._parse_again()
        header._place(segment + udp_size)
        if had_ip:
            packet.inner.extract(former_start + added)


def decapsulate_frame(packet: Packet, start: int) -> None:
    packet._settle()
    end = min(packet.ip.end, packet.captured_length)
    if not (packet.ethernet.valid and packet.ip.valid):
        resizing.refuse(packet, "it is no IP datagram in an Ethernet frame")
    elif packet.ip.is_fragment:
        resizing.refuse(packet, resizing.FRAGMENT)
    elif not packet.ip.payload <= start <= end - _ETHERNET:
        resizing.refuse(packet, "the datagram has no frame there")
    # The outer frame's padding is no part of the inner one.
    elif resizing.shift(packet, end, end - packet.captured_length):
        resizing.shift(packet, 0, -start)
        packet._parse_again()
