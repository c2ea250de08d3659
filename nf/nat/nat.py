"""An IPv4 NAT after RFC 4787 (UDP), RFC 5382 (TCP) and RFC 5508 (ICMP)."""

from typing import Any

from lateen import (
    Controller,
    Flow4,
    FragmentIds,
    Fragments,
    Packet,
    PrefixSet,
    Protocol,
    Verdict,
    drop,
    forward,
    rarely,
    u32,
)
from nf.logs.log import logger_for
from nf.nat.sessions import Session, Sessions, peer_of, source_of
from nf.nat.settings import NatSettings
from nf.sides import SPOOFED, outside_ports

ICMP_REDIRECT = 5
WITH_PORTS = (Protocol.TCP, Protocol.UDP, Protocol.ICMP)
# No checksum of these covers the addresses, so changing an address alone is safe.
ADDRESS_ONLY = (Protocol.GRE, Protocol.ESP, Protocol.SCTP, Protocol.IPIP, Protocol.IPV6)


class Nat(Sessions):
    """Let private IPv4 hosts share public addresses."""

    Config = NatSettings
    reshaped_state = (
        "fragments",
        "homes",
        "places",
        "retired",
        "public.*",
        "pool.*",
        "constants *",
    )

    def __init__(self, config: NatSettings) -> None:
        super().__init__(config)
        self.inside = PrefixSet(self.host_type, config.inside)
        self.outside = outside_ports(self, config.outside_ports)
        self.not_unicast = PrefixSet(u32, ["224.0.0.0/4", "255.255.255.255/32"])
        self.fragments, self.ids = Fragments(max(config.sessions // 32, 1024)), FragmentIds()

    def process(self, packet: Packet) -> Verdict:
        if not packet.ipv4.complete:
            # Without both addresses, there is no telling whether an inside one would leave.
            unreadable = packet.ipv4.valid or (packet.malformed and not packet.ipv6.valid)
            return drop("malformed") if unreadable else forward()
        src, dst = packet.ipv4.src, packet.ipv4.dst
        to_public = dst in self.public
        if self.outside and rarely(self.is_spoofed(packet, to_public)):
            return drop(SPOOFED)
        if self.is_hairpin(packet) if to_public else src in self.inside and self.is_elsewhere(dst):
            verdict = self.outbound(packet)
            if verdict.dropped or not rarely(to_public):
                return verdict
        return self.inbound(packet) if to_public or self.is_retired(dst) else forward()

    def is_returning(self, packet: Packet) -> bool:
        is_ours = packet.ipv4.dst in self.public or self.is_retired(packet.ipv4.dst)
        return is_ours and not self.is_hairpin(packet)

    def make_controller(self) -> Controller[Any] | None:
        return logger_for(self, self.config.log, self.log.logs)

    def is_hairpin(self, packet: Packet) -> bool:
        """Of a packet to a public address. A router outside may have a private address too."""
        sender = packet.inner.ipv4.dst if packet.is_icmp_error else packet.ipv4.src
        return packet.ipv4.src in self.inside and sender in self.inside

    def is_spoofed(self, packet: Packet, to_public: bool) -> bool:
        if packet.ingress_port not in self.outside or packet.ipv4.src not in self.inside:
            return False
        return not (to_public and packet.is_icmp_error) or self.is_hairpin(packet)

    def is_elsewhere(self, address: int) -> bool:
        return address not in self.inside and address not in self.not_unicast

    def outbound(self, packet: Packet) -> Verdict:
        if packet.malformed:
            return drop("malformed")
        if packet.ip.protocol not in WITH_PORTS + ADDRESS_ONLY:
            return drop("unsupported protocol")
        flow = packet.conversation(Flow4)
        whole = self.fragments.complete(packet, flow)
        flow = flow if whole is None else whole
        session = self.sessions.peek(flow) if only_follows(packet) else self.sessions.lookup(flow)
        if packet.is_icmp_error and (verdict := judge_error(packet, session)).dropped:
            return verdict
        if session is not None:
            return self.leave(packet, flow, session)
        if not ports_are_missing(packet):
            return self.open_outbound(packet, flow)
        packet.ipv4.src = self.home(flow.src).address
        self.ids.assign(packet, flow)
        return forward()

    def inbound(self, packet: Packet) -> Verdict:
        if packet.malformed:
            return drop("malformed")
        flow = self.fragments.complete(packet, packet.conversation(Flow4))
        if flow is None and not packet.ip.is_later_fragment:
            return drop("fragment table full")
        if flow is None:
            return packet.hold("fragment without its first")
        sessions = self.sessions
        session = (
            sessions.peek_reverse(flow) if only_follows(packet) else sessions.lookup_reverse(flow)
        )
        if packet.is_icmp_error and (verdict := judge_error(packet, session)).dropped:
            return verdict
        if session is not None:
            return self.enter(packet, session)
        if packet.ip.is_later_fragment:
            return drop("fragment without its first")
        return self.open_inbound(packet, flow)

    def leave(self, packet: Packet, flow: Flow4, session: Session) -> Verdict:
        self.follow(packet, session, reverse=False)
        reply = self.sessions.reverse_key(session)
        packet.translate_source(reply.dst, reply.dst_port)
        self.ids.assign(packet, flow)
        return forward()

    def enter(self, packet: Packet, session: Session) -> Verdict:
        self.follow(packet, session, reverse=True)
        request = self.sessions.key(session)
        packet.translate_destination(request.src, request.src_port)
        return forward()

    def follow(self, packet: Packet, session: Session, *, reverse: bool) -> None:
        session.keep_alive(self.sessions, packet, self.config, reverse=reverse)
        if self.config.mss:
            packet.clamp_mss(self.config.mss)

    def open_outbound(self, packet: Packet, flow: Flow4) -> Verdict:
        inside = source_of(flow)
        if self.sessions.is_at_limit(flow):
            return drop("host limit")
        if not self.log.may_open():
            return drop("cannot log")
        if not (
            packet.tcp.valid or packet.udp.valid or packet.icmp.is_request or packet.ipv6.valid
        ):
            address = self.home(flow.src).address
            reply = Flow4(flow.dst, address, flow.dst_port, flow.src_port, flow.protocol)
            if self.sessions.peek_reverse(reply) is not None:
                return drop("address in use")
            session = self.insert(flow, reply, self.session_type())
            return drop("table full") if session is None else self.leave(packet, flow, session)
        mapping = self.mappings.peek(inside)
        if mapping is not None and self.is_retired(self.mappings.reverse_key(mapping).address):
            self.mappings.expire(mapping)
            mapping = None
        if mapping is None:
            if self.mappings.is_at_limit(inside):
                return drop("host limit")
            mapping = self.map(inside)
        if mapping is None:
            if self.blocks is not None and self.blocks.is_at_limit(flow.src, self.home(flow.src)):
                return drop("host limit")
            return drop("ports exhausted")
        public = self.mappings.reverse_key(mapping)
        reply = Flow4(flow.dst, public.address, flow.dst_port, public.port, flow.protocol)
        session = self.open(flow, reply, mapping, False)
        return drop("table full") if session is None else self.leave(packet, flow, session)

    def open_inbound(self, packet: Packet, flow: Flow4) -> Verdict:
        mapping = self.mappings.peek_reverse(source_of(flow.reversed()))
        if mapping is None or self.is_retired(flow.dst):
            return drop("no mapping")
        inside = self.mappings.key(mapping)
        request = Flow4(inside.address, flow.src, inside.port, flow.src_port, flow.protocol)
        if not (mapping.is_static or self.admits(request)):
            return drop("filtered")
        if self.sessions.is_at_limit(request, self.session_type(is_inbound=True)):
            return drop("host limit")
        if not self.log.may_open():
            return drop("cannot log")
        session = self.open(request, flow, mapping, True)
        return drop("table full") if session is None else self.enter(packet, session)

    def admits(self, request: Flow4) -> bool:
        """Whether a remote endpoint that has no session may open one."""
        if self.tracks_peers:
            return peer_of(request) in self.peers
        return self.config.filtering == "endpoint-independent"


def only_follows(packet: Packet) -> bool:
    """These neither open a session nor keep one alive."""
    return packet.is_icmp_error or bool(packet.ip.is_later_fragment)


def judge_error(packet: Packet, session: Session | None) -> Verdict:
    if packet.icmp.type == ICMP_REDIRECT:
        return drop("ICMP redirect")
    if session is None or not packet.answers_its_quote:
        return drop("ICMP error without a session")
    return forward()


def ports_are_missing(packet: Packet) -> bool:
    """A later fragment has no ports, and a short snap length may have cut them off."""
    if packet.ip.is_later_fragment:
        return True
    return packet.ip.protocol in WITH_PORTS and not (packet.ports.valid or packet.icmp.valid)
