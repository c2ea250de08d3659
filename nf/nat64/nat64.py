"""A stateful NAT64 (RFC 6146). In its tables, a flow from inside has its host's number as `src`."""

from ipaddress import IPv4Address, IPv6Address

from lateen import Address, Flow, Flow4, Packet, Protocol, Verdict, drop, forward, rarely, u32
from nf.nat.addresses import room_for_forwards
from nf.nat.nat import WITH_PORTS, Nat, only_follows
from nf.nat.sessions import Session
from nf.nat64.embedding import Embedding
from nf.nat64.hosts import Hosts, usual_number
from nf.nat64.settings import Nat64Settings
from nf.sides import SPOOFED


class Session64(Session):
    host: Address


class Nat64(Nat):
    """Let IPv6 hosts reach IPv4 servers, from shared public addresses."""

    Config = Nat64Settings  # type: ignore[assignment]
    host_type, session_type = Address, Session64

    def __init__(self, config: Nat64Settings) -> None:
        self.hosts = Hosts(config.sessions, room_for_forwards(config))
        self.embedding, self.mtu = Embedding(config.prefix), config.mtu
        super().__init__(config)

    def reconfigure(self, config: Nat64Settings) -> None:  # type: ignore[override]
        super().reconfigure(config)
        self.hosts.reserve(int(rule.to) for rule in config.forwards)

    def number_of(self, host: IPv4Address | IPv6Address) -> int:
        return usual_number(int(host))

    def address_of(self, host: int) -> int:
        return self.hosts.address_of(host)

    def process(self, packet: Packet) -> Verdict:
        if packet.ipv6.complete and packet.ipv6.dst in self.embedding.prefix:
            if self.outside and rarely(packet.ingress_port in self.outside):
                return drop(SPOOFED)
            verdict = self.outbound(packet)
            if verdict.dropped or not rarely(self.is_returning(packet)):
                return verdict
        return self.inbound(packet) if self.is_returning(packet) else forward()

    def is_returning(self, packet: Packet) -> bool:
        dst = packet.ipv4.dst
        return packet.ipv4.complete and (dst in self.public or self.is_retired(dst))

    def outbound(self, packet: Packet) -> Verdict:
        if packet.malformed:
            return drop("malformed")
        if packet.ip.protocol not in (Protocol.TCP, Protocol.UDP, Protocol.ICMPV6):
            return drop("unsupported protocol")
        wide = self.fragments.complete(packet, packet.conversation(Flow))
        if wide is None and not packet.ip.is_later_fragment:
            return drop("fragment table full")
        if wide is None:
            return packet.hold("fragment without its first")
        # A source within the prefix could make packets loop (RFC 6146, section 5.4).
        if wide.src not in self.inside or wide.src in self.embedding.prefix:
            return drop("not an inside host")
        remote, host = self.embedding.ipv4_of(wide.dst), self.hosts.number_of(wide.src)
        if not self.can_embed(remote):
            return drop("address not allowed")
        protocol = Protocol.ICMP if wide.protocol == Protocol.ICMPV6 else wide.protocol
        flow = Flow4(host or 0, remote, wide.src_port, wide.dst_port, protocol)
        session = self.sessions.peek(flow) if only_follows(packet) else self.sessions.lookup(flow)
        if packet.is_icmp_error and (session is None or not packet.answers_its_quote):
            return drop("ICMP error without a session")
        if session is not None:
            return self.leave(packet, flow, session)
        if packet.ip.is_later_fragment:
            return drop("fragment without its first")
        if not (packet.ports.valid or packet.icmpv6.is_request):
            return drop("no mapping")
        return self.open_for(packet, wide.src, flow)

    def inbound(self, packet: Packet) -> Verdict:
        if packet.ip.protocol not in WITH_PORTS:
            return drop("unsupported protocol")
        if not (packet.is_icmp_error or self.can_embed(packet.ipv4.src)):
            return drop("address not allowed")
        return super().inbound(packet)

    def can_embed(self, address: int) -> bool:
        return address not in self.embedding.excluded or address in self.public

    def open_for(self, packet: Packet, address: int, flow: Flow4) -> Verdict:
        host = self.hosts.choose(address)
        if host is None or not self.hosts.acquire(address, host):
            return drop("table full")
        numbered = Flow4(host, flow.dst, flow.src_port, flow.dst_port, flow.protocol)
        verdict = self.open_outbound(packet, numbered)
        self.hosts.release(address)
        return verdict

    def leave(self, packet: Packet, flow: Flow4, session: Session) -> Verdict:
        self.follow(packet, session, reverse=False)
        reply = self.sessions.reverse_key(session)
        leaving = Flow(reply.dst, reply.src, reply.dst_port, reply.src_port, reply.protocol)
        if not packet.translate_version(leaving):
            return drop("cannot translate")
        self.ids.assign(packet, flow)
        return forward()

    def enter(self, packet: Packet, session: Session64) -> Verdict:  # type: ignore[override]
        self.follow(packet, session, reverse=True)
        request, sender = self.sessions.key(session), packet.ipv4.src
        remote = self.embedding.ipv6_of(request.dst)
        entering = Flow(remote, session.host, request.dst_port, request.src_port, request.protocol)
        # An error from a router that has no IPv6 form is still worth having.
        source = self.embedding.ipv6_of(sender) if self.can_embed(sender) else remote
        if not packet.ipv4.dont_fragment and rarely(packet.ip.length + 28 > self.mtu):
            packet.fragment_ipv6(self.mtu, packet.ipv4.id)
        return forward() if packet.translate_version(entering, source) else drop("cannot translate")

    def insert(self, request: Flow4, reply: Flow4, value: Session) -> Session | None:
        address = self.hosts.address_of(request.src)
        # First, or the host could end with a session that gives way to this one.
        if not self.hosts.acquire(address, request.src):
            return None
        session = super().insert(request, reply, value)
        if session is None:
            self.hosts.release(address)
        else:
            session.host = address
        return session

    def close(self, session: Session64) -> None:  # type: ignore[override]
        super().close(session)
        self.hosts.release(session.host)

    def adopt(self, session: Session64) -> None:  # type: ignore[override]
        request = self.sessions.key(session)
        if not self.hosts.acquire(session.host, u32(request.src)):
            self.sessions.remove(session)
            return
        super().adopt(session)
        if request not in self.sessions:
            self.hosts.release(session.host)
