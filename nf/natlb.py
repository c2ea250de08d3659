"""A load balancer with full NAT.

A client's packets reach a backend from one of the balancer's own addresses and ports, so replies
come back through it whatever the backend's routes are.
"""

from typing import Self

from pydantic import Field, model_validator

from lateen import (
    FiveTuple,
    Hash,
    IpAddress,
    Packet,
    PortPool,
    PortRange,
    Record,
    Table,
    Verdict,
    drop,
    forward,
)
from nf.balancing.balancing import Balancer, Connection, LoadBalancer
from nf.balancing.services import Services

MAX_POOLS = 1 << 16
MAX_SOURCES = 256


class NatServices(Services):
    #: The addresses that backends see. By default, the first VIP of each IP version.
    source: list[IpAddress] = Field(default=[], max_length=MAX_SOURCES)
    ports: PortRange = range(1024, 65536)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for service in self.services:
            service.check_translatable()
        if 0 in self.ports:
            raise ValueError("`ports` cannot include 0")
        if len(set(self.source)) < len(self.source):
            raise ValueError("`source` lists an address twice")
        for version in {host.version for host in self.source} - self.versions:
            raise ValueError(
                f"`source` has an IPv{version} address, but no service is IPv{version}"
            )
        backends = [backend.address for service in self.services for backend in service.backends]
        if any(
            host.is_multicast or host.is_unspecified or host in backends for host in self.source
        ):
            raise ValueError("`source` takes unicast addresses that no backend has")
        if len(backends) * len(self.source) >= MAX_POOLS:
            raise ValueError(f"`source` addresses times backends exceed {MAX_POOLS - 1:,}")
        return self


class FullNat(Balancer):
    def __init__(self, config: NatServices, version: int) -> None:
        super().__init__(config, version)
        sources = [host for host in config.source if host.version == version]
        sources = sorted(sources) or [self.services[0].vip]
        self.sources = [int(host) for host in sources]
        self.source_set = self.set_of(sources)
        #: Addresses that an update took out of `source`, and that connections were still using.
        self.retired_sources: Table[int, Record] = Table(self.address_type, size=4 * MAX_SOURCES)
        self.spread = Hash(self.address_type, seed=0)
        # Each backend has all the ports of each source, shared by the services that it is in.
        places = {backend: place for place, backend in enumerate(dict.fromkeys(self.backends))}
        self.first_pools = [places[backend] * len(sources) for backend in self.backends]
        # The last group stays empty. It stands for the ports of backends that were removed.
        self.pool = PortPool(config.ports, groups=len(places) * len(sources) + 1)
        if any(service.vip in sources for service in self.services):
            # A reply must not look like a request.
            self.pool.exclude(service.port for service in self.services)

    def may_be_reply(self, flow: FiveTuple) -> bool:
        if flow.dst in self.source_set:
            return True
        return len(self.retired_sources) > 0 and flow.dst in self.retired_sources

    def stray(self, flow: FiveTuple) -> Verdict:
        return drop("no connection") if flow.src in self.backend_hosts else forward()

    def open(self, packet: Packet, flow: FiveTuple, backend: int) -> Verdict:
        if packet.is_icmp_error:
            return drop("ICMP error without a connection")
        server, count = self.backends[backend], len(self.sources)
        # A client keeps to one source address while that has ports.
        preferred = self.spread(flow.src)
        for attempt in range(count):
            source = (preferred + attempt) % count
            group = self.first_pools[backend] + source
            port = self.pool.take(group, flow.src_port)
            if port is None:
                continue
            ends = server.address, self.sources[source], server.port, port
            reply = self.flow_type(*ends, flow.protocol)
            connection = self.connections.insert(flow, reply, Connection(0, backend, group))
            if connection is None:
                self.pool.release(group, port)
                return drop("table full")
            self.opened.count(packet, backend)
            return self.send(packet, flow, connection)
        return drop("ports exhausted")

    def reclaim(self, connection: Connection) -> bool:
        reply = self.connections.reverse_key(connection)
        connection.choice = self.pool.groups - 1
        for source in range(len(self.sources)):
            if self.sources[source] == reply.dst and connection.backend < len(self.backends):
                connection.choice = (
                    self.first_pools[connection.backend % len(self.backends)] + source
                )
                self.pool.claim(connection.choice, reply.dst_port)
        if reply.dst in self.source_set:
            return True
        return self.retired_sources.get_or_insert(reply.dst) is not None

    def release(self, connection: Connection) -> None:
        self.pool.release(connection.choice, self.connections.reverse_key(connection).dst_port)


class NatLb(LoadBalancer):
    """Balance services over backends, with full NAT in both directions."""

    Config = NatServices
    balancer = FullNat
