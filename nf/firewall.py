"""A stateful firewall. Ordered rules judge a connection's first packet; the rest follow it.

Its verdicts are those of Linux's connection tracking under the usual rules: accept what is
established or related, drop what is invalid, and ask the rules about what is new.
"""

import zlib
from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from lateen import (
    Counter,
    Duration,
    FiveTuple,
    Flow,
    Flow4,
    Fragments,
    IpPrefix,
    NetworkFunction,
    Packet,
    PortRange,
    Protocol,
    ProtocolNumber,
    Record,
    Report,
    Settings,
    Table,
    TcpFlag,
    TcpPhase,
    TernaryTable,
    Timeouts,
    Verdict,
    drop,
    forward,
    mask_if,
    rarely,
    u32,
)

Action = Literal["allow", "deny"]

MAX_MATCHES = 250_000
PRIVATE = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fe80::/10"]
WITH_PORTS = (Protocol.TCP, Protocol.UDP, Protocol.SCTP)
# Multicast listener and neighbour discovery, without which IPv6 stops working on the link.
DISCOVERY = (130, 131, 132, 133, 134, 135, 136, 143)
SYN, ACK, FIN, RST = TcpFlag.SYN, TcpFlag.ACK, TcpFlag.FIN, TcpFlag.RST
# A bit for each combination of those four.
NONSENSE = u32(~sum(1 << flags for flags in (ACK, SYN, SYN | ACK, FIN | ACK, RST, RST | ACK)))

_SYNONYMS = {"accept": "allow", "permit": "allow", "pass": "allow", "drop": "deny", "block": "deny"}
_ANY = ("any", "all", "*")
_CRITERIA = ("src", "dst", "protocol", "src_port", "dst_port")


def _plain_action(given: Any) -> Any:
    return _SYNONYMS.get(str(given).strip().lower(), given)


class Rule(Settings):
    """Each criterion lists alternatives. One that is left out, or is `any`, matches everything."""

    action: Action
    name: str = Field(default="", max_length=80)
    src: list[IpPrefix] | None = Field(default=None, min_length=1)
    dst: list[IpPrefix] | None = Field(default=None, min_length=1)
    protocol: list[ProtocolNumber] | None = Field(default=None, min_length=1)
    src_port: list[PortRange] | None = Field(default=None, min_length=1)
    dst_port: list[PortRange] | None = Field(default=None, min_length=1)

    _read_action = field_validator("action", mode="before")(_plain_action)

    @field_validator(*_CRITERIA, mode="before")
    @classmethod
    def _read_any(cls, given: Any) -> Any:
        return None if any(str(item).lower() in _ANY for item in given or ()) else given

    @model_validator(mode="before")
    @classmethod
    def _refuse_blanks(cls, given: Any) -> Any:
        """A list that was left unfinished must not let everything through."""
        for key, value in given.items() if isinstance(given, dict) else ():
            if value is None:
                raise ValueError(f"`{key}` is empty. Leave it out, or write `any`.")
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.src_port or self.dst_port) and not set(self.protocol or ()) <= set(WITH_PORTS):
            raise ValueError("only tcp, udp and sctp have a `src_port` and a `dst_port`")
        if not any(next(self.matches(version), None) is not None for version in (4, 6)):
            raise ValueError("`src` and `dst` have no IP version in common, so nothing matches")
        return self

    @property
    def criteria(self) -> dict[str, list[Any]]:
        given = {name: values for name in _CRITERIA if (values := getattr(self, name))}
        return {"protocol": [*WITH_PORTS]} | given if self.src_port or self.dst_port else given

    def matches(self, version: int) -> Iterator[dict[str, Any]]:
        """Each combination of the alternatives that suit an IP version."""
        criteria = self.criteria
        suitable = (
            [value for value in values if getattr(value, "version", version) == version]
            for values in criteria.values()
        )
        return (dict(zip(criteria, values, strict=True)) for values in product(*suitable))


class Ruling(Record):
    number: u32
    allows: bool


class Connection(TcpPhase):
    """Its key is `flow.ordered()`, which is the same in both directions."""

    opened_swapped: bool = False
    #: Both ends sent a SYN at once.
    crossed: bool = False


class Firewall(NetworkFunction):
    """Filter by ordered rules, and let replies and related ICMP through."""

    class Config(Timeouts):
        rules: list[Rule] = Field(default=[{"action": "allow", "src": PRIVATE}])  # type: ignore[list-item]
        default: Action = "deny"
        #: Whether a TCP connection may be picked up after its handshake, as captures need.
        midstream: bool = True
        #: For each IP version.
        connections: int = Field(default=1 << 20, ge=1, le=1 << 26)
        udp_timeout: Duration = 120
        icmp_timeout: Duration = 30
        tcp_established_timeout: Duration = 5 * 86400
        tcp_transitory_timeout: Duration = 120

        _read_default = field_validator("default", mode="before")(_plain_action)

        @model_validator(mode="after")
        def _check(self) -> Self:
            if sum(prod(map(len, rule.criteria.values())) for rule in self.rules) > MAX_MATCHES:
                raise ValueError(f"`rules` combine into more than {MAX_MATCHES:,} matches")
            return self

    def __init__(self, config: Config) -> None:
        self.config: Firewall.Config = config
        self.hits = Counter(len(config.rules) + 1)
        self.fragments = Fragments()
        self.ipv4, self.ipv6 = Filter(self, 4), Filter(self, 6)

    def process(self, packet: Packet) -> Verdict:
        if packet.malformed or hides_tcp_flags(packet):
            return drop("malformed")
        if packet.ipv4.valid:
            return self.ipv4.process(packet)
        if packet.ipv6.valid and not is_discovery(packet):
            return self.ipv6.process(packet)
        return forward()

    def export_state(self) -> int:
        return zlib.crc32(self.config.model_dump_json(include={"rules"}).encode())

    def import_state(self, state: int) -> None:
        if state != self.export_state():
            # Its counts would be credited to other rules.
            self.hits.start_afresh()

    def report(self) -> Report:
        rules = [(rule.name, rule.action) for rule in self.config.rules]
        rows: list[dict[str, Any]] = [
            {"rule": name or f"rules[{number}]", "action": action, "packets": count}
            for number, (name, action) in enumerate([*rules, ("default", self.config.default)])
            if (count := self.hits[number].packets)
        ]
        return {"rules that matched": rows}


