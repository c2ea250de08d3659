"""The packet that an NF's `process` receives."""

from typing import Any, ClassVar

from dataplane.errors import LateenError
from dataplane.language.bits import Bits, Time, u8, u16, u32
from dataplane.language.packets import answers, link, resizing
from dataplane.language.packets.datagram import Datagram, Fault
from dataplane.language.packets.flows import AnyFlow, FiveTuple, Flow4
from dataplane.language.packets.header import Header
from dataplane.language.packets.numbers import EtherType
from dataplane.language.packets.parts import MAX_LENGTH, OFFSET, Cell, Part
from dataplane.language.packets.protocols import DatagramHeader, Ethernet, Vlan
from dataplane.language.records import declared_fields
from dataplane.language.verdicts import TO_CONTROLLER, Verdict, drop, forward


class Packet(Datagram):
    """A parsed packet.

    To parse more, subclass it: annotate further headers, and integers to keep beside the packet,
    and override `parse`.
    """

    _declared: ClassVar[dict[str, type[Header]]] = {}

    #: Nanoseconds. In a replay it is the capture's time, held still where that runs backwards.
    time = Cell(Time)
    #: The bytes on the wire, and those that were captured.
    length = Cell(OFFSET)
    captured_length = Cell(OFFSET)
    link_type = Cell(u16)
    #: Where the link layer, with its VLAN tags, ends.
    link_end = Cell(OFFSET)

    _has_ethertype = Cell(bool)
    _ethertype_start = Cell(OFFSET)
    _link_holds_length = Cell(bool)
    _fault = Cell(u8)

    def __init_subclass__(cls) -> None:
        cls._declared = {
            name: kind
            for base in reversed(cls.__bases__)
            for name, kind in getattr(base, "_declared", {}).items()
        }
        for name, declared in declared_fields(cls).items():
            cls._declare(name, declared)

    @classmethod
    def _declare(cls, name: str, declared: Any) -> None:
        where = f"{cls.__name__}.{name}"
        if name in dir(Packet()):
            raise LateenError(f"{where}: a packet already has `{name}`. Choose another name.")
        if declared is bool or (isinstance(declared, Bits) and declared.width <= 64):
            cell = Cell(declared)
            cell.__set_name__(cls, name)
            setattr(cls, name, cell)
        elif not (isinstance(declared, type) and issubclass(declared, Header)):
            raise LateenError(f"{where} needs a Header, or an integer type of at most 64 bits")
        elif issubclass(declared, DatagramHeader):
            raise LateenError(f"{where}: a tunnel's IP headers are in `packet.inner`")
        else:
            cls._declared[name] = declared

    def __init__(self) -> None:
        self._parts: list[Part] = []
        self._data = bytearray()
        self._capacity = 0
        super().__init__(self, "packet")
        self.inner = Datagram(self, "inner")
        self.ethernet = Ethernet(self, "ethernet")
        self.vlan = Vlan(self, "vlan")
        self.inner_vlan = Vlan(self, "inner_vlan")
        for name, kind in self._declared.items():
            setattr(self, name, kind(self, name))
        self._headers = tuple(part for part in self._parts if isinstance(part, Header))
        self._bytes = Header(self, "bytes")

    def parse(self) -> None:
        """Extract your own headers. It runs after the standard parser, and before `process`."""

    @property
    def ethertype(self) -> int:
        """What follows the link layer and its tags, or 0 on a link that does not say."""
        return self.read(self._ethertype_start, u16) if self._has_ethertype else 0

    @ethertype.setter
    def ethertype(self, value: int) -> None:
        if self._has_ethertype:
            self._bytes._store(self._ethertype_start, 2, u16(value))

    def conversation(self, kind: type[AnyFlow]) -> AnyFlow:
        """The packet's `Flow` or `Flow4`. An ICMP error counts as a reply to what it quotes."""
        if self._answers_its_quote:
            return _flow_of(self.inner, kind).reversed()
        return _flow_of(self, kind)

    def translate(self, flow: FiveTuple) -> None:
        """Rewrite addresses and ports, in an ICMP error's quote too, to give this conversation."""
        if self._answers_its_quote:
            # The error may come from a router, whose address stays unless the source is hidden.
            src = self.ip.src if _flow_of(self.inner, type(flow)).dst == flow.src else flow.src
            _set_flow(self.inner, flow.reversed())
            self.ip.src, self.ip.dst = src, flow.dst
        else:
            _set_flow(self, flow)

    def read(self, offset: int, kind: Any) -> int:
        """The big-endian integer at `offset`, or 0 past the captured bytes."""
        return self._bytes._load(offset, _size_of(kind))

    def write(self, offset: int, kind: Any, value: int) -> None:
        """Store a big-endian integer at `offset`, if it is within the captured bytes."""
        self._bytes._write(offset, _size_of(kind), kind(value))

    def push_vlan(self, vlan_id: int, priority: int = 0, tpid: int = EtherType.VLAN) -> None:
        """Add an outermost VLAN tag to an Ethernet frame."""
        if not self.ethernet.valid:
            resizing.refuse(self)
        elif self._splice(12, 4):
            self._bytes._store(12, 4, u32(tpid << 16 | (priority & 7) << 13 | vlan_id & 0xFFF))
            link.parse_link(self)

    def pop_vlan(self) -> None:
        """Remove an Ethernet frame's outermost VLAN tag, if it has one."""
        if self.ethernet.valid and self.vlan.complete and self._splice(12, -4):
            link.parse_link(self)

    def encapsulate_ipv4(self, src: int, dst: int, udp: tuple[int, int] | None = None) -> None:
        """Wrap the datagram in IPv4, and in UDP given its two ports. It becomes `inner`."""
        resizing.encapsulate(self, 4, src, dst, udp)

    def encapsulate_ipv6(self, src: int, dst: int, udp: tuple[int, int] | None = None) -> None:
        """As `encapsulate_ipv4`."""
        resizing.encapsulate(self, 6, src, dst, udp)

    def decapsulate(self) -> None:
        """Unwrap `inner`, which becomes the packet's own datagram."""
        resizing.decapsulate(self)

    def answer_too_big(self, mtu: int) -> None:
        """Become the ICMP or ICMPv6 error that tells the packet's sender to keep within `mtu`."""
        answers.too_big(self, mtu)

    def to_controller(self) -> Verdict:
        """The verdict that hands the packet to a P4Runtime controller. It counts as a drop."""
        self._settle()
        return drop(TO_CONTROLLER)

    @property
    def _answers_its_quote(self) -> bool:
        sound = self.inner.ipv4.complete or self.inner.ipv6.complete
        return (
            self.is_icmp_error
            and sound
            and not (self.inner.malformed or self.inner.ip.is_later_fragment)
            and self.inner.ip.src == self.ip.dst
        )

    def _begin(self, data: bytes, length: int, time: int, link_type: int) -> None:
        """Stand for a new packet. Compiled targets set the same four cells."""
        for part in self._parts:
            part._cells.clear()
        self._data = bytearray(data)
        self._capacity = len(data) + resizing.HEADROOM
        self.captured_length = len(data)
        self.length = min(max(length, len(data)), MAX_LENGTH)
        self.time = time
        self.link_type = link_type

    def _parse_frame(self) -> bool:
        """The standard parser. Return whether it knows the link type."""
        self._bytes._room = self.captured_length
        link.parse_link(self)
        version, start = link.find_ip(self)
        self._parse_with_quote(version, start)
        return self.link_type in link.KNOWN_LINKS

    def _parse_with_quote(self, version: int, start: int) -> None:
        self._parse(version, start, self.captured_length)
        if self.is_icmp_error:
            limit = min(self.captured_length, self.ip.end)
            self.inner._parse(4 if self.ipv4.valid else 6, self.ip.payload + 8, limit)

    def _reparse(self, version: int, start: int) -> None:
        self._forget()
        self.inner._forget()
        self._parse_with_quote(version, start)

    def _limit(self, start: int) -> int:
        """How far a header at `start` may reach: padding is no part of a datagram."""
        if self.ip.valid and self.ip.start <= start <= self.ip.end:
            return min(self.captured_length, self.ip.end)
        return self.captured_length

    def _splice(self, offset: int, change: int) -> bool:
        return resizing.splice(self, offset, change)

    def _settle(self) -> None:
        # Inner first: its checksums are among the bytes that the outer ones cover.
        self.inner._settle_checksums()
        self._settle_checksums()

    def _finish(self) -> Verdict:
        self._settle()
        if self._fault == Fault.CANNOT_RESIZE:
            return drop("cannot resize")
        if self._fault == Fault.SCTP_FRAGMENT:
            return drop("cannot rewrite fragmented SCTP")
        return forward()

    # The compiler has an instruction for each of these two.

    def _sum(self, start: int, count: int) -> int:
        """The sum of the 16-bit words in the captured part of a span."""
        span = self._data[start : start + count] if start >= 0 and count > 0 else b""
        return (sum(span[0::2]) << 8) + sum(span[1::2])

    def _resize(self, offset: int, change: int) -> bool:
        size = len(self._data)
        if not 0 <= offset <= size + min(change, 0) or size + change > self._capacity:
            return False
        self._data[offset : offset + max(-change, 0)] = bytes(max(change, 0))
        self.captured_length += change
        self.length += change
        return True


def _flow_of(datagram: Datagram, kind: type[AnyFlow]) -> AnyFlow:
    return datagram.flow4 if kind is Flow4 else datagram.flow  # type: ignore[return-value]


def _set_flow(datagram: Datagram, flow: FiveTuple) -> None:
    header = datagram.ipv4 if type(flow) is Flow4 else datagram.ip
    header.src, header.dst = flow.src, flow.dst
    datagram.src_port, datagram.dst_port = flow.src_port, flow.dst_port


def _size_of(kind: Any) -> int:
    if not isinstance(kind, Bits) or kind.width % 8 or kind.width > 64:
        raise TypeError("a packet is read and written in whole bytes, from u8 to u64")
    return kind.width // 8
