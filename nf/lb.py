"""A layer-4 load balancer: Maglev hashing behind a connection table.

In `dnat` mode it rewrites the destination, and the source of replies. In `ipip` and `gue` mode it
wraps the packet, and the backend answers the client directly.
"""

from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lateen import (
    Address,
    FiveTuple,
    Hash,
    IpAddress,
    LateenError,
    Packet,
    Port,
    Record,
    Register,
    Table,
    TcpFlag,
    Verdict,
    address,
    drop,
    forward,
    u8,
    u32,
)
from nf.balancing.balancing import NUMBERS, Balancer, Connection, LoadBalancer
from nf.balancing.services import EXAMPLE, MAX_SERVICES, Backend, Service, Services

Mode = Literal["dnat", "ipip", "gue"]

# Addresses that are set aside for senders without one of their own (RFC 7600 and RFC 6666).
NO_SOURCE = [IPv4Address("192.0.0.8"), IPv6Address("100::1")]
DYNAMIC_PORTS = 0xC000


class LbService(Service):
    #: By default, the NF's.
    mode: Mode | None = None


class LbServices(Services):
    services: list[LbService] = Field(  # type: ignore[assignment]
        min_length=1, max_length=MAX_SERVICES, examples=[EXAMPLE]
    )
    mode: Mode = "dnat"
    #: The outer source address of tunnels, at most one for each IP version.
    source: list[IpAddress] = Field(default=[])
    mtu: int = Field(default=1500, ge=576, le=65535)
    gue_port: Port = 6080

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({host.version for host in self.source}) < len(self.source):
            raise ValueError("`source` takes one address for each IP version")
        for service in self.services:
            if self.mode_of(service) == "dnat":
                service.check_translatable()
            elif any(backend.port not in (None, service.port) for backend in service.backends):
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


def tunnel_to(member: dict[str, Any]) -> Tunnel:
    mode, is_ipv6 = member["mode"], ":" in member["host"]
    overhead = 0 if mode == "dnat" else (40 if is_ipv6 else 20) + 8 * (mode == "gue")
    return Tunnel(address(member["host"]), overhead, is_ipv6, mode == "gue")


class Dispatcher(Balancer):
    def __init__(self, config: LbServices, version: int) -> None:
        super().__init__(config, version)
        self.config: LbServices = config
        self.sources = {host.version: int(host) for host in (*NO_SOURCE, *config.source)}
        self.entropy = Hash(self.flow_type, seed=2)
        self.tunnels = Register.of(
            Tunnel, [tunnel_to(member) for member in self.identities], NUMBERS
        )
        self.has_tunnels = any(member["mode"] != "dnat" for member in self.identities)
        self.retired_hosts: Table[int, Record] = Table(self.address_type, size=NUMBERS)
        self.translated_hosts = self.set_of(
            backend.address
            for service, backend in self.members
            if config.mode_of(service) == "dnat"
        )

    def may_be_reply(self, flow: FiveTuple) -> bool:
        if flow.src in self.translated_hosts:
            return True
        return len(self.retired_hosts) > 0 and flow.src in self.retired_hosts

    def identity(self, service: Service, backend: Backend) -> dict[str, Any]:
        way = {"host": str(backend.address), "mode": self.config.mode_of(service)}
        return super().identity(service, backend) | way

    def retire(self, number: int, identity: dict[str, Any]) -> bool:
        if "mode" not in identity:
            return False
        self.tunnels[number] = tunnel_to(identity)
        if identity["mode"] != "dnat":
            return self.has_tunnels
        with suppress(LateenError):  # It may be in several services.
            self.retired_hosts.add(identity["host"])
        return True

    def is_direct(self, backend: int) -> bool:
        return self.has_tunnels and self.tunnels[backend].overhead != 0

    def open(self, packet: Packet, flow: FiveTuple, backend: int) -> Verdict:
        server, direct = self.backends[backend], self.is_direct(backend)
        src, port = (flow.dst, flow.dst_port) if direct else (server.address, server.port)
        reply = self.flow_type(src, flow.src, port, flow.src_port, flow.protocol)
        connection = None
        if not packet.is_icmp_error:
            connection = self.connections.insert(flow, reply, Connection(0, backend))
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
        backend = connection.backend % NUMBERS
        if not self.is_direct(backend):
            return super().send(packet, flow, connection)
        self.follow_tcp(packet, connection, reverse=False)
        if packet.tcp_flags & (TcpFlag.SYN | TcpFlag.RST) == 0:
            # Replies go another way, so the client's segments stand for them.
            self.follow_tcp(packet, connection, reverse=True)
        return self.wrap(packet, flow, backend)

    def wrap(self, packet: Packet, flow: FiveTuple, backend: int) -> Verdict:
        tunnel = self.tunnels[backend]
        room = self.config.mtu - tunnel.overhead
        if packet.ip.length > room:
            if packet.is_icmp_error or packet.ip.is_later_fragment:
                return drop("too big")
            packet.answer_too_big(room)
            return forward()
        # GUE's variant 1 has no header of its own. The source port spreads flows over queues.
        udp = (DYNAMIC_PORTS | self.entropy(flow) >> 18, self.config.gue_port)
        if tunnel.is_ipv6:
            packet.encapsulate_ipv6(self.sources[6], tunnel.host, udp if tunnel.is_gue else None)
        else:
            packet.encapsulate_ipv4(
                self.sources[4], u32(tunnel.host), udp if tunnel.is_gue else None
            )
        return forward()


class Lb(LoadBalancer):
    """Balance services over backends, by DNAT or by direct return through IPIP or GUE."""

    Config = LbServices
    balancer = Dispatcher
