"""An IPv4 NAT after RFC 4787 (UDP), RFC 5382 (TCP) and RFC 5508 (ICMP).

A *mapping* ties an inside endpoint to a public one, whoever it talks to. A *session* is one
conversation through a mapping. Sessions expire when idle, and a mapping goes with its last one.
"""

from ipaddress import IPv4Address, IPv4Network, collapse_addresses
from typing import Literal, Self

from pydantic import Field, model_validator

from lateen import (
    Datagram,
    Duration,
    Flow4,
    Fragmented,
    Hash,
    NetworkFunction,
    Packet,
    Port,
    PortPool,
    PortRange,
    PrefixSet,
    Protocol,
    ProtocolNumber,
    Record,
    Settings,
    Table,
    TcpPhase,
    Timeouts,
    TwoWayTable,
    Verdict,
    drop,
    forward,
    ip,
    u8,
    u16,
    u32,
)

PRIVATE = [IPv4Network(prefix) for prefix in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]
BROADCAST = ip("255.255.255.255")
MULTICAST = IPv4Network("224.0.0.0/4")
ICMP_REDIRECT = 5
MAX_ADDRESSES = 1024
# A port forward's count of sessions starts here, so it never falls to zero.
STATIC = 1 << 31

# No checksum of these covers the addresses, so changing an address alone is safe.
ADDRESS_ONLY = (Protocol.GRE, Protocol.ESP, Protocol.SCTP, Protocol.IPIP, Protocol.IPV6)
WITH_PORTS = (Protocol.TCP, Protocol.UDP, Protocol.ICMP)


class Endpoint(Record):
    address: u32
    port: u16
    protocol: u8


class Peer(Record):
    """A remote host that a public endpoint has sent to."""

    public: Endpoint
    remote: u32


class Host(Record):
    address: u32


class Home(Record):
    """The place of a public address in `Nat.addresses`."""

    number: u16


class Shared(Record):
    """An entry that lasts while sessions use it."""

    sessions: u32 = 0

    @property
    def static(self) -> bool:
        return self.sessions >= STATIC


class Session(TcpPhase):
    has_mapping: bool = False
    is_forwarded: bool = False


class PortForward(Settings):
    """Send what arrives at `public`:`port` to the inside host `to`, at `to_port` if given."""

    protocol: ProtocolNumber = Protocol.TCP
    public: IPv4Address | None = None
    port: Port
    to: IPv4Address
    to_port: Port | None = None


