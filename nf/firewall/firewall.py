"""A stateful firewall. Ordered rules judge a connection's first packet; the rest follow it.

Its verdicts are those of Linux's connection tracking under the usual rules: accept what is
established or related, drop what is invalid, and ask the rules about what is new.
"""

from typing import Any

from lateen import (
    Address,
    Controller,
    FiveTuple,
    Flow,
    Flow4,
    Fragments,
    NetworkFunction,
    Packet,
    PrefixSet,
    Protocol,
    Report,
    Table,
    TcpFlag,
    TcpPhase,
    Verdict,
    drop,
    forward,
    mask_if,
    rarely,
    u32,
)
from nf.firewall.logs import ConnectionLog
from nf.firewall.rules import Rules
from nf.firewall.settings import FirewallSettings
from nf.logs.log import Event, logger_for
from nf.sides import SPOOFED, outside_ports

# Multicast listener and neighbour discovery, without which IPv6 stops working on the link.
DISCOVERY = (130, 131, 132, 133, 134, 135, 136, 143)
SYN, ACK, FIN, RST = TcpFlag.SYN, TcpFlag.ACK, TcpFlag.FIN, TcpFlag.RST
# A bit for each combination of those four.
NONSENSE = u32(~sum(1 << flags for flags in (ACK, SYN, SYN | ACK, FIN | ACK, RST, RST | ACK)))


class Connection(TcpPhase):
    """Its key is `flow.ordered()`, which is the same in both directions."""

    opened_swapped: bool = False
    #: Both ends sent a SYN at once.
    crossed: bool = False


class Firewall(NetworkFunction):
    """Filter by ordered rules, and let replies and related ICMP through."""

    Config = FirewallSettings
    reshaped_state = ("hits.counts", "ipv?.rules.*")

    def __init__(self, config: FirewallSettings) -> None:
        self.config = config
        rules = Rules(config)
        self.hits, self.fragments = rules.hits, Fragments()
        self.one_way = PrefixSet(Address, config.one_way)
        self.ipv4, self.ipv6 = Filter(self, rules, 4), Filter(self, rules, 6)
        self.rules, self.outside = rules, outside_ports(self, config.outside_ports)
        self.inside = PrefixSet(Address, config.inside) if config.inside and self.outside else None

    def process(self, packet: Packet) -> Verdict:
        if packet.malformed or hides_tcp_flags(packet):
            return drop("malformed")
        if self.inside is not None and rarely(self.is_spoofed(packet, self.inside)):
            return drop(SPOOFED)
        if packet.ipv4.valid:
            return self.ipv4.process(packet)
        if packet.ipv6.valid and not is_discovery(packet):
            return self.ipv6.process(packet)
        return forward()

    def is_spoofed(self, packet: Packet, inside: PrefixSet) -> bool:
        is_outside = packet.ip.valid and packet.ingress_port in self.outside
        return is_outside and packet.ip.src in inside and not is_discovery(packet)

    def reconfigure(self, config: FirewallSettings) -> None:
        self.rules.configure(config)

    def make_controller(self) -> Controller[Any] | None:
        return logger_for(self, self.config.log, [*filter(None, (self.ipv4.log, self.ipv6.log))])

    def export_state(self) -> dict[str, int]:
        return self.rules.export_state()

    def import_state(self, state: Any) -> None:
        self.rules.import_state(state)

    def report(self) -> Report:
        return self.rules.report()


class Filter:
    """The rules and connections of one IP version."""

    def __init__(self, firewall: Firewall, rules: Rules, version: int) -> None:
        self.config = config = firewall.config
        self.firewall, self.default = firewall, rules.default
        self.flow_type: Any = Flow4 if version == 4 else Flow
        self.log = ConnectionLog(version, config.connections) if config.log else None
        self.connections = Table(
            self.flow_type,
            Connection,
            size=config.connections,
            idle=config.udp_timeout,
            holder=opener,
            limit=config.connections_per_host,
            on_expiry=self.log_closing if self.log else None,
            on_write=self.log_opening if self.log else None,
        )
        self.rules: Any = rules.ipv4 if version == 4 else rules.ipv6

    def process(self, packet: Packet) -> Verdict:
        flow = self.firewall.fragments.complete(packet, packet.conversation(self.flow_type))
        if flow is None:
            return packet.hold("fragment cannot be followed")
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
            if connection.finished:
                self.connections.expire(connection)
                connection = None
        return self.open(packet, flow, connection)

    def open(self, packet: Packet, flow: FiveTuple, former: Connection | None) -> Verdict:
        """A `former` connection ends only if this one may begin, since a reset may be forged."""
        flags = packet.tcp_flags & (SYN | ACK | FIN | RST)
        if packet.tcp.valid and not (flags == SYN or (flags == ACK and self.config.midstream)):
            return drop("invalid")
        if is_icmp(packet) and not (packet.icmp.is_request or packet.icmpv6.is_request):
            return drop("invalid")
        if not self.allows(packet, flow):
            if self.log is not None and self.config.log_denied and self.log.has_room_to_spare():
                self.log.note(Event.DENY, flow)
            return drop("denied")
        key, swapped = flow.ordered()
        if former is not None:
            self.connections.expire(former)
        if self.connections.is_at_limit(key, Connection(0, swapped)):
            return drop("host limit")
        connection = self.connections.insert(key, Connection(0, swapped))
        if connection is None:
            return drop("table full")
        if is_icmp(packet):
            self.connections.set_idle(connection, self.config.icmp_timeout)
        self.follow_tcp(packet, connection, False)
        self.log_opening(connection)
        return forward()

    def log_opening(self, connection: Connection) -> None:
        if self.log is not None:
            self.log.note(Event.OPEN, self.opening_flow(connection))

    def log_closing(self, connection: Connection) -> None:
        if self.log is not None:
            self.log.note(Event.CLOSE, self.opening_flow(connection))

    def opening_flow(self, connection: Connection) -> FiveTuple:
        key: FiveTuple = self.connections.key(connection)
        return key.reversed() if connection.opened_swapped else key

    def allows(self, packet: Packet, flow: FiveTuple) -> bool:
        ruling = self.rules.lookup(flow)
        ruling = self.default if ruling is None else ruling
        hits = self.firewall.hits
        hits.count(packet, ruling.number % len(hits))
        return ruling.allows

    def track(self, packet: Packet, connection: Connection, is_reply: bool) -> Verdict:
        flags = packet.tcp_flags
        if rarely(flags & (SYN | FIN) or not connection.answered):
            if not is_reply and flags & SYN == 0 and self.is_one_way(packet):
                connections = self.connections
                connection.keep_alive(connections, packet, self.config, reverse=False, one_way=True)
                return forward()
            if flags & SYN or not connection.answered:
                return self.handshake(packet, connection, is_reply)
        self.follow_tcp(packet, connection, is_reply)
        return forward()

    def is_one_way(self, packet: Packet) -> bool:
        return packet.ip.dst in self.firewall.one_way or self.firewall.is_one_way(packet)

    def handshake(self, packet: Packet, connection: Connection, is_reply: bool) -> Verdict:
        """A SYN, or any segment while the first SYN is unanswered."""
        flags = packet.tcp_flags & (SYN | ACK | FIN | RST)
        if is_reply and flags == ACK:
            # The other end remembers an older connection, and the opener will reset that.
            return forward()
        if flags & RST:
            self.connections.expire(connection)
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


def opener(key: FiveTuple, connection: Connection) -> int:
    return key.dst if connection.opened_swapped else key.src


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
