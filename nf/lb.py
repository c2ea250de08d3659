"""A layer-4 load balancer: Maglev hashing behind a connection table.

In `dnat` mode it rewrites the destination, and the source of replies. In `ipip` and `gue` mode it
wraps the packet, and the backend answers the client directly.
"""

from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_network
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, WrapValidator, model_validator

from lateen import (
    Address,
    Datagram,
    FiveTuple,
    Hash,
    IpAddress,
    Live,
    NoRoomError,
    Packet,
    Port,
    PrefixSet,
    Protocol,
    Record,
    Register,
    Table,
    Verdict,
    address,
    drop,
    forward,
    rarely,
    room_for,
    u8,
    u16,
    u32,
)
from nf.balancing.balancing import Balancer, Connection, LoadBalancer, opening_of
from nf.balancing.members import Identity, Listed, Member
from nf.balancing.services import EXAMPLE, MAX_SERVICES, Backend, Service, Services

Mode = Literal["dnat", "ipip", "gue"]

# Addresses that are set aside for senders without one of their own (RFC 7600 and RFC 6666).
NO_SOURCE = [IPv4Address("192.0.0.8"), IPv6Address("100::1")]
DYNAMIC_PORTS = 0xC000
# As RFC 791 has it.
LEAST_MTU = 68


def _address_or_prefix(given: Any, as_address: Callable[[Any], Any]) -> Any:
    return ip_network(str(given).strip()) if "/" in str(given) else as_address(given)


Source = Annotated[IpAddress, WrapValidator(_address_or_prefix), PlainSerializer(str)]


class LbService(Service):
    #: By default, the NF's.
    mode: Mode | None = None


class LbServices(Services):
    services: Live[list[LbService]] = Field(  # type: ignore[assignment]
        min_length=1, max_length=MAX_SERVICES, examples=[EXAMPLE]
    )
    mode: Mode = "dnat"
    #: The tunnels' outer source, at most one for each IP version. Flows spread over a prefix.
    source: list[Source] = Field(default=[])
    mtu: int = Field(default=1500, ge=576, le=65535)
    gue_port: Port = 6080

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({host.version for host in self.source}) < len(self.source):
            raise ValueError("`source` takes one address or prefix for each IP version")
        for service in self.services:
            if self.mode_of(service) == "dnat":
                service.check_translatable()
            elif service.backend_ports != {service.port}:
                raise ValueError(f"{service.name}: only `mode: dnat` can change a backend's port")
        return self

    def mode_of(self, service: Service) -> Mode:
        return getattr(service, "mode", None) or self.mode


class Tunnel(Record):
    """The way to a backend. `overhead` is the bytes that it adds, and 0 for DNAT."""

    host: Address
    overhead: u8
    is_ipv6: bool
    is_gue: bool


def tunnel_to(member: Identity) -> Tunnel:
    mode, is_ipv6 = member["mode"], ":" in member["host"]
    overhead = 0 if mode == "dnat" else (40 if is_ipv6 else 20) + 8 * (mode == "gue")
    return Tunnel(address(member["host"]), overhead, is_ipv6, mode == "gue")


def sources_of(config: LbServices) -> dict[int, tuple[int, int]]:
    """For each IP version, the first outer source and the bits that may vary."""
    prefixes = (ip_network(str(each)) for each in (*NO_SOURCE, *config.source))
    return {each.version: (int(each.network_address), u32(int(each.hostmask))) for each in prefixes}


