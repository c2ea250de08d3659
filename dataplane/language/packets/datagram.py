"""An IP datagram with its transport header, and the upkeep of their checksums."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

from dataplane.language.bits import bits, u8, u32
from dataplane.language.likelihood import mask_if
from dataplane.language.packets import checksums
from dataplane.language.packets.flows import Flow, Flow4
from dataplane.language.packets.ip import Ip
from dataplane.language.packets.numbers import Protocol
from dataplane.language.packets.parts import Cell, Part
from dataplane.language.packets.protocols import Icmp, Icmpv6, IPv4, IPv6, Ports, Sctp, Tcp, Udp

if TYPE_CHECKING:
    from dataplane.language.packets.packet import Packet
    from dataplane.language.packets.protocols import Transport

_DELTA = bits(60)


class Fault(IntEnum):
    """An edit that would corrupt the packet, which is then dropped rather than forwarded."""

    CANNOT_RESIZE = 1
    SCTP_FRAGMENT = 2


class Datagram(Part):
    """A packet is one, and has another in `packet.inner`: a tunnel's load, or an ICMP quote."""

    #: The headers contradict themselves, or stop short. The transport header may be missing.
    malformed = Cell(bool)

    # Writes add up here, and each checksum is touched once, in `_settle_checksums`.
    _header_delta = Cell(_DELTA)
    _pseudo_delta = Cell(_DELTA)
    _segment_delta = Cell(_DELTA)
    _crc_delta = Cell(u32)

    def __init__(self, packet: Packet, name: str) -> None:
        super().__init__(packet, name)
        self._prefix = "" if self is packet else f"{name}."
        self.ipv4 = IPv4(self, "ipv4")
        self.ipv6 = IPv6(self, "ipv6")
        self.ip = Ip(self)
        self.ports = Ports(self, "ports")
        self.tcp = Tcp(self, "tcp")
        self.udp = Udp(self, "udp")
        self.sctp = Sctp(self, "sctp")
        self.icmp = Icmp(self, "icmp")
        self.icmpv6 = Icmpv6(self, "icmpv6")
        self._transports = (self.ports, self.tcp, self.udp, self.sctp, self.icmp, self.icmpv6)
        self._layers = (self.ipv4, self.ipv6, *self._transports)

    @property
    def src_port(self) -> int:
        """The TCP, UDP or SCTP port, or the id of an ICMP request. Otherwise 0."""
        if self.icmp.is_request or self.icmpv6.is_request:
            return self.icmp.id | self.icmpv6.id
        return self.ports.src_port

    @src_port.setter
    def src_port(self, value: int) -> None:
        if self.icmp.is_request or self.icmpv6.is_request:
            self._set_query_id(value)
        self.ports.src_port = value

    @property
    def dst_port(self) -> int:
        """The TCP, UDP or SCTP port, or the id of an ICMP reply. Otherwise 0."""
        if self.icmp.is_reply or self.icmpv6.is_reply:
            return self.icmp.id | self.icmpv6.id
        return self.ports.dst_port

    @dst_port.setter
    def dst_port(self, value: int) -> None:
        if self.icmp.is_reply or self.icmpv6.is_reply:
            self._set_query_id(value)
        self.ports.dst_port = value

    @property
    def flow(self) -> Flow:
        return Flow(self.ip.src, self.ip.dst, self.src_port, self.dst_port, self.ip.protocol)

    @property
    def flow4(self) -> Flow4:
        return Flow4(self.ipv4.src, self.ipv4.dst, self.src_port, self.dst_port, self.ip.protocol)

    @property
    def tcp_flags(self) -> int:
        """`tcp.flags`, which is 0 for other protocols, read without branching on the protocol."""
        return self._packet.read(self.ports.start + 13, u8) & mask_if(self.tcp._room > 13)

    @property
    def is_icmp_error(self) -> bool:
        """Whether this is an ICMP or ICMPv6 error. `packet.inner` is then what it quotes."""
        return self.icmp.is_error or self.icmpv6.is_error

    def extract(self, start: int) -> bool:
        """Parse the IP datagram at offset `start`. For `packet.inner`, in a tunnel."""
        if self is self._packet:
            raise TypeError("the parser has found the outer datagram: use `packet.inner.extract`")
        self._packet._settle()
        self._forget()
        if 0 <= start < self._packet.captured_length:
            version = self._packet.read(start, u8) >> 4
            self._parse(version, start, self._packet._limit(start))
        return self.ip.valid

    def _set_query_id(self, value: int) -> None:
        self.icmp.id = value
        self.icmpv6.id = value

    def _parse(self, version: int, start: int, limit: int) -> None:
        if version == 4:
            self.malformed = not self.ip._parse_v4(start, limit)
        elif version == 6:
            self.malformed = not self.ip._parse_v6(start, limit)
        if self.ip.valid and not self.malformed and not self.ip.is_later_fragment:
            self._parse_transport(min(limit, self.ip.end))

    def _parse_transport(self, limit: int) -> None:
        protocol = self.ip.protocol
        for header in self._transports:
            header.start = self.ip.payload
        if protocol == Protocol.TCP:
            self._find(self.tcp, limit)
        elif protocol == Protocol.UDP:
            self._find(self.udp, limit)
        elif protocol == Protocol.SCTP:
            self._find(self.sctp, limit)
        elif protocol == Protocol.ICMP and self.ipv4.valid:
            self._find(self.icmp, limit)
        elif protocol == Protocol.ICMPV6 and self.ipv6.valid:
            self._find(self.icmpv6, limit)

    def _find(self, header: Transport, limit: int) -> None:
        start = self.ip.payload
        has_ports = isinstance(header, Ports)
        if start + header._size > self.ip.end:
            self.malformed = True
        elif start + (4 if has_ports else 6) <= limit:
            # A capture or an ICMP quote may stop anywhere after the ports, or the query's id.
            header._place_within(start, limit)
            if has_ports:
                # `ports` reaches over the rest of the header too, as far as that was captured.
                self.ports._room = header._room

    def _forget(self) -> None:
        for header in self._layers:
            header.start = header._room = 0
        ip = self.ip
        ip.start = ip.payload = ip.end = ip.protocol = ip.fragment_id = 0
        ip.is_fragment = ip.is_later_fragment = ip._source_routed = self.malformed = False

    def _take_place_of(self, other: Datagram, shift: int) -> None:
        """Describe `other`, whose headers have already moved up by `shift` bytes."""
        for own, theirs in zip(self._layers, other._layers, strict=True):
            own.start, own._room = theirs.start if theirs.valid else 0, theirs._room
        ip, old = self.ip, other.ip
        ip.start, ip.payload, ip.end = old.start + shift, old.payload + shift, old.end + shift
        ip.protocol, ip.fragment_id = old.protocol, old.fragment_id
        ip._fragment_header = old._fragment_header
        ip.is_fragment, ip.is_later_fragment = old.is_fragment, old.is_later_fragment
        ip._source_routed, self.malformed = old._source_routed, other.malformed

    def _bytes_changed(self, offset: int, size: int, old: int, new: int) -> None:
        """Follow a write that was not made through one of this datagram's own headers."""
        ip = self.ip
        if ip.payload <= offset < ip.end:
            self._segment_changed(offset - ip.payload, size, old, new)
        elif ip.start <= offset < ip.payload:
            self._header_delta += checksums.difference(offset - ip.start, size, old, new)

    def _segment_changed(self, start: int, size: int, old: int, new: int) -> None:
        self._segment_delta += checksums.difference(start, size, old, new)
        if self.sctp.valid and old != new:
            bytes_after = self.ip.end - self.ip.payload - start - size
            self._crc_delta ^= checksums.crc32c_difference(old ^ new, size, bytes_after)

    def _settle_checksums(self) -> None:
        if self._header_delta:
            self.ipv4._set_checksum(checksums.adjusted(self.ipv4._checksum, self._header_delta))
        delta = self._segment_delta + self._pseudo_delta
        if delta:
            self._settle_transport(delta)
        self._header_delta = self._pseudo_delta = self._segment_delta = self._crc_delta = 0

    def _settle_transport(self, delta: int) -> None:
        if self.ports.valid and not self.sctp.valid:
            self._settle_tcp_or_udp(delta)
        elif self.icmpv6.valid:
            self.icmpv6._set_checksum(checksums.adjusted(self.icmpv6._checksum, delta))
        elif self.icmp.valid:
            if self._segment_delta:
                self._settle_icmp()
        elif self._crc_delta:
            if self.ip.is_fragment:
                # The correction depends on the whole length, which a first fragment lacks.
                self._packet._fault = Fault.SCTP_FRAGMENT
            self.sctp._set_checksum(self.sctp._checksum ^ self._crc_delta)

    def _settle_tcp_or_udp(self, delta: int) -> None:
        """It does not branch on which, since a mix of the two cannot be predicted."""
        is_udp = self.ip.protocol == Protocol.UDP
        start = 6 if is_udp else 16
        old = self.ports._load(start, 2)
        new = checksums.adjusted(old, delta, is_udp=is_udp)
        if start + 2 <= self.ports._room:
            self.ports._store(start, 2, new)
            self.ports._tell_outer(start, 2, old, new)

    def _settle_icmp(self) -> None:
        checksum = checksums.adjusted(self.icmp._checksum, self._segment_delta) % 0xFFFF
        # With no pseudo-header a message can be all zeros, and then only 0xffff verifies.
        if checksum == 0 and self.icmp._load(0, 2) == 0:
            rest = self.icmp.start + 4
            checksum = 0 if self._packet._sum(rest, self.ip.end - rest) else 0xFFFF
        self.icmp._set_checksum(checksum)
