"""A flow meter behind rules that its controller writes.

No rule touches a conversation that both ends have taken part in, so a victim keeps its users.
"""

from typing import Any, Literal

from pydantic import Field

from lateen import (
    SECOND,
    Address,
    Controller,
    Counter,
    Duration,
    Flow,
    Hash,
    HostFile,
    InputFile,
    IpPrefix,
    Packet,
    PrefixSet,
    Record,
    Register,
    Table,
    Time,
    Verdict,
    drop,
    forward,
    u8,
    u16,
    u32,
    u64,
)
from nf.flowmeter.conversation import UNANSWERED, Conversation, opens
from nf.flowmeter.metering import Metering

#: Destinations are hashed to pages of rules. The first page is for prefixes.
PAGES, RULES_ON_A_PAGE = 64, 32
KNOWN_PEER_BITS = 1 << 20
SOURCE, SIGNATURE, LIMIT = 1, 2, 3


class Traits(Record):
    """What a signature can ask of a packet, in one word."""

    protocol: u8
    flags: u8
    src_port: u16
    dst_port: u16
    length: u16

    def packed(self) -> int:
        ports = self.src_port << 32 | self.dst_port << 16
        return self.protocol << 56 | self.flags << 48 | ports | self.length


class Rule(Record):
    kind: u8
    dst: Address
    #: Of a SOURCE rule.
    src: Address
    #: Of the packed traits.
    mask: u64
    value: u64
    #: Of a LIMIT: the nanoseconds between two packets that it lets through.
    interval: u32 = 0
    spares_regulars: bool = False
    until: Time = 0
    #: The bits of a destination that are not compared.
    host_mask: Address = 0


class Allowance(Record):
    spent_until: Time


class Nids(Metering):
    """Detect DDoS attacks, and drop them without dropping the victim's users."""

    class Config(Metering.Config):
        flows: int = Field(default=1 << 16, ge=4, le=1 << 22)
        #: A file from `lateen nids train`.
        model: InputFile | None = None
        #: In place of a model: the unix:PATH or HOST:PORT of `lateen nids serve`, or kafka://BROKERS.
        detector: str | None = None
        tls_cert: HostFile | None = None
        tls_key: HostFile | None = None
        tls_ca: HostFile | None = None
        #: A file of librdkafka's properties, as for TLS or SASL.
        kafka_config: HostFile | None = None
        method: Literal["forest", "baseline"] = "forest"
        alert_only: bool = False
        #: The destinations to watch. By default, all.
        protect: list[IpPrefix] = Field(default=[], max_length=1024)
        #: Sources that no rule touches.
        allow: list[IpPrefix] = Field(default=[], max_length=1 << 16)
        #: A rule ends this long after it was last needed.
        rule_time: Duration = Field(default=30, ge=2, le=86400)
        #: A file to append alerts to, in Suricata's EVE form.
        eve: HostFile | None = None

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.config: Nids.Config = config
        self.allowed = PrefixSet(Address, config.allow)
        self.rules = Register(Rule, PAGES * RULES_ON_A_PAGE)
        #: How many of each page's places are in use.
        self.page_sizes = Register(u8, PAGES)
        #: A bit for each pair of a victim and a source that it knew before the attack.
        #: This and the last counter are stored, and read by the API, under their first names.
        self.regulars = self.known_peers = Register(u8, KNOWN_PEER_BITS // 8)
        self.pair_hash = Hash(u64)
        self.allowances = Table(u16, Allowance, size=len(self.rules))
        self.hits = Counter(len(self.rules))
        #: Packets that pass outside any conversation. A surge brings the next snapshot forward.
        self.strangers = self.unsolicited = Counter()

    def make_controller(self) -> Controller[Any]:
        from nf.nids.controller import NidsController

        return NidsController(self)

    def process(self, packet: Packet) -> Verdict:
        if not packet.ip.valid:
            return forward()
        if packet.is_icmp_error and packet.conversation(Flow).ordered()[0] in self.flows:
            return forward()
        flow = self.flow_of(packet)
        entry = self.flows.lookup(flow.ordered()[0])
        if entry is None or not is_solicited(entry, packet, flow):
            verdict = self.apply_rules(packet, flow)
            if verdict.dropped:
                return verdict
            self.unsolicited.count(packet)
        self.measure(packet, flow, entry)
        return forward()

    def apply_rules(self, packet: Packet, flow: Flow) -> Verdict:
        place = self.first_match(packet, flow)
        if place is None or flow.src in self.allowed:
            return forward()
        rule = self.rules[place]
        if rule.spares_regulars and self.is_known_peer(flow):
            return forward()
        if rule.kind == LIMIT and self.has_allowance(place, rule, packet.time):
            return forward()
        self.hits.count(packet, place)
        if rule.kind == LIMIT:
            return drop("over the limit on new flows")
        return drop("attack source") if rule.kind == SOURCE else drop("attack signature")

    def first_match(self, packet: Packet, flow: Flow) -> int | None:
        page = self.page_of(flow.dst)
        length = min(packet.ip.length, 0xFFFF)
        traits = Traits(flow.protocol, packet.tcp_flags, flow.src_port, flow.dst_port, length)
        # Few branches, and `own` read in each turn, keep this within Linux 6.12's verifier's limit.
        for number in range(2 * RULES_ON_A_PAGE):
            own = self.page_sizes[page]
            if number >= own + self.page_sizes[0]:
                break
            place = number + page * RULES_ON_A_PAGE if number < own else number - own
            place %= PAGES * RULES_ON_A_PAGE
            rule = self.rules[place]
            difference = (rule.dst | rule.host_mask) ^ (flow.dst | rule.host_mask)
            difference |= (traits.packed() & rule.mask) ^ rule.value
            if rule.kind == SOURCE:
                difference |= rule.src ^ flow.src
            if difference == 0 and packet.time < rule.until:
                return place
        return None

    def has_allowance(self, place: int, rule: Rule, now: int) -> bool:
        allowance = self.allowances.get_or_insert(place)
        if allowance is None or allowance.spent_until > now + SECOND:
            return False
        allowance.spent_until = max(allowance.spent_until, now) + rule.interval
        return True

    def page_of(self, address: int) -> int:
        return 1 + self.group_of(address) % (PAGES - 1)

    def known_peer_bit(self, src_key: int, dst_key: int) -> int:
        return self.pair_hash(folded(src_key, dst_key)) % KNOWN_PEER_BITS

    def is_known_peer(self, flow: Flow) -> bool:
        bit = self.known_peer_bit(host_key(flow.src), host_key(flow.dst))
        return self.known_peers[bit >> 3] >> (bit & 7) & 1 == 1


def folded(high: int, low: int) -> int:
    """Two words in one. The controller gives it whole arrays of them."""
    return u64(high * 0x9E3779B97F4A7C15) ^ low


def host_key(address: int) -> int:
    return folded(address >> 64, u64(address))


def is_solicited(entry: Conversation, packet: Packet, flow: Flow) -> bool:
    """Whether the packet's receiver has opened its flow, or answered it."""
    if opens(packet):
        return False
    return entry.progress != UNANSWERED or (entry.is_backward(flow) and not entry.is_closed)
