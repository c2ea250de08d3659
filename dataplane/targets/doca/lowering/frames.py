"""The frames that the switch takes, bit by bit: what it matches, and what it can rewrite."""

from typing import NamedTuple

from dataplane.compiler import ir
from dataplane.language.packets.numbers import EtherType, Link, Protocol, TcpFlag
from dataplane.language.packets.packet import Packet
from dataplane.targets.doca.lowering.values import Known, Length, length_of, varying

IP_START = 14


class Kind(NamedTuple):
    version: int
    protocol: Protocol

    @property
    def name(self) -> str:
        return f"{self.protocol.name.lower()}{self.version}"

    @property
    def headers(self) -> int:
        """The bytes of its IP and transport headers."""
        return (20 if self.version == 4 else 40) + (20 if self.protocol == Protocol.TCP else 8)


#: In the order of the driver's `enum kind`.
KINDS = [Kind(version, protocol) for version in (4, 6) for protocol in (Protocol.TCP, Protocol.UDP)]

_ENDS = "src_high src_low dst_high dst_low"
#: As in the driver's `enum field`. Cells stand for them, whose names are those of the enum.
HEADER_FIELDS, OTHER_FIELDS = (
    {name: ir.Cell(f"FIELD_{name.upper()}", 64) for name in names.split()}
    for names in (
        "dst_mac src_mac ipv4_tos ipv4_ttl ipv4_src ipv4_dst ipv6_class ipv6_hops "
        + "src_port dst_port "
        + " ".join(f"ipv6_{end}" for end in _ENDS.split()),
        "conforms ingress tunnel outer_class outer_flags outer_hops outer_protocol "
        + " ".join(f"outer_{end}" for end in _ENDS.split()),
    )
)
FIELDS = HEADER_FIELDS | OTHER_FIELDS


class Span(NamedTuple):
    """Some bits of a frame: a field, a constant, or else what differs from packet to packet."""

    first: int
    width: int
    content: ir.Cell | int | str


def spans_of(kind: Kind) -> list[Span]:
    is_ipv4 = kind.version == 4
    parts: list[tuple[int, ir.Cell | int | str]] = [
        (48, FIELDS["dst_mac"]),
        (48, FIELDS["src_mac"]),
    ]
    parts += [(16, EtherType.IPV4 if is_ipv4 else EtherType.IPV6), (4, kind.version)]
    if is_ipv4:
        parts += [
            (4, 5),
            (8, FIELDS["ipv4_tos"]),
            (16, "the packet's length"),
            (18, "the IP id or flags"),
        ]
        parts += [(14, 0), (8, FIELDS["ipv4_ttl"]), (8, kind.protocol), (16, "a checksum")]
        parts += [(32, FIELDS["ipv4_src"]), (32, FIELDS["ipv4_dst"])]
    else:
        parts += [(8, FIELDS["ipv6_class"]), (20, "the flow label"), (16, "the packet's length")]
        parts += [(8, kind.protocol), (8, FIELDS["ipv6_hops"])]
        parts += [(64, FIELDS[f"ipv6_{end}"]) for end in _ENDS.split()]
    parts += [(16, FIELDS["src_port"]), (16, FIELDS["dst_port"])]
    if kind.protocol == Protocol.TCP:
        flags = "a TCP flag other than SYN, FIN, RST and ACK"
        parts += [(72, "a TCP sequence number or offset"), (3, flags), (1, 1), (1, flags), (3, 0)]
        parts += [(48, "TCP's window or checksum")]
    else:
        parts += [(32, "UDP's length or checksum")]
    return _laid_out(0, parts)


def tunnel_spans(version: int) -> list[Span]:
    """From the EtherType on. The switch fills in what is no field."""
    parts: list[tuple[int, ir.Cell | int | str]] = [(20, "")]
    if version == 4:
        parts += [(4, ""), (8, FIELDS["outer_class"]), (32, ""), (16, FIELDS["outer_flags"])]
        parts += [(8, FIELDS["outer_hops"]), (8, FIELDS["outer_protocol"]), (16, "")]
        parts += [(32, FIELDS["outer_src_low"]), (32, FIELDS["outer_dst_low"])]
    else:
        parts += [(8, FIELDS["outer_class"]), (36, ""), (8, FIELDS["outer_protocol"])]
        parts += [
            (8, FIELDS["outer_hops"]),
            *((64, FIELDS[f"outer_{end}"]) for end in _ENDS.split()),
        ]
    return _laid_out(8 * 12, parts)


def parsed_cells(kind: Kind) -> dict[str, Known]:
    """What the standard parser leaves, found by running it on two otherwise unlike frames."""
    (short, short_cells), (long, long_cells) = _parsed(kind, 0, 0), _parsed(kind, 100, 7)
    cells = {}
    for name in short_cells | long_cells:
        first, second = int(short_cells.get(name, 0)), int(long_cells.get(name, 0))
        if first == second:
            cells[name] = Known(first)
        elif second - first == long - short:
            cells[name] = length_of(Length(True, first - short, first))
        elif second - first == 100:
            cells[name] = length_of(Length(False, first - kind.headers, first))
        else:
            cells[name] = varying("the time" if name == "packet.time" else "the IP id")
    return cells


def _parsed(kind: Kind, payload: int, padding: int) -> tuple[int, dict[str, int]]:
    size, number = IP_START + kind.headers, 0
    for _, width, content in spans_of(kind):
        number = number << width | (content if isinstance(content, int) else 0)
    frame = bytearray(number.to_bytes(size) + bytes(payload + padding))
    if kind.version == 4:
        frame[16:20] = (kind.headers + payload << 16 | padding).to_bytes(4)
    else:
        frame[18:20] = (kind.headers - 40 + payload).to_bytes(2)
    assert kind.protocol != Protocol.TCP or frame[size - 7] == TcpFlag.ACK
    packet = Packet()
    packet._begin(bytes(frame), len(frame), padding, Link.ETHERNET)
    packet._parse_frame()
    return len(frame), {
        f"{part._name}.{cell.name.lstrip('_')}": value
        for part in packet._parts
        for cell, value in part._cells.items()
    }


def _laid_out(first: int, parts: list[tuple[int, ir.Cell | int | str]]) -> list[Span]:
    spans = []
    for width, content in parts:
        spans.append(Span(first, width, content))
        first += width
    return spans
