"""What `lb` and `natlb` share: choosing a backend for each connection, and keeping to it."""

from collections import Counter
from ipaddress import ip_address
from typing import Any

from lateen import (
    Controller,
    FiveTuple,
    Flow4,
    FragmentIds,
    Fragments,
    LateenError,
    NetworkFunction,
    NoRoomError,
    Packet,
    Protocol,
    Report,
    TcpFlag,
    TcpPhase,
    TwoWayTable,
    Verdict,
    address,
    drop,
    forward,
    rarely,
    u16,
    u24,
)
from nf.balancing.directory import ACTIVE, DOWN, NUMBERS, REMOVED, Directory
from nf.balancing.members import Endpoint, Member, Status
from nf.balancing.services import PROTOCOLS, Services
from nf.logs.log import Log, logger_for

_RESHAPED = (
    "down tunnels service_numbers retired_* opened.* maglev.* pool.* vips.* ports.* source_set.* "
    "*_hosts.*"
)


class Connection(TcpPhase):
    """Its keys are the client's flow, and the flow that the backend answers with."""

    #: Its backend's number.
    backend: u24 = 0
    #: What else the NF chose for it.
    choice: u16 = 0
    #: Tells its SYN, if that is sent again, from the next connection's.
    opening: u16 = 0


def opening_of(packet: Packet) -> int:
    return u16(packet.tcp.seq ^ packet.tcp.seq >> 16)


def client(flow: FiveTuple, connection: Connection) -> int:
    return flow.src


class Balancer(Directory):
    """Serves the services of one IP version. A subclass says how packets reach a backend."""

    log: Log | None = None

    def __init__(self, config: Services, version: int) -> None:
        super().__init__(config, version)
        self.fragments, self.ids = Fragments(), FragmentIds()
        self.connections = TwoWayTable(
            self.flow_type,
            Connection,
            size=config.connections,
            idle=config.udp_timeout,
            holder=client,
            limit=config.connections_per_host,
            on_expiry=self.release,
            on_import=self.adopt,
            on_write=self.take_written,
        )

    def process(self, packet: Packet) -> Verdict:
        flow: FiveTuple = packet.conversation(self.flow_type)
        if flow.protocol not in PROTOCOLS or not (flow.dst in self.vips or self.may_be_reply(flow)):
            return self.pass_by(packet, flow)
        whole = self.fragments.complete(packet, flow)
        if whole is None:
            return packet.hold("fragment cannot be followed")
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
        if connection is None or rarely(self.must_move(packet, connection)):
            return self.first_request(packet, flow, connection)
        return self.send(packet, flow, connection)

    def must_move(self, packet: Packet, connection: Connection) -> bool:
        status, flags = self.statuses[connection.backend % self.numbers], packet.tcp_flags
        if not rarely(status | flags & TcpFlag.SYN) or packet.is_icmp_error:
            return False
        if status == DOWN or packet.ip.protocol == Protocol.UDP:
            return status in (DOWN, REMOVED)
        if flags & TcpFlag.SYN == 0:
            # Only SCTP's INIT has no tag.
            return packet.sctp.complete and packet.sctp.verification_tag == 0
        is_repeated = not connection.established and connection.opening == opening_of(packet)
        return connection.closed or (status != ACTIVE and not is_repeated)

    def first_request(self, packet: Packet, flow: FiveTuple, former: Connection | None) -> Verdict:
        """A `former` connection of the flow ends only if there is a backend for the next."""
        service = self.service_of(flow)
        if service is None:
            return forward()
        backend = self.maglev.pick(flow, service)
        if backend is None:
            return drop("no backend")
        if former is not None:
            self.connections.expire(former)
        if not packet.is_icmp_error and self.connections.is_at_limit(flow):
            return drop("host limit")
        return self.open(packet, flow, backend % self.numbers)

    def service_of(self, flow: FiveTuple) -> int | None:
        vip = address("0.0.0.0") | flow.dst if self.flow_type is Flow4 else flow.dst
        return self.service_numbers.peek(Endpoint(vip, flow.dst_port, flow.protocol))

    def reply(self, packet: Packet, flow: FiveTuple) -> Verdict:
        if packet.is_icmp_error:
            connection = self.connections.peek_reverse(flow)
        else:
            connection = self.connections.lookup_reverse(flow)
        if connection is None:
            return self.stray(packet, flow)
        connection.keep_alive(self.connections, packet, self.config, reverse=True)
        return self.translate(packet, flow, self.connections.key(connection).reversed())

    def send(self, packet: Packet, flow: FiveTuple, connection: Connection) -> Verdict:
        """Pass a client's packet to its backend."""
        connection.keep_alive(self.connections, packet, self.config, reverse=False)
        return self.translate(packet, flow, self.connections.reverse_key(connection).reversed())

    def translate(self, packet: Packet, flow: FiveTuple, wanted: FiveTuple) -> Verdict:
        self.clamp_mss(packet)
        packet.translate(wanted)
        self.ids.assign(packet, flow)
        return forward()

    def clamp_mss(self, packet: Packet) -> None:
        if self.config.mss:
            packet.clamp_mss(self.config.mss)

    def adopt(self, connection: Connection) -> None:
        number = self.renumbered[connection.backend % NUMBERS]
        connection.backend = number - 1
        if not (number and self.reclaim(connection)):
            self.connections.remove(connection)

    def count_connections(self) -> tuple[Counter[int], Counter[int]]:
        """By their backends' numbers: all that the table has, and those that are not closed."""
        import numpy as np

        values = self.connections.array()
        is_closed = np.array([TcpPhase(phase).closed for phase in range(256)])[values["phase"]]
        every, still_open = map(np.bincount, (values["backend"], values["backend"][~is_closed]))
        return Counter(dict(enumerate(every.tolist()))), Counter(
            dict(enumerate(still_open.tolist()))
        )

    # What subclasses decide.

    def may_be_reply(self, flow: FiveTuple) -> bool:
        """Judged by the addresses alone, since a fragment may have no ports."""
        raise NotImplementedError

    def open(self, packet: Packet, flow: FiveTuple, backend: int) -> Verdict:
        """Handle a client's packet that has no connection."""
        raise NotImplementedError

    def stray(self, packet: Packet, flow: FiveTuple) -> Verdict:
        """Judge what may be a reply, but has no connection."""
        return self.pass_by(packet, flow)

    def pass_by(self, packet: Packet, flow: FiveTuple) -> Verdict:
        """Handle what is neither a request nor a reply."""
        return forward()

    def answers_directly(self, packet: Packet) -> bool:
        return False

    def reclaim(self, connection: Connection) -> bool:
        """Take what a connection holds that was kept. Return whether it can go on."""
        return True

    def take_written(self, connection: Connection) -> None:
        """Take what a connection holds that the API wrote."""

    def release(self, connection: Connection) -> None:
        """Give back what a connection held."""


