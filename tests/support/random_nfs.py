"""Seeded random NFs, as source text, which use every construct of the language."""

import random
from functools import partial

PRELUDE = """
class Tag(Header):
    kind: bits(3)
    label: bits(21)
    extra: u8
    wide: u32

class Parsed(Packet):
    tag: Tag
    mark: u16

    def parse(self):
        if self.udp.valid and self.udp.dst_port == 2152 and self.tag.extract(self.udp.end):
            self.mark = self.tag.label
            self.inner.extract(self.tag.end)

class Key(Record):
    small: bits(3)
    port: u16

class Value(TokenBucket):
    count: u8 = 250
    total: u64
    address: Address
    key: Key

class SetTtl(Action):
    ttl: u8
    def run(self, packet):
        packet.ip.ttl = self.ttl
        return forward()

class Deny(Action):
    def run(self, packet):
        return drop("denied")

class Random(NetworkFunction):
    def __init__(self, config):
        self.near = Table(Key, Value, size={near}, idle={idle}, on_expiry=self.expired)
        self.flows = Table(Flow, Value, size={flows}, idle=0.05)
        self.pairs = TwoWayTable(u16, Value, size={pairs})
        self.pairs.add(80, 53, Value(total=5))
        self.words = Register(u64, 5)
        self.keys = Register(Key, 3)
        self.trail = Register(u64)
        self.counter = Counter(4)
        self.meter = Meter(Rate(3000, 200), Rate(9000, 400), size=2)
        self.rate = Rate(100, 3)
        self.hash = Hash(Flow)
        self.pool = PortPool(range(1020, 1030), groups=2)
        self.constants = [3, 1 << 40, 0, 65535, 17]
        self.local = PrefixSet(Address, ["10.0.0.0/8", "2001:db8::/48"])
        self.routes = PrefixTable(Address, [SetTtl, Deny], default=SetTtl(9))
        self.routes.add("10.0.0.0/8", SetTtl(1))
        self.routes.add("10.0.0.2/32", Deny())
        self.routes.add("2001:db8::/32", SetTtl(2))
        self.rules = TernaryTable(Flow, u8)
        self.rules.add(1, protocol=6, dst_port=range(53, 1025))
        self.rules.add(2, src="10.0.0.0/8", src_port=Masked(1, 1))

    def expired(self, entry):
        self.trail[0] = self.trail[0] * 31 + entry.count + self.near.key(entry).port
"""

FIELDS = """ethernet.src vlan.id ipv4.ttl ipv4.src ipv4.dst ipv4.id ipv4.dscp ipv4.checksum
ipv6.flow_label tcp.seq tcp.flags tcp.checksum udp.length udp.checksum sctp.verification_tag
icmp.sequence src_port dst_port ip.ttl inner.ipv4.src inner.src_port inner.ip.ttl tag.kind tag.label
tag.wide mark""".split()
READ_ONLY = """length time ip.protocol ip.length ip.payload tcp.valid malformed tcp_flags
ethertype""".split()
ADDRESSES = ["packet.ip.src", "packet.ip.dst", "packet.ipv6.src", "packet.inner.ip.dst"]
CONSTANTS = [0, 1, 2, 7, 63, 64, 255, 256, 65535, 2**31, 2**32 - 1, 2**63 - 1, 2**63, 2**64 - 1]
RESIZES = [
    "packet.push_vlan({small})",
    "packet.pop_vlan()",
    "packet.tag.pop()",
    "packet.tag.push(packet.udp.end if packet.udp.valid else u8({small}))",
    "packet.decapsulate()",
    "packet.encapsulate_ipv4(u32({any}), 7)",
    "packet.encapsulate_ipv6(packet.ip.dst, 1, udp=(u16({any}), 6080))",
]


def source(seed):
    return _Writer(random.Random(seed)).nf()


