"""The network layer: one view of IPv4 and IPv6, and their parsers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataplane.language.bits import IPV4_MAPPED, join128, u8, u16, u32
from dataplane.language.packets.numbers import Protocol
from dataplane.language.packets.parts import OFFSET, Cell, Part

if TYPE_CHECKING:
    from dataplane.language.packets.datagram import Datagram

MAX_EXTENSION_HEADERS = 8

_HOP_BY_HOP, _ROUTING, _FRAGMENT, _DESTINATION_OPTIONS = 0, 43, 44, 60
_EXTENSIONS = (_HOP_BY_HOP, _ROUTING, _FRAGMENT, Protocol.AH, _DESTINATION_OPTIONS)
_END_OF_OPTIONS, _NO_OPERATION, _LOOSE_ROUTE, _STRICT_ROUTE = 0, 1, 131, 137


class Ip(Part):
    """`packet.ip`: whichever IP header the packet has."""

    #: Where the header, the payload after any options or extensions, and the padding begin.
    start = Cell(OFFSET)
    payload = Cell(OFFSET)
    end = Cell(OFFSET)
    #: The payload's protocol, past IPv6's extension headers.
    protocol = Cell(u8)
    is_fragment = Cell(bool)
    #: A fragment other than the first has no transport header.
    is_later_fragment = Cell(bool)
    fragment_id = Cell(u32)
    # Where IPv6's fragment header lies, from `start`.
    _fragment_header = Cell(OFFSET)
    # The pseudo-header of a source-routed packet holds the route's end, not `dst`.
    _source_routed = Cell(bool)

    def __init__(self, datagram: Datagram) -> None:
        super().__init__(datagram._packet, datagram._prefix + "ip")
        self._v4 = datagram.ipv4
        self._v6 = datagram.ipv6

    @property
    def valid(self) -> bool:
        return self._v4.valid or self._v6.valid

    @property
    def length(self) -> int:
        """The datagram's bytes on the wire, without link headers or padding."""
        return max(self.end - self.start, 0)

    @property
    def src(self) -> int:
        """An `Address`. Writing one keeps the packet's IP version."""
        return join128(0, IPV4_MAPPED | self._v4.src) if self._v4.valid else self._v6.src

    @src.setter
    def src(self, value: int) -> None:
        self._v4.src = value
        self._v6.src = value

    @property
    def dst(self) -> int:
        return join128(0, IPV4_MAPPED | self._v4.dst) if self._v4.valid else self._v6.dst

    @dst.setter
    def dst(self, value: int) -> None:
        self._v4.dst = value
        self._v6.dst = value

    @property
    def ttl(self) -> int:
        return self._v4.ttl | self._v6.hop_limit

    @ttl.setter
    def ttl(self, value: int) -> None:
        self._v4.ttl = value
        self._v6.hop_limit = value

    @property
    def _is_last_fragment(self) -> bool:
        if self._v4.valid:
            return not self._v4.more_fragments
        return self._packet.read(self.start + self._fragment_header + 3, u8) & 1 == 0

    def _set_fragment_id(self, value: int) -> None:
        self.fragment_id = self._v4.id = value
        if self._v6.valid:
            self._packet.write(self.start + self._fragment_header + 4, u32, value)

    def _parse_v4(self, start: int, limit: int) -> bool:
        """Return whether the header is sound."""
        header = self._v4
        header._place_within(start, limit)
        self._measure(start, header.total_length, header.total_length)
        self.payload = header.end
        self.protocol = header.protocol
        self.is_later_fragment = header.fragment_offset != 0
        self.is_fragment = header.more_fragments or self.is_later_fragment
        self.fragment_id = header.id
        if header.ihl > 5:
            self._source_routed = self._has_source_route()
        return header.complete and header.version == 4 and start + 20 <= self.payload <= self.end

    def _has_source_route(self) -> bool:
        packet, option = self._packet, self.start + 20
        for _ in range(40):
            kind, length = packet.read(option, u8), packet.read(option + 1, u8)
            if option >= self.payload or kind == _END_OF_OPTIONS:
                break
            if kind in (_LOOSE_ROUTE, _STRICT_ROUTE):
                return packet.read(option + 2, u8) <= length
            option = u16(option + (1 if kind == _NO_OPERATION else max(length, 2)))
        return False

    def _parse_v6(self, start: int, limit: int) -> bool:
        """Return whether the header and its extensions are sound."""
        header = self._v6
        header._place_within(start, limit)
        self._measure(start, header.payload_length, 40 + header.payload_length)
        self.payload = header.end
        self.protocol = header.next_header
        if not header.complete or header.version != 6:
            return False
        for _ in range(MAX_EXTENSION_HEADERS + 1):
            if self.protocol not in _EXTENSIONS or self.is_later_fragment:
                return self.payload <= self.end
            if self.payload + 8 > min(limit, self.end):
                break
            self._skip_extension()
        return False

    def _skip_extension(self) -> None:
        packet, at = self._packet, self.payload
        length = packet.read(at + 1, u8)
        if self.protocol == _FRAGMENT:
            position = packet.read(at + 2, u16)
            self.is_later_fragment = position >> 3 != 0
            self.is_fragment = position & 0xFFF9 != 0
            self.fragment_id = packet.read(at + 4, u32)
            self._fragment_header = at - self.start
            self.payload = at + 8
        elif self.protocol == Protocol.AH:
            self.payload = at + 4 * (length + 2)
        else:
            if self.protocol == _ROUTING and packet.read(at + 3, u8) != 0:
                self._source_routed = True
            self.payload = at + 8 * (length + 1)
        self.protocol = packet.read(at, u8)

    def _find_extension(self, wanted: int) -> int | None:
        kind, at = self._v6.next_header, self.start + 40
        for _ in range(MAX_EXTENSION_HEADERS):
            if at >= self.payload:
                break
            if kind == wanted:
                return at
            length = self._packet.read(at + 1, u8)
            size = 4 * (length + 2) if kind == Protocol.AH else 8 * (length + 1)
            kind, at = self._packet.read(at, u8), OFFSET(at + (8 if kind == _FRAGMENT else size))
        return None

    def _measure(self, start: int, length_field: int, length: int) -> None:
        self.start = start
        # Segmentation offload leaves the length at 0: the datagram then fills the frame.
        self.end = start + length if length_field else self._packet.length