class LoadBalancer(NetworkFunction):
    """An NF with a `Balancer` for each IP version that its services use."""

    balancer: type[Balancer]
    reshaped_state = ("constants *", *(f"ipv?.{name}" for name in _RESHAPED.split()))

    def __init__(self, config: Services) -> None:
        self.config = config
        versions = config.versions
        self.ipv4, self.ipv6 = (self.balancer(config, v) if v in versions else None for v in (4, 6))
        self.reconfigure(config)

    @property
    def balancers(self) -> list[Balancer]:
        return [*filter(None, (self.ipv4, self.ipv6))]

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

    def answers_directly(self, packet: Packet) -> bool:
        if self.ipv4 is not None and packet.ipv4.valid:
            return self.ipv4.answers_directly(packet)
        return self.ipv6 is not None and packet.ipv6.valid and self.ipv6.answers_directly(packet)

    def make_controller(self) -> Controller[Any]:
        from nf.balancing.controller import BackendController

        logs = [balancer.log for balancer in self.balancers if balancer.log]
        return BackendController(self, logger_for(self, getattr(self.config, "log", ""), logs))

    def reconfigure(self, config: Services) -> None:
        for version in config.versions - {balancer.version for balancer in self.balancers}:
            raise NoRoomError(f"it has no code for IPv{version}")
        for balancer in self.balancers:
            balancer.configure(config)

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
        if all(host not in service.hosts for service in self.config.services):
            raise LateenError(f"no service has the backend {backend}")
        for balancer in self.balancers:
            members: list[Member] = [m for each in balancer.listed for m in each.members]
            balancer.set_statuses({m: status for m in members if m.endpoint[0] == str(host)})

    def report(self) -> Report:
        rows: list[dict[str, Any]] = []
        for balancer in self.balancers:
            _, still_open = balancer.count_connections()
            draining = [member for member in balancer.members.removed if still_open[member.number]]
            rows += (
                {
                    **{key: member.identity[key] for key in ("service", "backend")},
                    "status": member.status,
                    "connections": balancer.opened[member.number].packets,
                    "open": still_open[member.number],
                }
                for member in (*(m for each in balancer.listed for m in each.members), *draining)
            )
        return {"backends": rows}