class Nat(NetworkFunction):
    """Let private IPv4 hosts share public addresses."""

    class Config(Timeouts):
        public: list[IPv4Address] = Field(
            min_length=1, max_length=MAX_ADDRESSES, examples=["203.0.113.1"]
        )
        inside: list[IPv4Network] = Field(default=PRIVATE, min_length=1)
        ports: PortRange = range(1, 65536)
        filtering: Literal[
            "endpoint-independent", "address-dependent", "address-and-port-dependent"
        ] = "endpoint-independent"
        forwards: list[PortForward] = Field(default=[], max_length=65536)
        sessions: int = Field(default=1 << 20, ge=1, le=1 << 25)
        icmp_timeout: Duration = 60

        @model_validator(mode="after")
        def _check(self) -> Self:
            if len(set(self.public)) < len(self.public):
                raise ValueError("`public` lists an address twice")
            if any(
                address.is_multicast or int(address) in (0, BROADCAST) for address in self.public
            ):
                raise ValueError("`public` takes unicast addresses")
            if 0 in self.ports:
                raise ValueError("`ports` cannot include 0")
            self._check_forwards()
            return self

        def _check_forwards(self) -> None:
            homes: dict[IPv4Address, IPv4Address] = {}
            used: set[tuple[object, ...]] = set()
            for number, rule in enumerate(self.forwards):
                public, where = rule.public or self.public[0], f"`forwards[{number}]`"
                ends = {(public, rule.port), (rule.to, rule.to_port or rule.port)}
                if rule.protocol not in (Protocol.TCP, Protocol.UDP):
                    raise ValueError(f"{where}: the protocol must be tcp or udp")
                if public not in self.public:
                    raise ValueError(f"{where}: {public} is not in `public`")
                if rule.to in self.public or not any(rule.to in net for net in self.inside):
                    raise ValueError(f"{where}: {rule.to} is not an `inside` host")
                if homes.setdefault(rule.to, public) != public:
                    raise ValueError(f"{where}: {rule.to} already uses {homes[rule.to]}")
                if any((*end, rule.protocol) in used for end in ends):
                    raise ValueError(f"{where} shares a port with an earlier forward")
                used |= {(*end, rule.protocol) for end in ends}

    def __init__(self, config: Config) -> None:
        self.config: Nat.Config = config
        self.addresses = sorted(int(address) for address in config.public)
        self.public = PrefixSet(u32, collapse_addresses(map(IPv4Network, config.public)))
        self.inside = PrefixSet(u32, config.inside)
        self.not_unicast = PrefixSet(u32, [MULTICAST, (BROADCAST, 32)])
        self.tracks_peers = config.filtering == "address-dependent"

        size = config.sessions
        self.sessions = TwoWayTable(
            Flow4,
            Session,
            size=size,
            idle=config.udp_timeout,
            on_expiry=self.close,
            on_import=self.adopt,
        )
        self.mappings = TwoWayTable(Endpoint, Shared, size=size + len(config.forwards))
        self.peers = Table(Peer, Shared, size=size if self.tracks_peers else 1)
        self.fragments = Table(Fragmented, Host, size=max(size // 16, 1024), idle=30)
        self.pool = PortPool(config.ports, groups=len(WITH_PORTS) * len(self.addresses))
        # A fixed seed: a host keeps its public address across restarts.
        self.pairing = Hash(u32, seed=0)
        self.homes = Table(u32, Home, size=len(config.forwards) or 1)
        self.places = Table(u32, Home, size=len(self.addresses))
        #: Addresses that an update took out of `public`, and that sessions were still using.
        self.retired: Table[int, Record] = Table(u32, size=MAX_ADDRESSES)
        for place, address in enumerate(self.addresses):
            self.places.add(address, Home(place))
        for rule in config.forwards:
            self.add_forward(rule)

    def add_forward(self, rule: PortForward) -> None:
        host, address = int(rule.to), int(rule.public or self.config.public[0])
        home = self.addresses.index(address)
        self.mappings.add(
            Endpoint(host, rule.to_port or rule.port, rule.protocol),
            Endpoint(address, rule.port, rule.protocol),
            Shared(STATIC),
        )
        self.pool.reserve(pool_group(home, rule.protocol), rule.port)
        if self.homes.peek(host) is None:
            self.homes.add(host, Home(home))

    def process(self, packet: Packet) -> Verdict:
        if not packet.ipv4.complete:
            # Without both addresses, there is no telling whether an inside one would leave.
            unreadable = packet.ipv4.valid or (packet.malformed and not packet.ipv6.valid)
            return drop("malformed") if unreadable else forward()
        src, dst = packet.ipv4.src, packet.ipv4.dst
        to_public = dst in self.public
        if src in self.inside and (to_public or self.is_elsewhere(dst)):
            verdict = self.outbound(packet)
            # A packet from inside to a public address is a hairpin: it goes out, then in.
            if verdict.dropped or not to_public:
                return verdict
        return self.inbound(packet) if to_public or self.is_retired(dst) else forward()

    def is_returning(self, packet: Packet) -> bool:
        is_ours = packet.ipv4.dst in self.public or self.is_retired(packet.ipv4.dst)
        return is_ours and packet.ipv4.src not in self.inside

    def is_retired(self, address: int) -> bool:
        return len(self.retired) > 0 and address in self.retired

    def is_elsewhere(self, address: int) -> bool:
        return address not in self.inside and address not in self.not_unicast

    def outbound(self, packet: Packet) -> Verdict:
        if packet.malformed:
            return drop("malformed")
        if packet.ip.protocol not in WITH_PORTS + ADDRESS_ONLY:
            return drop("unsupported protocol")
        if packet.is_icmp_error:
            return self.outbound_error(packet)
        if ports_are_missing(packet):
            packet.ipv4.src = self.addresses[self.home(packet.ipv4.src)]
            return forward()
        flow = packet.flow4
        session = self.sessions.lookup(flow)
        if session is None:
            return self.open_outbound(packet, flow)
        return self.leave(packet, session)

    def leave(self, packet: Packet, session: Session) -> Verdict:
        session.keep_alive(self.sessions, packet, self.config, reverse=False)
        reply = self.sessions.reverse_key(session)
        packet.ipv4.src, packet.src_port = reply.dst, reply.dst_port
        return forward()

    def inbound(self, packet: Packet) -> Verdict:
        if packet.malformed:
            return drop("malformed")
        if packet.ip.is_later_fragment:
            return self.inbound_fragment(packet)
        if packet.is_icmp_error:
            return self.inbound_error(packet)
        flow = packet.flow4
        session = self.sessions.lookup_reverse(flow)
        if session is None:
            return self.open_inbound(packet, flow)
        return self.enter(packet, session)

    def enter(self, packet: Packet, session: Session) -> Verdict:
        session.keep_alive(self.sessions, packet, self.config, reverse=True)
        request = self.sessions.key(session)
        packet.dst_port = request.src_port
        return self.deliver(packet, request.src)

    def deliver(self, packet: Packet, host: int) -> Verdict:
        if packet.ip.is_fragment:
            datagram = self.fragments.get_or_insert(Fragmented.of(packet))
            if datagram is None:
                return drop("fragment table full")
            datagram.address = host
        packet.ipv4.dst = host
        return forward()

    def inbound_fragment(self, packet: Packet) -> Verdict:
        host = self.fragments.lookup(Fragmented.of(packet))
        if host is None:
            return drop("fragment without its first")
        packet.ipv4.dst = host.address
        return forward()

    # An ICMP error quotes a packet that went the other way. It must not keep a session alive.

    def outbound_error(self, packet: Packet) -> Verdict:
        if packet.icmp.type == ICMP_REDIRECT:
            return drop("ICMP redirect")
        session = self.sessions.peek(packet.inner.flow4.reversed())
        if session is None or not is_sound(packet.inner):
            return drop("ICMP error without a session")
        reply = self.sessions.reverse_key(session)
        packet.inner.ipv4.dst, packet.inner.dst_port = reply.dst, reply.dst_port
        packet.ipv4.src = reply.dst
        return forward()

    def inbound_error(self, packet: Packet) -> Verdict:
        if packet.icmp.type == ICMP_REDIRECT:
            return drop("ICMP redirect")
        quoted = packet.inner.flow4
        session = self.sessions.peek_reverse(quoted.reversed())
        if session is None or not is_sound(packet.inner) or quoted.src != packet.ipv4.dst:
            return drop("ICMP error without a session")
        request = self.sessions.key(session)
        packet.inner.ipv4.src, packet.inner.src_port = request.src, request.src_port
        return self.deliver(packet, request.src)

    # Opening and closing sessions.

    def open_outbound(self, packet: Packet, flow: Flow4) -> Verdict:
        inside = Endpoint(flow.src, flow.src_port, flow.protocol)
        mapping = None
        if packet.tcp.valid or packet.udp.valid or packet.icmp.is_request:
            mapping = self.mappings.peek(inside)
            if mapping is None:
                home = self.home(flow.src)
                port = self.pool.take(pool_group(home, flow.protocol), flow.src_port)
                if port is None:
                    return drop("ports exhausted")
                public = Endpoint(self.addresses[home], port, flow.protocol)
                mapping = self.mappings.insert(inside, public)
                if mapping is None:
                    self.pool.release(pool_group(home, flow.protocol), port)
                    return drop("table full")
            public = self.mappings.reverse_key(mapping)
        else:
            public = Endpoint(self.addresses[self.home(flow.src)], flow.src_port, flow.protocol)
        reply = Flow4(flow.dst, public.address, flow.dst_port, public.port, flow.protocol)
        session = self.open(flow, reply, mapping)
        if session is not None:
            return self.leave(packet, session)
        if mapping is not None:
            self.release_if_unused(mapping)
        is_taken = self.sessions.peek_reverse(reply) is not None
        return drop("address in use") if is_taken else drop("table full")

    def open_inbound(self, packet: Packet, flow: Flow4) -> Verdict:
        public = Endpoint(flow.dst, flow.dst_port, flow.protocol)
        mapping = self.mappings.peek_reverse(public)
        if mapping is None:
            return drop("no mapping")
        if not (mapping.static or self.admits(public, flow.src)):
            return drop("filtered")
        inside = self.mappings.key(mapping)
        request = Flow4(inside.address, flow.src, inside.port, flow.src_port, flow.protocol)
        session = self.open(request, flow, mapping)
        if session is None:
            return drop("table full")
        return self.enter(packet, session)

    def admits(self, public: Endpoint, remote: int) -> bool:
        """Whether a remote endpoint that has no session may start one."""
        if self.tracks_peers:
            return self.peers.peek(Peer(public, remote)) is not None
        return self.config.filtering == "endpoint-independent"

    def home(self, host: int) -> int:
        """Which public address an inside host uses: always the same one (paired pooling)."""
        count = len(self.addresses)
        if count == 1:
            return 0
        if self.config.forwards and (pinned := self.homes.peek(host)) is not None:
            return pinned.number % count
        return self.pairing(host) * count >> 32

    def open(self, request: Flow4, reply: Flow4, mapping: Shared | None) -> Session | None:
        session = self.sessions.insert(request, reply)
        if session is None:
            return None
        if request.protocol == Protocol.ICMP:
            self.sessions.set_idle(session, self.config.icmp_timeout)
        if mapping is not None:
            self.join(session, mapping, reply)
        return session

    def join(self, session: Session, mapping: Shared, reply: Flow4) -> None:
        session.has_mapping, session.is_forwarded = True, mapping.static
        mapping.sessions += 1
        if self.tracks_peers and (peer := self.peers.get_or_insert(peer_of(reply))) is not None:
            peer.sessions += 1

    def adopt(self, session: Session) -> None:
        """After an update, mappings and ports are worked out anew from the sessions."""
        request, reply = self.sessions.key(session), self.sessions.reverse_key(session)
        if reply.dst not in self.public:
            session.has_mapping = False
            if self.retired.get_or_insert(reply.dst) is None:
                self.sessions.remove(session)
            return
        if not (session.has_mapping or request.protocol in (Protocol.TCP, Protocol.UDP)):
            return
        session.has_mapping = False
        inside = Endpoint(request.src, request.src_port, request.protocol)
        public = peer_of(reply).public
        mapping = self.mappings.peek(inside)
        if mapping is None and not session.is_forwarded:
            mapping = self.mappings.insert(inside, public)
        # A session goes on alone if its port forward is gone, or a new one has taken either end.
        if mapping is not None and self.mappings.reverse_key(mapping) == public:
            self.pool.claim(self.group_of(public), public.port)
            self.join(session, mapping, reply)

    def close(self, session: Session) -> None:
        request, reply = self.sessions.key(session), self.sessions.reverse_key(session)
        mapping = self.mappings.peek(Endpoint(request.src, request.src_port, request.protocol))
        if mapping is None or not session.has_mapping:
            return
        if self.tracks_peers and (peer := self.peers.peek(peer_of(reply))) is not None:
            peer.sessions -= 1
            if peer.sessions == 0:
                self.peers.remove(peer)
        mapping.sessions -= 1
        self.release_if_unused(mapping)

    def release_if_unused(self, mapping: Shared) -> None:
        if mapping.sessions == 0:
            public = self.mappings.reverse_key(mapping)
            self.pool.release(self.group_of(public), public.port)
            self.mappings.remove(mapping)

    def group_of(self, public: Endpoint) -> int:
        home = self.places.peek(public.address) if len(self.addresses) > 1 else None
        return pool_group(0 if home is None else home.number, public.protocol)


def pool_group(home: int, protocol: int) -> int:
    """TCP, UDP and ICMP each have their own ports on each public address."""
    return 3 * home + (protocol == Protocol.TCP) + 2 * (protocol == Protocol.UDP)


def ports_are_missing(packet: Packet) -> bool:
    """A later fragment has no ports, and a short snap length may have cut them off."""
    if packet.ip.is_later_fragment:
        return True
    return packet.ip.protocol in WITH_PORTS and not (packet.ports.valid or packet.icmp.valid)


def is_sound(quoted: Datagram) -> bool:
    return quoted.ipv4.complete and not quoted.malformed


def peer_of(reply: Flow4) -> Peer:
    return Peer(Endpoint(reply.dst, reply.dst_port, reply.protocol), reply.src)
