"""The standard headers, and which checksums cover each."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from dataplane.language.bits import u1, u2, u3, u4, u6, u8, u12, u13, u16, u20, u32, u48, u128
from dataplane.language.packets import options
from dataplane.language.packets.checksums import difference
from dataplane.language.packets.header import Field, Header, WideField
from dataplane.language.packets.parts import FIRST_OPTION

if TYPE_CHECKING:
    from dataplane.language.packets.datagram import Datagram


class Ethernet(Header):
    dst: u48
    src: u48
    ethertype: u16


class Vlan(Header):
    priority: u3
    drop_eligible: u1
    id: u12
    ethertype: u16


class ChecksumField(Field):
    """A checksum catches up with earlier writes before it is read or replaced."""

    def __get__(self, header: Header, owner: type | None = None) -> int:
        header._packet._settle()
        return header._load(self.start, self.size)

    def __set__(self, header: DatagramHeader, value: int) -> None:  # type: ignore[override]
        header._packet._settle()
        header._set_checksum(value & self.mask)


class DatagramHeader(Header):
    """A header that the parser finds in an IP datagram."""

    _checksum_start: ClassVar[int]
    _checksum_size: ClassVar[int]

    def __init__(self, datagram: Datagram, name: str) -> None:
        super().__init__(datagram._packet, datagram._prefix + name)
        self._datagram = datagram

    @classmethod
    def _make_field(cls, name: str, position: int, kind: object) -> Field | WideField:
        if name != "checksum":
            return super()._make_field(name, position, kind)
        field = ChecksumField(position, 32 if kind == u32 else 16)
        cls._checksum_start, cls._checksum_size = field.start, field.size
        return field

    def extract(self, start: int) -> bool:
        raise TypeError("the parser finds this header. For a tunnel, use `packet.inner.extract`.")

    def push(self, start: int, extra: int = 0) -> None:
        raise TypeError("IP and UDP headers are pushed with `packet.encapsulate_ipv4` or `_ipv6`")

    def pop(self) -> None:
        raise TypeError("IP and UDP headers are popped with `packet.decapsulate`")

    @property
    def _checksum(self) -> int:
        return self._load(self._checksum_start, self._checksum_size)

    def _set_checksum(self, new: int) -> None:
        if self._checksum_start + self._checksum_size <= self._room:
            old = self._checksum
            self._store(self._checksum_start, self._checksum_size, new)
            self._tell_outer(self._checksum_start, self._checksum_size, old, new)

    def _tell_outer(self, start: int, size: int, old: int, new: int) -> None:
        if self._datagram is not self._packet:
            self._packet._bytes_changed(self.start + start, size, old, new)


class WithOptions(DatagramHeader):
    def option(self, kind: int) -> int | None:
        """The offset of the first option of this kind, if all of it is there."""
        end = min(self.end, self._packet._limit(self.start)) if self.complete else 0
        return options.find(self._packet, self.start + options.FIXED_SIZE, end, kind)

    def erase_option(self, kind: int) -> None:
        """Write no-operations over it."""
        if (option := self.option(kind)) is not None:
            options.erase(self._packet, option)

    def push_option(self, header: Header) -> bool:
        """Insert your header, of whole words, as the first option. False if there is no room."""
        if header._size % 4:
            raise TypeError("options fill words of 4 bytes. Add no-operations, which are 1.")
        start = self.start + options.FIXED_SIZE
        if not (self.is_whole and self.end - start + header._size <= options.MOST_BYTES):
            return False
        if not self._insert_option(header, start):
            return False
        header._place(start)
        return True

    def _insert_option(self, header: Header, start: int) -> bool:
        return header._insert(start, 0, FIRST_OPTION)


class IPv4(WithOptions):
    version: u4
    ihl: u4
    dscp: u6
    ecn: u2
    total_length: u16
    id: u16
    reserved: u1
    dont_fragment: u1
    more_fragments: u1
    fragment_offset: u13
    ttl: u8
    protocol: u8
    checksum: u16
    src: u32
    dst: u32

    @property
    def end(self) -> int:
        return self.start + 4 * self.ihl

    def _changed(self, start: int, size: int, old: int, new: int) -> None:
        datagram, delta = self._datagram, difference(start, size, old, new)
        datagram._header_delta += delta
        if start == 12 or (start == 16 and not datagram.ip._source_routed):
            datagram._pseudo_delta += delta
        self._tell_outer(start, size, old, new)


class IPv6(DatagramHeader):
    version: u4
    dscp: u6
    ecn: u2
    flow_label: u20
    payload_length: u16
    next_header: u8
    hop_limit: u8
    src: u128
    dst: u128

    def extension(self, kind: int) -> int | None:
        """The offset of the first extension header of this kind."""
        return self._datagram.ip._find_extension(kind) if self.valid else None

    def _changed(self, start: int, size: int, old: int, new: int) -> None:
        datagram = self._datagram
        if 8 <= start < 24 or (start >= 24 and not datagram.ip._source_routed):
            datagram._pseudo_delta += difference(start, size, old, new)
        self._tell_outer(start, size, old, new)


class Transport(DatagramHeader):
    """A header at the start of a datagram's payload."""

    def _changed(self, start: int, size: int, old: int, new: int) -> None:
        self._datagram._segment_changed(start, size, old, new)
        self._tell_outer(start, size, old, new)


class Ports(Transport):
    """The four bytes that TCP, UDP and SCTP have in common."""

    src_port: u16
    dst_port: u16


class Tcp(Ports, WithOptions):
    seq: u32
    ack: u32
    data_offset: u4
    reserved: u4
    flags: u8
    window: u16
    checksum: u16
    urgent: u16

    @property
    def end(self) -> int:
        return self.start + 4 * max(self.data_offset, 5)

    def _insert_option(self, header: Header, start: int) -> bool:
        words = max(self.data_offset, 5) + header._size // 4
        if not header._insert(start, 0):
            return False
        self.data_offset = words
        return True


class Udp(Ports):
    length: u16
    checksum: u16

    def _changed(self, start: int, size: int, old: int, new: int) -> None:
        super()._changed(start, size, old, new)
        if start == 4:
            # The pseudo-header repeats the length.
            self._datagram._pseudo_delta += difference(0, size, old, new)


class Sctp(Ports):
    verification_tag: u32
    checksum: u32


class IcmpLayout(Transport):
    """What ICMP and ICMPv6 have in common. The last two fields have these names in a query."""

    type: u8
    code: u8
    checksum: u16
    id: u16
    sequence: u16


class Icmp(IcmpLayout):
    @property
    def is_request(self) -> bool:
        """Echo or timestamp."""
        return self.valid and self.type in (8, 13)

    @property
    def is_reply(self) -> bool:
        return self.valid and self.type in (0, 14)

    @property
    def is_error(self) -> bool:
        """Unreachable, source quench, redirect, time exceeded or parameter problem."""
        return self.valid and self.type in (3, 4, 5, 11, 12)


class Icmpv6(IcmpLayout):
    @property
    def is_request(self) -> bool:
        return self.valid and self.type == 128

    @property
    def is_reply(self) -> bool:
        return self.valid and self.type == 129

    @property
    def is_error(self) -> bool:
        """Unreachable, packet too big, time exceeded or parameter problem."""
        return self.valid and 1 <= self.type <= 4
