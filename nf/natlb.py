"""A load balancer with full NAT.

A client's packets reach a backend from one of the balancer's own addresses and ports, so replies
come back through it whatever the backend's routes are.
"""

from itertools import chain
from typing import Self

from pydantic import Field, model_validator

from lateen import (
    FiveTuple,
    Hash,
    IpAddress,
    NoRoomError,
    Packet,
    PortPool,
    PortRange,
    PrefixSet,
    Record,
    Register,
    Table,
    Verdict,
    drop,
    forward,
    rarely,
    room_for,
    u16,
)
from nf.balancing.balancing import Balancer, Connection, LoadBalancer, opening_of
from nf.balancing.logs import ConnectionLog
from nf.balancing.members import Member
from nf.balancing.services import Service, Services
from nf.logs.destination import Destination
from nf.logs.log import Event

MAX_POOLS = 1 << 16
MAX_SOURCES = 256


class NatServices(Services):
    #: The addresses that backends see. By default, the first VIP of each IP version.
    source: list[IpAddress] = Field(default=[], max_length=MAX_SOURCES)
    ports: PortRange = range(1024, 65536)
    log: Destination = ""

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
        sources = set(self.source)
        if any(host.is_multicast or host.is_unspecified for host in sources) or not all(
            service.hosts.isdisjoint(sources) for service in self.services
        ):
            raise ValueError("`source` takes unicast addresses that no backend has")
        if sum(len(service.backends) for service in self.services) * len(sources) > MAX_POOLS:
            raise ValueError(f"`source` addresses times backends exceed {MAX_POOLS:,}")
        return self