class _Writer:
    def __init__(self, rng):
        self.rng = rng
        self.helpers = 0
        self.names = 0
        #: Whether to keep to what a NIC can do.
        self.for_nic = False
        self.resizes = rng.sample(RESIZES, rng.choice([0, 0, 2]))

    def nf(self):
        sizes = {name: self.rng.choice([2, 9, 40]) for name in ("near", "flows", "pairs")}
        lines = [PRELUDE.format(idle=self.rng.choice([0.002, 0.1]), **sizes)]
        for number in range(2):
            lines += [f"    def helper{number}(self, packet, a, b=5):", "        c = 0"]
            lines += self.block(2, 3, returns="number")
            lines += [f"        return {self.any(2)}"]
            self.helpers += 1
        lines += [
            "    def process(self, packet: Parsed):",
            "        a, b, c = packet.src_port, 1, 0",
        ]
        lines += [
            *self.part_for_switch(),
            *self.part_for_nic(),
            *self.block(2, 7, returns="verdict"),
        ]
        lines += [
            "        self.trail[0] = self.trail[0] * 3 + a + b + c",
            "        return forward()",
        ]
        return "\n".join(lines) + "\n"

    def part_for_switch(self):
        """A switch matches on the flow, and writes constants or what an entry holds."""
        word = partial(self.rng.getrandbits, 32)
        actions = [
            f"packet.ipv4.{self.pick('src', 'dst')} = {word()}",
            f"packet.{self.pick('src_port', 'dst_port')} = {word() >> 16}",
            f"packet.ipv4.src = self.constants[packet.dst_port % 5] ^ {word()}",
            f"self.counter.count(packet, {word() & 3})",
        ]
        ports = tuple(self.rng.sample([53, 80, 1024, 1025, 65535], 2))
        body = [*self.rng.sample(actions, 2), "return forward()"]
        opening = f"        if packet.ipv4.valid and packet.dst_port in {ports}:"
        return [opening, *(" " * 12 + line for line in body)]

    def part_for_nic(self):
        self.for_nic = True
        body = self.block(3, 4, returns="verdict") + self.entry(" " * 12, "a")
        self.for_nic = False
        ending = ["packet.write(0, u64, a + b + c)", "return forward()"]
        return ["        if packet.ip.ttl & 1:", *body, *(" " * 12 + line for line in ending)]

    def pick(self, *options):
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def shared(self, on_host, anywhere):
        return anywhere if self.for_nic else self.pick(on_host, anywhere)

    def any(self, depth):
        """An integer of any size, of which only the low bits can be used."""
        if depth == 0:
            return self.pick("a", "b", "c", lambda: self.word(0))
        down = depth - 1
        return self.pick(
            lambda: f"({self.unknown(down)} {self.rng.choice('+-*&|^')} {self.any(down)})",
            lambda: f"({self.rng.choice('-~')}{self.any(down)})",
            lambda: f"({self.unknown(down)} << (u8({self.any(0)}) % 70))",
            lambda: f"({self.any(down)} if {self.condition(down)} else {self.any(down)})",
            lambda: self.word(depth),
            lambda: self.signed(depth),
            lambda: self.call(down),
        )

    def unknown(self, depth):
        """As `any`, but never a constant: one of over 64 bits would be a 128-bit integer."""
        return f"({self.any(depth)} ^ packet.ip.protocol)"

    def call(self, depth):
        if self.for_nic or not self.helpers or self.rng.random() < 0.6:
            return self.any(depth)
        return f"self.helper{self.rng.randrange(self.helpers)}(packet, {self.any(depth)})"

    def word(self, depth):
        """An integer that fits an unsigned word."""
        if depth == 0:
            field = f"packet.{self.rng.choice(FIELDS + READ_ONLY)}"
            return self.pick(field, field, str(self.rng.choice(CONSTANTS)), "u64(a)", "u16(b)")
        down = depth - 1
        return self.pick(
            lambda: f"{self.pick('u8', 'u32', 'u64', 'u64', 'bits(63)')}({self.any(depth)})",
            lambda: f"({self.word(down)} {self.pick('//', '%')} max({self.word(down)}, 1))",
            lambda: f"({self.word(down)} >> u8({self.any(0)}) % 70)",
            lambda: f"{self.pick('min', 'max')}({self.word(down)}, {self.word(down)})",
            lambda: f"({self.word(down)} {self.pick('and', 'or')} {self.word(down)})",
            lambda: f"u64({self.address()} >> {self.rng.choice([0, 5, 64, 100])})",
            lambda: f"u64({self.any(down)}).bit_length()",
            lambda: f"{self.shared('self.words', 'self.constants')}[{self.word(down)} % 5]",
            lambda: f"packet.read({self.small()} - 20, {self.pick('u8', 'u24', 'u48', 'u64')})",
            lambda: self.pick(
                "self.hash(packet.flow)",
                "len(self.near)",
                *["self.keys[1].port"] * (not self.for_nic),
            ),
            lambda: f"({self.condition(down)})",
        )

    def signed(self, depth):
        """An integer that fits a signed word, and may be negative."""
        if depth == 0:
            return f"(u32({self.any(0)}) - u32({self.any(0)}))"
        down = depth - 1
        return self.pick(
            lambda: f"({self.signed(down)} {self.pick('//', '%')} ({self.small()} + 1))",
            lambda: f"({self.signed(down)} >> {self.small()})",
            lambda: f"{self.pick('min', 'max')}({self.signed(down)}, {self.signed(down)})",
            lambda: f"abs({self.signed(down)})",
        )

    def small(self):
        return f"u8({self.any(0)})"

    def address(self):
        first, second = self.rng.choices(ADDRESSES, k=2)
        joined = f"join128({self.any(0)}, {self.any(0)})"
        return self.pick(first, f"({first} {self.rng.choice('&|^')} {second})", joined)

    def condition(self, depth):
        op = self.pick("==", "!=", "<", "<=", ">", ">=")
        if depth == 0:
            return self.pick(f"{self.any(0)} & 1", f"{self.small()} {op} 100", "packet.udp.valid")
        down = depth - 1
        return self.pick(
            lambda: f"{self.word(down)} {op} {self.word(down)}",
            lambda: f"{self.signed(down)} {op} {self.signed(down)}",
            lambda: f"{self.address()} {op} {self.address()}",
            lambda: f"9 < {self.small()} <= u8({self.call(0)})",
            lambda: f"({self.condition(down)} {self.pick('and', 'or')} {self.condition(down)})",
            lambda: f"not ({self.condition(down)})",
            lambda: f"{self.word(down)} {self.pick('in', 'not in')} (0, 53, 80, 1024)",
            lambda: f"{self.address()} in self.local",
            lambda: f"{self.key()} {self.shared('== self.keys[0]', 'in self.near')}",
        )

    def key(self):
        return f"Key({self.any(0)}, {self.pick('packet.src_port', 'packet.dst_port', '3')})"

    def block(self, indent, count, returns, in_loop=False):
        statements = (self.statement(indent, returns, in_loop) for _ in range(count))
        return [line for statement in statements for line in statement]

    def statement(self, indent, returns, in_loop):
        pad, variable = "    " * indent, self.rng.choice("abc")

        def nested(opening, loop=in_loop):
            return [pad + opening, *self.block(indent + 1, self.rng.randint(1, 2), returns, loop)]

        def leave():
            value = self.any(1) if returns == "number" else self.verdict()
            jump = self.pick("break", "continue") if in_loop else f"return {value}"
            return [f"{pad}if {self.small()} % 7 == 3:", f"{pad}    {jump}"]

        def line(text):
            return lambda: [pad + text()]

        simple = [
            line(lambda: f"{variable} = {self.any(3)}"),
            line(lambda: f"{variable} {self.rng.choice('+-*^')}= {self.unknown(2)}"),
            line(lambda: "a, b, c = b, c, a"),
            line(lambda: f"packet.{self.rng.choice(FIELDS)} {self.pick('=', '+=')} {self.any(2)}"),
            line(lambda: f"{self.rng.choice(ADDRESSES)} = {self.address()}"),
            line(
                lambda: (
                    f"packet.write({self.small()}{' % 30' * self.for_nic}, "
                    f"{self.pick('u8', 'u24', 'u64')}, {self.any(1)})"
                )
            ),
            line(lambda: self.extern(variable)),
            leave,
            *[lambda: self.entry(pad, variable)] * (0 if self.for_nic else 2),
        ]
        if not self.for_nic:
            simple.append(line(lambda: f"self.words[{self.word(1)} % 5] += {self.any(1)}"))
            simple.append(line(lambda: f"self.keys[{self.small()} % 3] = {self.key()}"))
        if self.resizes and not self.for_nic:
            fill = {"small": self.small(), "any": self.any(1)}
            simple.append(line(lambda: self.rng.choice(self.resizes).format(**fill)))
        compound = [
            lambda: nested(f"if {self.condition(2)}:"),
            lambda: nested(f"if {self.condition(1)}:") + nested("else:"),
            lambda: [
                *nested(f"for i{indent} in range({self.pick('3', '9, 0, -4')}):", True),
                f"{pad}    c += i{indent}",
            ],
        ]
        return self.pick(*simple, *(compound if indent < 4 else ()))

    def verdict(self):
        return self.pick("forward()", 'drop("one")', "self.routes.apply(packet.ip.dst, packet)")

    def extern(self, variable):
        uses = [
            f"self.counter.count(packet, {self.small()} & 3)",
            f"{variable} += self.rules.lookup(packet.flow) or 0",
            f"{variable} += self.meter.mark(packet, {self.small()} & 1)",
            f"{variable} += self.pool.take({self.small()}, packet.src_port) or 0",
            f"self.pool.release({self.small()}, 1020 + {self.small()} % 12)",
        ]
        return self.pick(*(uses[:2] if self.for_nic else uses))

    def entry(self, pad, variable):
        self.names += 1
        name, port = (
            f"entry{self.names}",
            self.pick("packet.src_port", "packet.dst_port", self.small),
        )
        table, call = self.pick(
            ("near", f"{self.pick('lookup', 'peek', 'insert', 'get_or_insert')}({self.key()})"),
            ("near", f"get_or_insert({self.key()})"),
            ("flows", f"{self.pick('lookup', 'get_or_insert')}(packet.flow)"),
            ("flows", "lookup(packet.flow.reversed())"),
            ("pairs", f"{self.pick('lookup', 'lookup_reverse')}({port})"),
            ("pairs", f"insert({port}, {self.any(0)}, Value(total={self.any(1)}))"),
        )
        if self.for_nic and "insert" in call:
            table, call = "near", "get_or_insert(Key(packet.ip.protocol, 3))"
        uses = [
            f"{name}.count += {self.any(1)}",
            f"{name}.total ^= {self.any(2)}",
            f"{name}.address, {name}.key = {self.address()}, {self.key()}",
            f"{variable} += {name}.count + {name}.key.port + u64({name}.address) + {name}.total",
            f"{variable} += {name}.take(self.rate, packet.time)",
            f"self.{table}.set_idle({name}, {self.pick(0.001, 0.03, 50)})",
            f"if {self.small()} & 3 == 0: self.{table}.remove({name})",
        ]
        opening = f"if ({name} := self.{table}.{call}) is not None:"
        return [
            pad + opening,
            *(f"{pad}    {use}" for use in self.rng.sample(uses[:5] if self.for_nic else uses, 3)),
        ]
