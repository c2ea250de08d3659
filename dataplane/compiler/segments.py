"""What an NF uses of a GSO packet's segments, which share all but a few fields of their headers."""

from dataplane.compiler import ir, walk
from dataplane.compiler.variants import variant_for

#: The families of frames, by their bits in what `reads_only_headers` returns.
FAMILIES = {"ipv4": 1, "ipv6": 2}
#: Without a header of its own, an NF can count on the bytes up to the first for any use. Up to the
#: second, it can read them one at a time: a wider read could take in the unfinished checksum.
_BEFORE_TRANSPORT, _COPIED = 34, 128
_HEADERS = {"ethernet", "vlan", "inner_vlan", "ipv4", "ipv6", "ports", "tcp", "udp"}
#: Such a frame lacks these, so using them does nothing.
_ABSENT = {"sctp", "icmp", "icmpv6"}
_CHECKSUMS = {"tcp": 16, "udp": 6}
#: Lengths, IPv4's identification, and TCP's sequence number.
_VARYING_BYTES = {"ipv4": (2, 3, 4, 5), "ipv6": (4, 5), "tcp": (4, 5, 6, 7), "udp": (4, 5)}
_VARYING_CELLS = {"packet.length", "packet.captured_length", "ip.end", "ip.fragment_id"}
_ETHERNET = 14
#: Where a transport checksum lies at the earliest: UDP's, in IPv4.
FIRST_CHECKSUM = 40
#: Where `packet.tcp_flags` lies: in IPv4, behind a tag too, and in IPv6.
_TCP_FLAGS = {47, 51, 67}


def reads_only_headers(program: ir.Program) -> int:
    """For which `FAMILIES` of TCP and UDP it uses neither the payload nor its checksum."""

    def holds(family: str) -> bool:
        functions = walk.reachable([variant_for(program, family)])
        return not any(needs_payload(node) for f in functions for node in walk.nodes(f.body))

    return sum(bit for family, bit in FAMILIES.items() if holds(family))


def needs_payload(node: ir.Node) -> bool:
    if not isinstance(node, ir.ReadHeader | ir.WriteHeader):
        return isinstance(node, ir.Resize | ir.SumWords)
    name, span = node.header.name, _span_of(node)
    if name == "bytes":
        is_one_read = isinstance(node, ir.ReadHeader) and node.size == 1
        return span.stop > (_COPIED if is_one_read else _BEFORE_TRANSPORT)
    return name not in _HEADERS | _ABSENT or uses_checksum(node)


def uses_checksum(node: ir.Node) -> bool:
    """TCP's or UDP's, by its name. The library adjusts it through `ports` instead."""
    if not isinstance(node, ir.ReadHeader | ir.WriteHeader):
        return False
    return node.header.name in _CHECKSUMS and _CHECKSUMS[node.header.name] in _span_of(node)


def is_read_by_p4(node: ir.Node) -> bool:
    """A P4 program's headers have no known meaning, so only its place tells a checksum."""
    return isinstance(node, ir.ReadHeader) and node.header.name.endswith(".bytes")


def differs_by_segment(node: ir.Node) -> bool:
    """Whether running it once on a GSO packet could be unlike running it on each segment."""
    if isinstance(node, ir.ReadCell):
        return node.cell.name in _VARYING_CELLS
    if not isinstance(node, ir.ReadHeader | ir.WriteHeader):
        return False
    name, span = node.header.name, _span_of(node)
    if name == "bytes":
        is_flags = node.size == 1 and {span.start, span.stop - 1} <= _TCP_FLAGS
        return span.stop > _ETHERNET and not (is_flags and isinstance(node, ir.ReadHeader))
    return needs_payload(node) or any(place in span for place in _VARYING_BYTES.get(name, ()))


def _span_of(node: ir.ReadHeader | ir.WriteHeader) -> range:
    """The bytes of its header that it may reach."""
    if isinstance(node.start, ir.Const):
        return range(node.start.value, node.start.value + node.size)
    low, high = node.start.bounds or (0, 1 << 32)
    return range(low, high + node.size)