class FullNat(Balancer):
    def __init__(self, config: NatServices, version: int) -> None:
        super().__init__(config, version)
        self.log: ConnectionLog | None = (
            ConnectionLog(version, config.connections) if config.log else None
        )
        self.given = sorted(int(host) for host in config.source if host.version == version)
        self.count = len(self.given) or 1
        self.sources = Register(self.address_type, self.count)
        self.source_set = PrefixSet(self.address_type, room=self.count)
        #: Addresses that are no longer sources, and that connections may still be using.
        self.retired_sources: Table[int, Record] = Table(self.address_type, size=8 * MAX_SOURCES)
        self.backend_hosts = PrefixSet(self.address_type, room=room_for(self.backend_count, 256))
        self.spread = Hash(self.address_type, seed=0)
        # Each backend has all the ports of each source, shared by the services that it is in.
        self.first_pools = Register(u16, self.numbers)
        self._places: dict[tuple[str, int, int], int] = {}
        self._current: list[int] = []
        needed = len(endpoints_of(self.own(config)))
        self.place_count = needed + max(needed // 4, 256 // self.count)
        # The last group stays empty. It stands for the ports of sources that were removed.
        self.groups = min(self.place_count * self.count, MAX_POOLS - 1)
        self.pool = PortPool(config.ports, self.groups + 1, users=self.connections, uses=uses)
        self.backend_ports = PrefixSet(u16, room=1)
        vips = {int(service.vip) for service in self.own(config)}
        self.shares_a_vip = not self.given or not vips.isdisjoint(self.given)
        if self.shares_a_vip:
            # A reply must not look like a request.
            self.pool.exclude(service.port for service in self.own(config))

    def configure(self, config: Services) -> None:
        super().configure(config)
        services = [each.service for each in self.listed]
        sources = self.given or [int(service.vip) for service in services[:1]] or self._current
        if sources != self._current:
            for former in self._current:
                self.retired_sources.put(former)
            for number, source in enumerate(sources):
                self.sources[number] = source
            self.source_set.replace(sources)
            self._current = sources
        if not self.shares_a_vip and any(int(service.vip) in sources for service in services):
            raise NoRoomError("it has no code for a source that is a VIP")
        self.backend_ports.replace(chain(*[service.backend_ports for service in services]))

    def is_request(self, flow: FiveTuple) -> bool:
        # A service may have been added at a port that a connection already had.
        return super().is_request(flow) and not (
            self.shares_a_vip
            and rarely(flow.src_port in self.backend_ports)
            and flow.src in self.backend_hosts
        )

    def check_room(self, services: list[Service]) -> None:
        wanted = endpoints_of(services)
        if len(self._places.keys() | wanted) > self.place_count:
            in_use = {member.endpoint for member in self.members.by_identity.values()}
            self._places = {each: self._places[each] for each in in_use}
        if len(self._places.keys() | wanted) > self.place_count:
            raise NoRoomError(f"it has pools of ports for {self.place_count:,} backends")
        self._free = sorted({*range(self.place_count)} - {*self._places.values()}, reverse=True)

    def prepare(self, member: Member) -> None:
        if (endpoint := member.endpoint) not in self._places:
            # Removed backends that find no room share their ports, which is safe.
            self._places[endpoint] = self._free.pop() if self._free else 0
        self.first_pools[member.number] = self._places[endpoint] * self.count % self.groups

    def note_hosts(self) -> None:
        self.backend_hosts.replace(chain(*[each.hosts for each in self.listed]))

    def may_be_reply(self, flow: FiveTuple) -> bool:
        if flow.dst in self.source_set:
            return True
        return rarely(len(self.retired_sources) > 0) and flow.dst in self.retired_sources

    def stray(self, packet: Packet, flow: FiveTuple) -> Verdict:
        return drop("no connection") if flow.src in self.backend_hosts else forward()

    def open(self, packet: Packet, flow: FiveTuple, backend: int) -> Verdict:
        if packet.is_icmp_error:
            return drop("ICMP error without a connection")
        # A client keeps to one source address while that has ports.
        source = self.spread(flow.src) % self.count
        if self.count > 1:
            source = self.source_with_ports(flow, backend, source)
        port = self.pool.take(self.group_of(backend, source), flow.src_port, flow.src)
        if port is None:
            return drop("ports exhausted")
        return self.connect(packet, flow, backend, source, port)

    def source_with_ports(self, flow: FiveTuple, backend: int, preferred: int) -> int:
        for step in range(self.count):
            group = self.group_of(backend, (preferred + step) % self.count)
            if self.pool.has_room(group, flow.src_port):
                return (preferred + step) % self.count
        return preferred

    def connect(
        self, packet: Packet, flow: FiveTuple, backend: int, source: int, port: int
    ) -> Verdict:
        server, group = self.backends[backend], self.group_of(backend, source)
        ends = server.address, self.sources[source], server.port, port
        value = Connection(0, backend, group, opening_of(packet))
        connection = self.connections.insert(flow, self.flow_type(*ends, flow.protocol), value)
        if connection is None:
            self.pool.release(group, port)
            return drop("table full")
        self.opened.count(packet, backend)
        self.note(Event.OPEN, connection)
        return self.send(packet, flow, connection)

    def group_of(self, backend: int, source: int) -> int:
        return (self.first_pools[backend % self.numbers] + source) % self.groups

    def reclaim(self, connection: Connection) -> bool:
        reply = self.connections.reverse_key(connection)
        connection.choice = self.groups
        for source in range(self.count):
            if self.sources[source] == reply.dst:
                connection.choice = self.group_of(connection.backend, source)
                self.pool.claim(connection.choice, reply.dst_port)
        if reply.dst in self.source_set:
            return True
        return self.retired_sources.get_or_insert(reply.dst) is not None

    def release(self, connection: Connection) -> None:
        self.pool.release(connection.choice, self.connections.reverse_key(connection).dst_port)
        self.note(Event.CLOSE, connection)

    def take_written(self, connection: Connection) -> None:
        self.reclaim(connection)
        self.note(Event.OPEN, connection)

    def note(self, event: int, connection: Connection) -> None:
        if self.log is not None:
            keys = self.connections.key(connection), self.connections.reverse_key(connection)
            self.log.note(event, keys[0], keys[1])


def uses(connection: Connection, group: int) -> bool:
    return connection.choice == group


def endpoints_of(services: list[Service]) -> set[tuple[str, int, int]]:
    return {
        (str(backend.address), backend.port or service.port, service.protocol)
        for service in services
        for backend in service.backends
    }


class NatLb(LoadBalancer):
    """Balance services over backends, with full NAT in both directions."""

    Config = NatServices
    balancer = FullNat
