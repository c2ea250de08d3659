"""`packet.raw`: edits that adjust no length and no checksum."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dataplane.language.packets import resizing
from dataplane.language.packets.header import size_of
from dataplane.language.packets.parts import OFFSET

if TYPE_CHECKING:
    from dataplane.language.packets.datagram import Datagram
    from dataplane.language.packets.packet import Packet


class Raw:
    """Headers move with their bytes, and keep their meaning until `reparse`."""

    def __init__(self, packet: Packet) -> None:
        self._packet = packet

    def insert(self, offset: int, count: int) -> None:
        """So many zeros."""
        self._resize(offset, OFFSET(count))

    def remove(self, offset: int, count: int) -> None:
        self._resize(offset, -OFFSET(count))

    def write(self, offset: int, kind: Any, value: int) -> None:
        packet = self._packet
        packet._settle()
        packet._is_changed = True
        packet._bytes._store(offset, size_of(kind), kind(value))

    def reparse(self) -> None:
        """Run the standard parser again."""
        self._packet._parse_again()

    def checksum(self, start: int, end: int, added: int = 0) -> int:
        """The Internet checksum of the captured bytes between two offsets, and `added` to them."""
        self._packet._settle()
        return checksum_of(self._packet._sum(start, end - start) + added)

    def compute_checksums(self) -> None:
        """Those of IPv4, TCP, UDP and ICMP, in `inner` too, where all that they cover is there."""
        self._packet._settle()
        self._packet._is_changed = True
        for datagram in (self._packet.inner, self._packet):
            _compute(self._packet, datagram)

    def _resize(self, offset: int, change: int) -> None:
        packet = self._packet
        packet._settle()
        if not resizing.shift(packet, offset, change):
            return
        packet.link_end = _moved(packet.link_end, offset, change)
        packet._ethertype_start = _moved(packet._ethertype_start, offset, change)
        for ip in (packet.ip, packet.inner.ip):
            ip.start, ip.payload = (
                _moved(ip.start, offset, change),
                _moved(ip.payload, offset, change),
            )
            ip.end = _moved(ip.end, offset, change) if ip.end > offset else ip.end


def checksum_of(total: int) -> int:
    """Of a sum of 16-bit words. Only words that are all zero give 0xffff."""
    return -total % 0xFFFF if total else 0xFFFF


def _moved(place: int, offset: int, change: int) -> int:
    return max(place + change, offset) if place >= offset else place


def _compute(packet: Packet, datagram: Datagram) -> None:
    ip, store = datagram.ip, packet._bytes._store
    if datagram.ipv4.complete and ip.payload <= packet.captured_length:
        store(ip.start + 10, 2, 0)
        store(ip.start + 10, 2, checksum_of(packet._sum(ip.start, ip.payload - ip.start)))
    is_icmp = datagram.icmp.valid or datagram.icmpv6.valid
    # An error's quote ends with the error.
    is_whole = ip.end <= packet._limit(ip.start) and not (ip.is_fragment or ip._source_routed)
    if not (is_whole and (is_icmp or datagram.tcp.complete or datagram.udp.complete)):
        return
    field = ip.payload + (2 if is_icmp else 6 if datagram.udp.valid else 16)
    store(field, 2, 0)
    total = packet._sum(ip.payload, ip.end - ip.payload)
    if not datagram.icmp.valid:
        total += address_sum(packet, ip.start, datagram.ipv4.valid)
        total += ip.protocol + OFFSET(ip.end - ip.payload)
    checksum = checksum_of(total)
    store(field, 2, 0xFFFF if datagram.udp.valid and checksum == 0 else checksum)


def address_sum(packet: Packet, start: int, is_ipv4: bool) -> int:
    """Of the IP header at `start`."""
    return packet._sum(start + (12 if is_ipv4 else 8), 8 if is_ipv4 else 32)
