"""What `lb` and `natlb` share: choosing a backend for each connection, and keeping to it."""

from collections.abc import Iterable
from ipaddress import ip_address, ip_network
from typing import Any, Literal

from lateen import (
    Address,
    Controller,
    Counter,
    FiveTuple,
    Flow,
    Flow4,
    Fragments,
    LateenError,
    Maglev,
    NetworkFunction,
    Packet,
    PrefixSet,
    Record,
    Register,
    Report,
    Table,
    TcpFlag,
    TcpPhase,
    TwoWayTable,
    Verdict,
    address,
    drop,
    forward,
    rarely,
    u8,
    u16,
    u32,
)
from nf.balancing.services import MAX_BACKENDS, PROTOCOLS, Backend, Service, Services

Status = Literal["active", "draining", "down"]
#: Backends have numbers. Those that an update removed come last, until their connections end.
NUMBERS = 2 * MAX_BACKENDS


class Endpoint(Record):
    address: Address
    port: u16
    protocol: u8


class Numbered(Record):
    number: u16


class Connection(TcpPhase):
    """Its keys are the client's flow, and the flow that the backend answers with."""

    #: Its backend's number.
    backend: u16 = 0
    #: What else the NF chose for it.
    choice: u16 = 0


class Balancer:
    """Serves the services of one IP version. A subclass says how packets reach a backend."""

    def __init__(self, config: Services, version: int) -> None:
        self.config = config
        self.flow_type: Any = Flow4 if version == 4 else Flow
        self.address_type = u32 if version == 4 else Address
        self.services = [service for service in config.services if service.vip.version == version]
        self.vips = self.set_of(service.vip for service in self.services)
        self.ports = PrefixSet(u16, [(service.port, 16) for service in self.services])
        self.service_numbers = Table(Endpoint, Numbered, size=len(self.services))
        self.members = [(s, backend) for s in self.services for backend in s.backends]
        self.backends = [
            Endpoint(address(backend.address), backend.port or service.port, service.protocol)
            for service, backend in self.members
        ]
        self.backend_hosts = self.set_of(b.address for _, b in self.members)
        self.status: list[Status] = [
            "draining" if b.draining else "active" for _, b in self.members
        ]
        self.down = Register(bool, NUMBERS)
        #: What identifies the backend with each number, across updates.
        self.identities = [self.identity(*member) for member in self.members]
        # A backend's number plus one, by the number that it had before an update.
        self.renumbered = Register(u16, NUMBERS)
        self.has_connections = Register(bool, NUMBERS)
        self.opened = Counter(len(self.backends))
        self.maglev = Maglev(self.flow_type, config.maglev_size, groups=len(self.services))
        self.fragments = Fragments()
        self.connections = TwoWayTable(
            self.flow_type,
            Connection,
            size=config.connections,
            idle=config.udp_timeout,
            on_expiry=self.release,
            on_import=self.adopt,
        )
        for number, service in enumerate(self.services):
            vip = Endpoint(address(service.vip), service.port, service.protocol)
            self.service_numbers.add(vip, Numbered(number))
        self.share_out(self.services)

    def set_of(self, hosts: Iterable[Any]) -> PrefixSet:
        version = self.services[0].vip.version
        networks = {ip_network(host) for host in hosts if host.version == version}
        return PrefixSet(self.address_type, networks)

    def share_out(self, services: list[Service]) -> None:
        """Give these services' new connections to their active backends."""
        first = 0
        for group, service in enumerate(self.services):
            active = {
                number: (service.name_of(backend), backend.weight)
                for number, backend in enumerate(service.backends, first)
                if self.status[number] == "active"
            }
            first += len(service.backends)
            if any(service is wanted for wanted in services):
                self.maglev.fill(group, active)

    def set_statuses(self, statuses: dict[int, Status]) -> None:
        for number, status in statuses.items():
            self.status[number] = status
        # New connections first, or one that leaves a dead backend could be given to it again.
        self.share_out([self.members[number][0] for number in statuses])
        for number, status in statuses.items():
            self.down[number] = status == "down"

    def process(self, packet: Packet) -> Verdict:
        flow: FiveTuple = packet.conversation(self.flow_type)
        if flow.protocol not in PROTOCOLS or not (flow.dst in self.vips or self.may_be_reply(flow)):
            return forward()
        whole = self.fragments.complete(packet, flow)
        if whole is None:
            return drop("fragment cannot be followed")
        if self.is_request(whole):
            return self.request(packet, whole)
        return self.reply(packet, whole) if self.may_be_reply(whole) else forward()

    def is_request(self, flow: FiveTuple) -> bool:
        return flow.dst in self.vips and flow.dst_port in self.ports

    def is_returning(self, packet: Packet) -> bool:
        flow = packet.conversation(self.flow_type)
        return self.may_be_reply(flow) and not self.is_request(flow)

    def request(self, packet: Packet, flow: FiveTuple) -> Verdict:
        # An ICMP error must not keep a connection alive.
        if packet.is_icmp_error:
            connection = self.connections.peek(flow)
        else:
            connection = self.connections.lookup(flow)
        if connection is None or self.is_over(packet, connection):
            if connection is not None:
                self.release(connection)
                self.connections.remove(connection)
            return self.first_request(packet, flow)
        return self.send(packet, flow, connection)

    def is_over(self, packet: Packet, connection: Connection) -> bool:
        reopens = rarely(packet.tcp_flags & TcpFlag.SYN) and connection.closed
        return reopens or self.down[connection.backend % NUMBERS]

    def first_request(self, packet: Packet, flow: FiveTuple) -> Verdict:
        vip = Endpoint(self.widened(flow.dst), flow.dst_port, flow.protocol)
        service = self.service_numbers.peek(vip)
        if service is None:
            return forward()
        backend = self.maglev.pick(flow, service.number)
        if backend is None:
            return drop("no backend")
        return self.open(packet, flow, backend % len(self.backends))

    def widened(self, host: int) -> int:
        """As an `Address`."""
        return address("0.0.0.0") | host if self.flow_type is Flow4 else host

    def reply(self, packet: Packet, flow: FiveTuple) -> Verdict:
        if packet.is_icmp_error:
            connection = self.connections.peek_reverse(flow)
        else:
            connection = self.connections.lookup_reverse(flow)
        if connection is None:
            return self.stray(flow)
        self.follow_tcp(packet, connection, reverse=True)
        packet.translate(self.connections.key(connection).reversed())
        return forward()

    def follow_tcp(self, packet: Packet, connection: Connection, *, reverse: bool) -> None:
        connection.keep_alive(self.connections, packet, self.config, reverse=reverse)

    def send(self, packet: Packet, flow: FiveTuple, connection: Connection) -> Verdict:
        """Pass a client's packet to its backend."""
        self.follow_tcp(packet, connection, reverse=False)
        packet.translate(self.connections.reverse_key(connection).reversed())
        return forward()

    # Keeping connections across an update.

    def identity(self, service: Service, backend: Backend) -> dict[str, Any]:
        return {"service": service.name, "backend": service.name_of(backend)}

    def export_state(self) -> list[tuple[int, dict[str, Any]]]:
        return [
            (number, identity)
            for number, identity in enumerate(self.identities)
            if number < len(self.members) or self.has_connections[number]
        ]

    def import_state(self, identities: list[tuple[int, dict[str, Any]]]) -> None:
        numbers = {str(identity): number for number, identity in enumerate(self.identities)}
        for former, identity in identities:
            number = numbers.get(str(identity), len(self.identities))
            if number == len(self.identities):
                if number == NUMBERS or not self.retire(number, identity):
                    continue
                self.identities.append(identity)
            self.renumbered[former] = number + 1
        if any(self.renumbered[number] != number + 1 for number in range(len(self.members))):
            # Its counts would be credited to other backends.
            self.opened.start_afresh()

    def retire(self, number: int, identity: dict[str, Any]) -> bool:
        """Prepare to drain a backend that is no longer listed. Return whether that can be done."""
        return True

    def adopt(self, connection: Connection) -> None:
        number = self.renumbered[connection.backend % NUMBERS]
        connection.backend = number - 1
        if number and self.reclaim(connection):
            self.has_connections[connection.backend % NUMBERS] = True
        else:
            self.connections.remove(connection)

    def reclaim(self, connection: Connection) -> bool:
        """Take again what a connection held before an update. Return whether it can go on."""
        return True

    # What subclasses decide.

    def may_be_reply(self, flow: FiveTuple) -> bool:
        """Judged by the addresses alone, since a fragment may have no ports."""
        raise NotImplementedError

    def open(self, packet: Packet, flow: FiveTuple, backend: int) -> Verdict:
        """Handle a client's packet that has no connection."""
        raise NotImplementedError

    def stray(self, flow: FiveTuple) -> Verdict:
        """Judge what may be a reply, but has no connection."""
        return forward()

    def release(self, connection: Connection) -> None:
        """Give back what a connection held."""


