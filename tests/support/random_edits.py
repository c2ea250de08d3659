"""Seeded random NFs, as source text, which edit any header and read payloads."""

import random

PRELUDE = r"""
class Tag(Header):
    kind: bits(3)
    label: bits(21)
    extra: u8

class Tags(Stack[Tag]):
    size = 2

class Parsed(Packet):
    tag: Tag
    tags: Tags

    def parse(self):
        if self.udp.dst_port == 1025 and self.tags.extract(self.udp.end):
            self.tags.extract(self.tags.last.end)

class Random(NetworkFunction):
    def __init__(self, config):
        self.crc, self.keyed = Crc("crc16-ccitt"), SipHash()
        self.patterns = Patterns([b"\0\0\0", b"a", b"\x0a\0"], ignore_case=True)

    def process(self, packet: Parsed):
        if packet.ipv4.valid and packet.dst_port == 80:
            return forward()
        a = u32(packet.time // 1000 + packet.length)
"""
#: What a NIC tier can do. Each is mixed into `a`, which ends up in the packet.
READS = [
    "len(packet.tags) + packet.tags[1].label + packet.tags.last.extra",
    "packet.payload_start + 3 * packet.payload_end",
    "self.crc.of(Flow4, packet.flow4)",
    "self.keyed.of(u32, a)",
    "(packet.tcp.option(2) or 0)",
    "(packet.ipv4.option(131) or packet.ipv6.extension(60) or 0)",
    r'packet.matches({place}, b"\0\x45", ignore_case=True)',
]
EDITS = [
    "packet.tags.push(packet.payload_start); packet.tags[0].label = a",
    "packet.tags.pop()",
    "packet.ipv4.push_option(packet.tag); packet.tag.label = a",
    "packet.tcp.push_option(packet.tag); packet.tag.label = a",
    "packet.ipv4.erase_option(131)",
    "packet.tag.push(packet.ip.start + 20, {place} & 12)",
    "packet.encapsulate_frame_ipv4(a, 7, packet.tag)",
    "packet.encapsulate_frame_ipv6(packet.ip.dst, 1, packet.tag, (u16(a), 4789))",
    "packet.decapsulate_frame(packet.payload_start)",
    "packet.translate_version(packet.conversation(Flow))",
    "packet.raw.insert({place}, {place} % 9)",
    "packet.raw.remove({place}, {place} % 9)",
    "packet.raw.write({place}, u16, a); packet.raw.reparse()",
    "packet.raw.compute_checksums()",
    "a = packet.raw.checksum({place}, 2 * {place})",
    "a = self.crc.scan(packet, {place}, 2 * {place})",
    "a = u32(self.keyed.scan(packet, {place}, 2 * {place}))",
    "a = self.patterns.scan(packet, {place}, packet.payload_end) or 0",
]


def source(seed, edits=EDITS):
    """Half of the packets meet one or two of the edits, in an order that the seed decides."""
    rng, lines = random.Random(seed), [f"choice = a % {2 * len(edits)}"]

    def filled(text):
        return text.format(place=f"(a * {rng.randrange(1, 999)} % 70)")

    lines += [f"a = u32(a * 31 + {filled(read)})" for read in rng.sample(READS, len(READS))]
    for number, edit in enumerate(rng.sample(edits, len(edits))):
        lines += [f"if 0 <= choice - {number} <= 1:", f"    {filled(edit)}"]
    lines += ["packet.src_port, packet.ethernet.dst = a, a", "return forward()"]
    return PRELUDE + "".join(f"        {line}\n" for line in lines)
