"""Seeded random NFs, as source text, which choose ports and make copies."""

import random

PORTS = ["1", "2", "3", "9"]
PRELUDE = """
class Marked(Packet):
    mark: u16

class Random(NetworkFunction):
    def __init__(self, config):
        self.groups, self.left = MulticastGroups({0: [1, 9], 1: [2, 3, 9]}), Counter(16)
        self.seen = Table(u16, u16, size=32, idle=1)
"""
#: What a NIC tier can do.
CHOICES = [
    "return forward(a % {n})",
    "return forward(3 - packet.ingress_port)",
    "packet.turn_around(); return reply()",
    "return forward(self.seen.lookup(packet.src_port) or 2)",
    'return drop("unwanted")',
]
COPIES = [
    "return flood()",
    "return self.groups.send(packet, a % 3, to_sender=a % {n} == 0)",
    "packet.mirror(a % {n}, a % 90)",
    "packet.mirror(9); packet.push_vlan(a)",
    "packet.ip.ttl += 1; return recirculate() if packet.recirculations < a % 11 else forward()",
    "self.groups.join(2, packet.ingress_port)",
    "self.seen.set(packet.src_port, packet.ingress_port)",
    "packet.fragment_ipv6(1280, a)",
]
EGRESS = [
    'return drop("filtered")',
    "packet.push_vlan(packet.egress_port)",
    "packet.pop_vlan()",
    "packet.mirror(3, 50)",
    "packet.mark += 1; packet.dst_port = packet.mark",
]


def source(seed, steps, egress=()):
    """Each packet meets one or two of the steps, in an order that the seed decides."""
    rng = random.Random(seed)

    def branches(lines, first):
        yield f"choice = {first} % {len(lines) + 2}"
        for number, line in enumerate(rng.sample(lines, len(lines))):
            yield f"if 0 <= choice - {number} <= 1:"
            yield f"    {line.format(n=rng.randrange(4, 12))}"
        yield "return forward()"

    start = "packet.mark = a = u16(packet.src_port * 7 + packet.dst_port + packet.ingress_port)"
    methods = {"def process(self, packet: Marked):": [start, *branches(steps, "a")]}
    if egress:
        count = "self.left.count(packet, packet.egress_port % 16)"
        choice = "(packet.mark + packet.egress_port + packet.is_mirrored)"
        methods["@egress\n    def leave(self, packet: Marked):"] = [
            count,
            *branches(egress, choice),
        ]
    return PRELUDE + "".join(
        f"\n    {head}\n" + "".join(f"        {line}\n" for line in lines)
        for head, lines in methods.items()
    )