class LoadBalancer(NetworkFunction):
    """An NF with a `Balancer` for each IP version that its services use."""

    balancer: type[Balancer]

    def __init__(self, config: Services) -> None:
        self.config = config
        versions = config.versions
        self.ipv4, self.ipv6 = (self.balancer(config, v) if v in versions else None for v in (4, 6))

    def process(self, packet: Packet) -> Verdict:
        if self.ipv4 is not None and packet.ipv4.valid:
            return self.ipv4.process(packet)
        if self.ipv6 is not None and packet.ipv6.valid:
            return self.ipv6.process(packet)
        return forward()

    def is_returning(self, packet: Packet) -> bool:
        if self.ipv4 is not None and packet.ipv4.valid:
            return self.ipv4.is_returning(packet)
        return self.ipv6 is not None and packet.ipv6.valid and self.ipv6.is_returning(packet)

    def make_controller(self) -> Controller[Any]:
        from nf.balancing.controller import BackendController

        return BackendController(self)

    def export_state(self) -> Any:
        return [balancer and balancer.export_state() for balancer in (self.ipv4, self.ipv6)]

    def import_state(self, state: Any) -> None:
        for balancer, identities in zip((self.ipv4, self.ipv6), state, strict=True):
            if balancer and identities:
                balancer.import_state(identities)

    def set_status(self, backend: str, status: Status) -> None:
        """Change a backend, in all its services, between packets.

        A draining one gets no new connections. One that is down loses those it has, too.
        """
        host = ip_address(backend)
        if status not in ("active", "draining", "down"):
            raise LateenError(f"a backend is active, draining or down, not {status!r}")
        if all(b.address != host for service in self.config.services for b in service.backends):
            raise LateenError(f"no service has the backend {backend}")
        for balancer in filter(None, (self.ipv4, self.ipv6)):
            members = enumerate(balancer.members)
            balancer.set_statuses({n: status for n, (_, b) in members if b.address == host})

    def report(self) -> Report:
        rows: list[dict[str, Any]] = [
            {
                "service": service.name,
                "backend": service.name_of(backend),
                "status": balancer.status[number],
                "connections": balancer.opened[number].packets,
            }
            for balancer in filter(None, (self.ipv4, self.ipv6))
            for number, (service, backend) in enumerate(balancer.members)
        ]
        return {"backends": rows}
