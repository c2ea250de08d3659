"""The packet that an NF's `process` receives."""

from typing import Any, ClassVar

from dataplane.errors import LateenError
from dataplane.language.bits import Bits, Time, bits, u8, u16, u32, u64
from dataplane.language.likelihood import rarely
from dataplane.language.packets import (
    answers,
    copies,
    fragmenting,
    frame_tunnels,
    link,
    options,
    resizing,
    versions,
)
from dataplane.language.packets.datagram import Datagram, Fault
from dataplane.language.packets.flows import AnyFlow, FiveTuple, Flow, Flow4
from dataplane.language.packets.header import Header, size_of
from dataplane.language.packets.numbers import EtherType, TcpFlag
from dataplane.language.packets.parts import MAX_LENGTH, NO_OPTIONS, OFFSET, Cell, Part
from dataplane.language.packets.protocols import DatagramHeader, Ethernet, Vlan
from dataplane.language.packets.raw import Raw
from dataplane.language.packets.stack import Stack
from dataplane.language.records import declared_fields
from dataplane.language.verdicts import (
    FRAGMENT,
    MIRROR,
    TO_CONTROLLER,
    Verdict,
    drop,
    forward,
    way_to,
)

MAX_MATCHED = 1024
#: A subclass's own headers and integers may have these names, which came after the first release.
_MAY_BE_HIDDEN = (
    *("hold", "raw", "matches", "payload_start", "payload_end", "ingress_port", "egress_port"),
    *("is_mirrored", "recirculations", "mirror", "turn_around", "fragment_ipv6"),
)
_PORT = bits(9)