class Dispatcher(Balancer):
    def __init__(self, config: LbServices, version: int) -> None:
        super().__init__(config, version)
        self.config: LbServices = config
        self.sources = sources_of(config)
        self.entropy = Hash(self.flow_type, seed=2)
        self.tunnels = Register(Tunnel, self.numbers)
        self.has_tunnels = any(config.mode_of(service) != "dnat" for service in self.own(config))
        #: By a service's number.
        self.is_tunnelled = Register(bool, self.maglev.groups)
        self.retired_hosts: Table[int, Record] = Table(self.address_type, size=self.numbers)
        self.translated_hosts = PrefixSet(self.address_type, room=room_for(self.backend_count, 256))

    def may_be_reply(self, flow: FiveTuple) -> bool:
        if flow.src in self.translated_hosts:
            return True
        return len(self.retired_hosts) > 0 and flow.src in self.retired_hosts

    def identity(self, service: Service, backend: Backend) -> Identity:
        way = {"host": str(backend.address), "mode": self.config.mode_of(service)}
        return super().identity(service, backend) | way

    def check_room(self, services: list[Service]) -> None:
        if not self.has_tunnels and any(self.config.mode_of(each) != "dnat" for each in services):
            raise NoRoomError("it has no code for tunnels")

    def can_drain(self, identity: Identity) -> bool:
        return "mode" in identity and (identity["mode"] == "dnat" or self.has_tunnels)

    def prepare(self, member: Member) -> None:
        if self.has_tunnels:
            self.tunnels[member.number] = tunnel_to(member.identity)

    def note_service(self, listed: Listed) -> None:
        self.is_tunnelled[listed.group] = self.config.mode_of(listed.service) != "dnat"

    def note_hosts(self) -> None:
        translated = [e.hosts for e in self.listed if self.config.mode_of(e.service) == "dnat"]
        self.translated_hosts.replace(chain(*translated))
        removed = [member for member in self.members.removed if member.identity["mode"] == "dnat"]
        self.retired_hosts.replace(dict.fromkeys(member.host for member in removed))

    def answers_directly(self, packet: Packet) -> bool:
        if not self.has_tunnels:
            return False
        service = self.service_of(packet.conversation(self.flow_type))
        return service is not None and self.is_tunnelled[service % self.is_tunnelled.size] != 0

    def is_direct(self, backend: int) -> bool:
        return self.has_tunnels and self.tunnels[backend].overhead != 0

    def open(self, packet: Packet, flow: FiveTuple, backend: int) -> Verdict:
        server, direct = self.backends[backend], self.is_direct(backend)
        src, port = (flow.dst, flow.dst_port) if direct else (server.address, server.port)
        # A backend that calls its own VIP must not get a packet from itself.
        is_hairpin = not direct and self.address_type(src) == flow.src
        client = flow.dst if rarely(is_hairpin) else flow.src
        reply = self.flow_type(src, client, port, flow.src_port, flow.protocol)
        connection = None
        if not packet.is_icmp_error:
            value = Connection(0, backend, 0, opening_of(packet))
            connection = self.connections.insert(flow, reply, value)
        if connection is not None:
            self.opened.count(packet, backend)
            return self.send(packet, flow, connection)
        # Every node hashes alike, so what needs no translated reply needs no connection.
        if direct:
            return self.wrap(packet, flow, backend)
        if packet.is_icmp_error:
            packet.translate(reply.reversed())
            return forward()
        if self.connections.peek_reverse(reply) is not None:
            return drop("client port in use at the backend")
        return drop("table full")

    def send(self, packet: Packet, flow: FiveTuple, connection: Connection) -> Verdict:
        backend = connection.backend % self.numbers
        if not self.is_direct(backend):
            return super().send(packet, flow, connection)
        connection.keep_alive(self.connections, packet, self.config, reverse=False, one_way=True)
        return self.wrap(packet, flow, backend)

    def pass_by(self, packet: Packet, flow: FiveTuple) -> Verdict:
        """A backend's SYN-ACK decides how large the segments in its tunnel are."""
        if self.config.mss and self.has_tunnels and self.is_request(flow.reversed()):
            self.clamp_mss(packet)
        return forward()

    def wrap(self, packet: Packet, flow: FiveTuple, backend: int) -> Verdict:
        tunnel = self.tunnels[backend]
        room = self.config.mtu - tunnel.overhead
        if packet.ip.length > room:
            if packet.is_icmp_error or packet.ip.is_later_fragment:
                return drop("too big")
            packet.answer_too_big(room)
            return forward()
        self.clamp_mss(packet)
        # GUE's variant 1 has no header of its own. The outer source spreads flows over queues.
        entropy = self.entropy(flow)
        udp = (DYNAMIC_PORTS | entropy >> 18, self.config.gue_port)
        if tunnel.is_ipv6:
            first, spread = self.sources[6]
            source = first | entropy & spread
            packet.encapsulate_ipv6(source, tunnel.host, udp if tunnel.is_gue else None)
        else:
            first, spread = self.sources[4]
            source = first | entropy & spread
            packet.encapsulate_ipv4(source, u32(tunnel.host), udp if tunnel.is_gue else None)
        return forward()


class Lb(LoadBalancer):
    """Balance services over backends, by DNAT or by direct return through IPIP or GUE."""

    Config = LbServices
    balancer = Dispatcher

    def __init__(self, config: LbServices) -> None:
        super().__init__(config)
        self.has_tunnels = any(config.mode_of(service) != "dnat" for service in config.services)
        self.outer_sources = PrefixSet(Address, map(str, (*NO_SOURCE, *config.source)))
        self.gue_port = config.gue_port

    def process(self, packet: Packet) -> Verdict:
        if self.has_tunnels and is_too_big(packet) and packet.ip.dst in self.outer_sources:
            return self.relay(packet)
        return super().process(packet)

    def relay(self, packet: Packet) -> Verdict:
        """Pass on to its client a router's "too big" about a wrapped packet (RFC 2003, 4.1)."""
        quote = packet.inner
        is_gue = quote.udp.dst_port == self.gue_port
        if not (is_gue or quote.ip.protocol in (Protocol.IPIP, Protocol.IPV6)):
            return super().process(packet)
        start = quote.ip.payload + 8 * is_gue
        mtu = packet.read(packet.ip.payload + 6, u16) - (start - quote.ip.start)
        is_sound = packet.answers_its_quote and mtu >= LEAST_MTU
        if not (is_sound and quote.extract(start) and self.is_for_a_vip(quote)):
            return drop("ICMP error without a connection")
        packet.decapsulate()
        packet.answer_too_big(mtu)
        # The client is on the far side, so the frame goes on as it was addressed.
        packet.ethernet.src, packet.ethernet.dst = packet.ethernet.dst, packet.ethernet.src
        return forward()

    def is_for_a_vip(self, wrapped: Datagram) -> bool:
        if wrapped.malformed or wrapped.ip.is_later_fragment or wrapped.is_icmp_error:
            return False
        if self.ipv4 is not None and wrapped.ipv4.valid:
            return self.ipv4.is_request(wrapped.flow4)
        return self.ipv6 is not None and wrapped.ipv6.valid and self.ipv6.is_request(wrapped.flow)


def is_too_big(packet: Packet) -> bool:
    return (packet.icmp.type == 3 and packet.icmp.code == 4) or packet.icmpv6.type == 2