class Filter:
    """The rules and connections of one IP version."""

    def __init__(self, firewall: Firewall, version: int) -> None:
        self.config = config = firewall.config
        self.hits, self.fragments = firewall.hits, firewall.fragments
        self.flow_type: Any = Flow4 if version == 4 else Flow
        self.connections = Table(
            self.flow_type, Connection, size=config.connections, idle=config.udp_timeout
        )
        self.rules = TernaryTable(self.flow_type, Ruling)
        for number, rule in enumerate(config.rules):
            for match in rule.matches(version):
                self.rules.add(Ruling(number, rule.action == "allow"), **match)

    def process(self, packet: Packet) -> Verdict:
        flow = self.fragments.complete(packet, packet.conversation(self.flow_type))
        if flow is None:
            return drop("fragment cannot be followed")
        key, swapped = flow.ordered()
        if packet.is_icmp_error or packet.ip.is_later_fragment:
            # These only follow a connection: they neither open it nor keep it alive.
            return forward() if key in self.connections else drop("unrelated to any connection")
        if is_nonsense(packet):
            return drop("invalid")
        connection = self.connections.lookup(key)
        if connection is not None:
            is_reply = swapped != connection.opened_swapped
            if not starts_afresh(packet, connection, is_reply):
                return self.track(packet, connection, is_reply)
            self.connections.remove(connection)
        return self.open(packet, flow)

    def open(self, packet: Packet, flow: FiveTuple) -> Verdict:
        flags = packet.tcp_flags & (SYN | ACK | FIN | RST)
        if packet.tcp.valid and not (flags == SYN or (flags == ACK and self.config.midstream)):
            return drop("invalid")
        if is_icmp(packet) and not (packet.icmp.is_request or packet.icmpv6.is_request):
            return drop("invalid")
        if not self.allows(packet, flow):
            return drop("denied")
        key, swapped = flow.ordered()
        connection = self.connections.insert(key, Connection(0, swapped))
        if connection is None:
            return drop("table full")
        if is_icmp(packet):
            self.connections.set_idle(connection, self.config.icmp_timeout)
        self.follow_tcp(packet, connection, False)
        return forward()

    def allows(self, packet: Packet, flow: FiveTuple) -> bool:
        ruling = self.rules.lookup(flow)
        if ruling is None:
            ruling = Ruling(len(self.hits) - 1, self.config.default == "allow")
        self.hits.count(packet, ruling.number % len(self.hits))
        return ruling.allows

    def track(self, packet: Packet, connection: Connection, is_reply: bool) -> Verdict:
        if packet.tcp_flags & SYN or not connection.answered:
            return self.handshake(packet, connection, is_reply)
        self.follow_tcp(packet, connection, is_reply)
        return forward()

    def handshake(self, packet: Packet, connection: Connection, is_reply: bool) -> Verdict:
        """A SYN, or any segment while the first SYN is unanswered."""
        flags = packet.tcp_flags & (SYN | ACK | FIN | RST)
        if is_reply and flags == ACK:
            # The other end remembers an older connection, and the opener will reset that.
            return forward()
        if flags & RST:
            self.connections.remove(connection)
            return forward()
        if flags == SYN and is_reply and not connection.answered:
            connection.crossed = True
            return forward()
        if flags == SYN | ACK and (is_reply or connection.crossed):
            self.follow_tcp(packet, connection, True)
            return forward()
        return forward() if flags == SYN and not is_reply else drop("invalid")

    def follow_tcp(self, packet: Packet, connection: Connection, is_reply: bool) -> None:
        connection.keep_alive(self.connections, packet, self.config, reverse=is_reply)


def is_discovery(packet: Packet) -> bool:
    """These hop limits show that it has crossed no router, or will cross none."""
    return packet.icmpv6.type in DISCOVERY and packet.ip.ttl in (1, 255)


def is_icmp(packet: Packet) -> bool:
    return packet.icmp.valid or packet.icmpv6.valid


def starts_afresh(packet: Packet, connection: Connection, is_reply: bool) -> bool:
    """Whether a packet has a connection's key, but is no part of it."""
    if is_icmp(packet):
        return is_reply != (packet.icmp.is_reply or packet.icmpv6.is_reply)
    return packet.tcp_flags & (SYN | ACK) == SYN and connection.closed


def is_nonsense(packet: Packet) -> bool:
    """TCP flags that no stack sends, as in null, FIN and Xmas scans."""
    flags = packet.tcp_flags & (SYN | ACK | FIN | RST)
    # `&` rather than `and`: a branch on the protocol cannot be predicted.
    return rarely(mask_if(packet.tcp.valid) & NONSENSE >> flags & 1)


def hides_tcp_flags(packet: Packet) -> bool:
    """A fragment that would overwrite the first one's TCP flags (RFC 1858)."""
    return packet.ip.protocol == Protocol.TCP and packet.ipv4.fragment_offset == 1