class Packet(Datagram):
    """A parsed packet.

    To parse more, subclass it: annotate further headers, and integers to keep beside the packet,
    and override `parse`.
    """

    _declared: ClassVar[dict[str, type[Header] | type[Stack[Any]]]] = {}
    #: The names of the integers that subclasses keep beside the packet.
    _integers: ClassVar[tuple[str, ...]] = ()

    #: Nanoseconds. In a replay it is the capture's time, held still where that runs backwards.
    time = Cell(Time)
    #: The bytes on the wire, and those that were captured.
    length = Cell(OFFSET)
    captured_length = Cell(OFFSET)
    link_type = Cell(u16)
    #: Where the link layer, with its VLAN tags, ends.
    link_end = Cell(OFFSET)
    ingress_port = Cell(_PORT)
    #: How many times it has been through `process` already.
    recirculations = Cell(u8)
    #: In the egress stage: where this copy leaves, and whether `mirror` made it.
    egress_port = Cell(_PORT)
    is_mirrored = Cell(bool)

    _has_ethertype = Cell(bool)
    _ethertype_start = Cell(OFFSET)
    _link_holds_length = Cell(bool)
    _fault = Cell(u8)
    _is_changed = Cell(bool)
    _has_copies = Cell(bool)
    _mirrors = Cell(u8)
    #: For a multicast: a bit for each of the ports, in order.
    _members = Cell(u64)
    _mtu = Cell(u16)
    _fragment_id = Cell(u32)

    def __init_subclass__(cls) -> None:
        cls._declared = {
            name: kind
            for base in reversed(cls.__bases__)
            for name, kind in getattr(base, "_declared", {}).items()
        }
        inherited = (name for base in cls.__bases__ for name in getattr(base, "_integers", ()))
        cls._integers = tuple(dict.fromkeys(inherited))
        for name, declared in declared_fields(cls).items():
            cls._declare(name, declared)

    @classmethod
    def _declare(cls, name: str, declared: Any) -> None:
        where = f"{cls.__name__}.{name}"
        if name in dir(Packet()) and name not in _MAY_BE_HIDDEN:
            raise LateenError(f"{where}: a packet already has `{name}`. Choose another name.")
        if declared is bool or (isinstance(declared, Bits) and declared.width <= 64):
            cell = Cell(declared)
            cell.__set_name__(cls, name)
            setattr(cls, name, cell)
            cls._integers += (name,)
        elif not (isinstance(declared, type) and issubclass(declared, Header | Stack)):
            raise LateenError(
                f"{where} needs a Header, a Stack, or an integer type of at most 64 bits"
            )
        elif issubclass(declared, DatagramHeader):
            raise LateenError(f"{where}: a tunnel's IP headers are in `packet.inner`")
        else:
            cls._declared[name] = declared
            if name in _MAY_BE_HIDDEN:
                setattr(cls, name, None)

    def __init__(self) -> None:
        self._parts: list[Part] = []
        self._data = bytearray()
        self._capacity = 0
        self._copies = copies.Copies()
        super().__init__(self, "packet")
        self.inner = Datagram(self, "inner")
        self.ethernet = Ethernet(self, "ethernet")
        self.vlan = Vlan(self, "vlan")
        self.inner_vlan = Vlan(self, "inner_vlan")
        for name, kind in self._declared.items():
            setattr(self, name, kind(self, name))
        self._headers = tuple(part for part in self._parts if isinstance(part, Header))
        self._bytes, self._raw = Header(self, "bytes"), Raw(self)

    def parse(self) -> None:
        """Extract your own headers. It runs after the standard parser, and before `process`."""

    @property
    def ethertype(self) -> int:
        """What follows the link layer and its tags, or 0 on a link that does not say."""
        return self.read(self._ethertype_start, u16) if self._has_ethertype else 0

    @ethertype.setter
    def ethertype(self, value: int) -> None:
        if self._has_ethertype:
            self._is_changed = True
            self._bytes._store(self._ethertype_start, 2, u16(value))

    @property
    def raw(self) -> Raw:
        return self._raw

    @property
    def payload_start(self) -> int:
        """Past the TCP, UDP or ICMP header; or else past the IP header, or the link's."""
        if not self.ip.valid:
            return self.link_end
        is_short = self.udp.valid or self.icmp.valid or self.icmpv6.valid
        return self.tcp.end if self.tcp.valid else self.ip.payload + 8 * is_short

    @property
    def payload_end(self) -> int:
        """Of the captured bytes, less any padding."""
        return self._limit(self.ip.start)

    def matches(self, offset: int, text: bytes, *, ignore_case: bool = False) -> bool:
        """Whether these constant bytes are at `offset`. Padding does not count."""
        difference, words = 0, words_of(text, ignore_case)
        for place, size, word, mask in words:
            difference |= (self._bytes._load(offset + place, size) | mask) ^ word
        return difference == 0 and 0 <= offset <= self._limit(offset) - words[-1][0] - words[-1][1]

    def conversation(self, kind: type[AnyFlow]) -> AnyFlow:
        """The packet's `Flow` or `Flow4`. An ICMP error counts as a reply to what it quotes."""
        if self.answers_its_quote:
            return _flow_of(self.inner, kind).reversed()
        return _flow_of(self, kind)

    def translate(self, flow: FiveTuple) -> None:
        """Rewrite addresses and ports, in an ICMP error's quote too, to give this conversation."""
        if self.answers_its_quote:
            # The error may come from a router, whose address stays unless the source is hidden.
            src = self.ip.src if _flow_of(self.inner, type(flow)).dst == flow.src else flow.src
            _set_flow(self.inner, flow.reversed())
            self.ip.src, self.ip.dst = src, flow.dst
        else:
            _set_flow(self, flow)

    def translate_source(self, address: int, port: int) -> None:
        """As `translate`, for an IPv4 conversation's source alone."""
        self.ipv4.src = address
        if self.answers_its_quote:
            self.inner.ipv4.dst, self.inner.dst_port = address, port
        else:
            self.src_port = port

    def translate_destination(self, address: int, port: int) -> None:
        """As `translate`, for an IPv4 conversation's destination alone."""
        if self.answers_its_quote:
            self.inner.ipv4.src, self.inner.src_port = address, port
        else:
            self.dst_port = port
        self.ipv4.dst = address

    def clamp_mss(self, most: int) -> None:
        """Lower the segment size that a SYN or SYN-ACK announces, if it is above `most`."""
        if rarely(self.tcp_flags & TcpFlag.SYN):
            options.clamp_mss(self, most)

    def read(self, offset: int, kind: Any) -> int:
        """The big-endian integer at `offset`, or 0 past the captured bytes."""
        return self._bytes._load(offset, size_of(kind))

    def write(self, offset: int, kind: Any, value: int) -> None:
        """Store a big-endian integer at `offset`, if it is within the captured bytes."""
        self._bytes._write(offset, size_of(kind), kind(value))

    def push_vlan(self, vlan_id: int, priority: int = 0, tpid: int = EtherType.VLAN) -> None:
        """Add an outermost VLAN tag to an Ethernet frame."""
        if not self.ethernet.valid:
            resizing.refuse(self, "it is no Ethernet frame")
        elif self._splice(12, 4):
            self._bytes._store(12, 4, u32(tpid << 16 | (priority & 7) << 13 | vlan_id & 0xFFF))
            link.parse_link(self)

    def pop_vlan(self) -> None:
        """Remove an Ethernet frame's outermost VLAN tag, if it has one."""
        if self.ethernet.valid and self.vlan.complete and self._splice(self.vlan.start - 2, -4):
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

    def encapsulate_frame_ipv4(
        self, src: int, dst: int, header: Header, udp: tuple[int, int] | None = None
    ) -> None:
        """Wrap the whole frame in Ethernet, IPv4, UDP if given its ports, and `header` as zeros.

        Without UDP the protocol is GRE.
        """
        frame_tunnels.encapsulate_frame(self, 4, src, dst, header, udp)

    def encapsulate_frame_ipv6(
        self, src: int, dst: int, header: Header, udp: tuple[int, int] | None = None
    ) -> None:
        """As `encapsulate_frame_ipv4`."""
        frame_tunnels.encapsulate_frame(self, 6, src, dst, header, udp)

    def decapsulate_frame(self, start: int) -> None:
        """Unwrap the Ethernet frame at offset `start`, whatever that carries."""
        frame_tunnels.decapsulate_frame(self, start)

    def translate_version(self, flow: Flow, error_source: int | None = None) -> bool:
        """As `translate`, into the other IP version. False, with nothing changed, if it has none.

        An ICMP error then comes from `error_source`, or else from the flow's own.
        """
        source = flow.src if error_source is None else error_source
        return versions.translate_version(self, flow, source)

    def answer_too_big(self, mtu: int) -> None:
        """Become the ICMP or ICMPv6 error that tells the packet's sender to keep within `mtu`."""
        answers.too_big(self, mtu)

    def turn_around(self) -> None:
        """Swap the source and the destination: Ethernet's, IP's, and TCP's or UDP's."""
        self.ethernet.src, self.ethernet.dst = self.ethernet.dst, self.ethernet.src
        self.ip.src, self.ip.dst = self.ip.dst, self.ip.src
        if self.ports.valid:
            self.src_port, self.dst_port = self.dst_port, self.src_port

    def mirror(self, port: int, length: int | None = None) -> None:
        """Send a copy of it as it is now, or of its first bytes, whatever the verdict will be."""
        self._settle()
        self._note(MIRROR)
        # Holding it would mirror it again.
        self._is_changed = True
        if self._mirrors < copies.MAX_MIRRORS:
            most = MAX_LENGTH if length is None else min(max(length, copies.SHORTEST), MAX_LENGTH)
            self._copy(way_to(port) | copies.IS_MIRRORED, most)
        self._mirrors = min(self._mirrors, copies.MAX_MIRRORS) + 1

    def fragment_ipv6(self, mtu: int, identification: int) -> None:
        """Have it leave in fragments of at most `mtu` bytes, if it is IPv6 and longer by then."""
        self._note(FRAGMENT)
        self._mtu = min(max(mtu, fragmenting.LEAST_MTU), 0xFFFF)
        self._fragment_id = identification

    def hold(self, reason: str) -> Verdict:
        """The verdict for a packet that has come too early, such as a fragment before its first.

        It is given to the NF again for about a second, and then dropped for this reason.
        """
        return drop("changed, so it cannot be held") if self._is_changed else self._held(reason)

    def to_controller(self) -> Verdict:
        """The verdict that hands the packet to a P4Runtime controller. It counts as a drop."""
        self._settle()
        return drop(TO_CONTROLLER)

    @property
    def answers_its_quote(self) -> bool:
        """Whether this is an ICMP error on its way to the sender of a quote that can be read."""
        sound = self.inner.ipv4.complete or self.inner.ipv6.complete
        return (
            self.is_icmp_error
            and sound
            and not (self.inner.malformed or self.inner.ip.is_later_fragment)
            and self.inner.ip.src == self.ip.dst
        )

    def _begin(self, data: bytes, length: int, time: int, link_type: int, port: int = 0) -> None:
        """Stand for a new packet. Compiled targets set the same five cells."""
        for part in self._parts:
            part._cells.clear()
        self._copies = copies.Copies()
        self._take(bytearray(data), min(max(length, len(data)), MAX_LENGTH))
        self.time = time
        self.link_type = link_type
        # A subclass may have its own of that name.
        vars(Packet)["ingress_port"].__set__(self, port)

    def _take(self, data: bytearray, length: int) -> None:
        self._data, self._capacity = data, len(data) + resizing.HEADROOM
        self.captured_length, self.length = len(data), length

    def _parse_frame(self) -> bool:
        """The standard parser. Return whether it knows the link type."""
        self._bytes._room = self.captured_length
        link.parse_link(self)
        version, start = link.find_ip(self)
        self._parse_with_quote(version, start)
        return self.link_type in link.KNOWN_LINKS

    def _parse_again(self) -> None:
        self._settle()
        self._forget()
        self.inner._forget()
        self._link_holds_length = self._has_ethertype = False
        self._parse_frame()

    def _parse_anew(self) -> None:
        """As `_parse_again`, forgetting a subclass's headers too."""
        self._settle()
        self._fault = 0
        for header in self._headers:
            header._room = 0
        self._parse_again()

    def _copy(self, mark: int, most: int) -> None:
        self._has_copies = True
        self._add_copy(mark, most)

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

    def _splice(self, offset: int, change: int, among: int = NO_OPTIONS) -> bool:
        return resizing.splice(self, offset, change, among)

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

    # The compiler knows the rest itself.

    def _note(self, feature: int) -> None:
        """For `may_use`."""

    def _add_copy(self, mark: int, most: int) -> None:
        self._copies.made.append(copies.Copy(self._data[:most], min(self.length, most), mark))

    def _enter_copy(self, mark: int) -> None:
        """Add a copy, and stand for it at once."""
        self._add_copy(mark, MAX_LENGTH)
        self._copies.skip_to_last(self._data, self.length)
        self._next_copy()

    def _next_copy(self) -> int:
        """Stand for the next copy, and return its mark. After the last, for the packet, and 0."""
        following = self._copies.advance(self._data, self.length)
        self._take(following.data, following.length)
        return following.mark

    def _close_copy(self, verdict: Verdict, way: int) -> None:
        """Give the present copy its verdict. With a `way`, it first trades with the packet."""
        self._take(*self._copies.close(self._data, self.length, verdict.reason, way))

    def _held(self, reason: str) -> Verdict:
        return drop(reason)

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


def words_of(text: bytes, ignore_case: bool) -> tuple[tuple[int, int, int, int], ...]:
    """Each has its offset, its size, its value and the bits that may differ. It needs constants."""
    if not isinstance(text, bytes) or not 1 <= len(text) <= MAX_MATCHED:
        raise TypeError(f'`matches` takes 1 to {MAX_MATCHED:,} bytes, such as b"GET "')
    # A letter's two cases differ in one bit.
    masks = bytes(0x20 * (ignore_case and bytes([byte]).isalpha()) for byte in text)
    lower = text.lower() if ignore_case else text
    return tuple(
        (
            n,
            len(lower[n : n + 8]),
            int.from_bytes(lower[n : n + 8]),
            int.from_bytes(masks[n : n + 8]),
        )
        for n in range(0, len(text), 8)
    )
