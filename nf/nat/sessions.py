"""The NAT's sessions and mappings: opening them, closing them, and taking them in from outside.

A *mapping* ties an inside endpoint to a public one, whoever it talks to. A *session* is one
conversation through a mapping. Sessions expire when idle, and a mapping goes with its last one.
A session whose mapping has been taken away goes on alone.
"""

from typing import ClassVar

from lateen import Flow4, PortPool, Protocol, Record, Table, TcpPhase, TwoWayTable, u8, u16, u32
from nf.nat.addresses import GROUPS_PER_ADDRESS, Addresses, Home, room_for_forwards
from nf.nat.blocks import Blocks
from nf.nat.logs import BY_BLOCK, BY_ITSELF, UNLOGGED, SessionLog
from nf.nat.settings import NatSettings

#: The count of users that keeps a port forward for good.
STATIC = 1 << 31


class Endpoint(Record):
    address: u32
    port: u16
    protocol: u8


class Peer(Record):
    """A remote host that an inside endpoint has sent to."""

    inside: Endpoint
    remote: u32


class Shared(Record):
    sessions: u32 = 0

    @property
    def is_static(self) -> bool:
        return self.sessions >= STATIC


class Session(TcpPhase):
    """Its keys are the flow from inside, and the one that answers it."""

    has_mapping: bool = False
    is_forwarded: bool = False
    #: The remote end opened it.
    is_inbound: bool = False
    logged: u8 = UNLOGGED


class Sessions(Addresses):
    session_type: ClassVar[type[Session]] = Session

    def __init__(self, config: NatSettings) -> None:
        # First, since tables are shown in the order in which they are made.
        self.sessions = TwoWayTable(
            Flow4,
            self.session_type,
            size=config.sessions,
            idle=config.udp_timeout,
            holder=opener,
            limit=config.sessions_per_host,
            on_expiry=self.close,
            on_import=self.adopt,
            on_write=self.adopt_written,
        )
        self.mappings = TwoWayTable(
            Endpoint,
            Shared,
            size=config.sessions + room_for_forwards(config) + 1,
            users="sessions",
            holder=owner,
            limit=config.ports_per_host,
            on_expiry=self.free_port,
            on_import=self.pin,
            on_write=self.pin,
        )
        super().__init__(config)
        self.tracks_peers = config.filtering == "address-dependent"
        peers = config.sessions if self.tracks_peers else 1
        self.peers = Table(Peer, Shared, size=peers, users="sessions")
        groups = GROUPS_PER_ADDRESS * self.room
        self.pool = PortPool(
            config.ports, groups, users=self.sessions, uses=self.uses, on_eviction=self.unmap
        )
        self.blocks = Blocks(config, self, self.pool) if config.port_block else None
        self.log = SessionLog(config, self, self.blocks)
        self.reconfigure(config)
        for public, _ in self._forwards.values():
            home = Home(public.address, self.place_of(public.address))
            self.pool.reserve(home.group(public.protocol), public.port)

    def reconfigure(self, config: NatSettings) -> None:
        self.set_addresses(config)
        self._forwards = {
            Endpoint(self.number_of(rule.to), rule.to_port or rule.port, rule.protocol): (
                Endpoint(int(rule.public or config.public[0]), rule.port, rule.protocol),
                Shared(STATIC),
            )
            for rule in config.forwards
        }
        self.mappings.replace(self._forwards)

    def map(self, inside: Endpoint) -> Shared | None:
        home = self.home(inside.address)
        if self.blocks is None:
            port = self.pool.take(home.group(inside.protocol), inside.port, inside.address)
        else:
            port = self.blocks.take_port(inside.address, home, inside.protocol, inside.port)
        if port is None:
            return None
        mapping = self.mappings.insert(inside, Endpoint(home.address, port, inside.protocol))
        if mapping is None:
            self.release_port(Endpoint(home.address, port, inside.protocol))
        return mapping

    def open(
        self, request: Flow4, reply: Flow4, mapping: Shared, is_inbound: bool
    ) -> Session | None:
        # First, or the mapping could end with a session that gives way to this one.
        self.mappings.acquire(mapping)
        value = self.session_type(0, True, mapping.is_static, is_inbound)
        session = self.insert(request, reply, value)
        if session is None and (former := self.sessions.peek_reverse(reply)) is not None:
            # It is left over from the port's last mapping.
            self.sessions.expire(former)
            session = self.insert(request, reply, value)
        if session is None:
            self.mappings.release(mapping)
        else:
            self.note_peer(request)
        return session

    def insert(self, request: Flow4, reply: Flow4, value: Session) -> Session | None:
        session = self.sessions.insert(request, reply, value)
        if session is None:
            return None
        if request.protocol == Protocol.ICMP:
            self.sessions.set_idle(session, self.config.icmp_timeout)
        if self.log.is_needed:
            may_have_block = value.has_mapping and not value.is_forwarded
            session.logged = self.log.opened(request, reply, may_have_block, is_adopted=False)
        return session

    def close(self, session: Session) -> None:
        request, public = self.sessions.key(session), self.public_end(session)
        self.log.closed(request, self.sessions.reverse_key(session), session.logged)
        if not session.has_mapping:
            return
        if self.tracks_peers and (peer := self.peers.peek(peer_of(request))) is not None:
            self.peers.release(peer)
        mapping = self.mappings.peek_reverse(public)
        if mapping is None:
            self.release_port(public)
        elif self.mappings.key(mapping) == source_of(request):
            self.mappings.release(mapping)

    def adopt(self, session: Session) -> None:
        """A session that an update kept, or that the API wrote, takes its mapping and its port."""
        request, public = self.sessions.key(session), self.public_end(session)
        has_id = public.protocol == Protocol.ICMP and public.port != 0
        session.has_mapping |= has_id or public.protocol in (Protocol.TCP, Protocol.UDP)
        if public.address not in self.public:
            session.has_mapping = False
            if self.retired.get_or_insert(public.address) is None:
                self.sessions.remove(session)
                return
        elif session.has_mapping:
            self.claim_port(public)
            self.note_peer(request)
            mapping = self.mappings.peek(source_of(request))
            if mapping is None and not session.is_forwarded:
                mapping = self.mappings.insert(source_of(request), public)
            if mapping is not None and self.mappings.reverse_key(mapping) == public:
                self.mappings.acquire(mapping)
        if session.logged != BY_ITSELF:
            reply, had_block = self.sessions.reverse_key(session), session.logged == BY_BLOCK
            session.logged = self.log.opened(request, reply, had_block, is_adopted=True)

    def adopt_written(self, session: Session) -> None:
        session.logged = UNLOGGED
        self.adopt(session)

    def pin(self, mapping: Shared) -> None:
        """A mapping that the API wrote is a port forward."""
        mapping.sessions = STATIC
        self.claim_port(self.mappings.reverse_key(mapping))

    def uses(self, session: Session, group: int) -> bool:
        """Whether this session's mapping could give way for a port. A stranger cannot cause it."""
        public = self.public_end(session)
        home = self.home_at(public.address)
        if home is None or home.group(public.protocol) != group:
            return False
        mapping = self.mapping_of(session)
        if mapping is None or mapping.is_static:
            return False
        return mapping.sessions == 1 or not session.is_inbound

    def unmap(self, session: Session) -> None:
        if (mapping := self.mapping_of(session)) is not None:
            self.mappings.expire(mapping)

    def mapping_of(self, session: Session) -> Shared | None:
        mapping = self.mappings.peek(source_of(self.sessions.key(session)))
        if mapping is None or self.mappings.reverse_key(mapping) != self.public_end(session):
            return None
        return mapping

    def public_end(self, session: Session) -> Endpoint:
        return source_of(self.sessions.reverse_key(session).reversed())

    def note_peer(self, request: Flow4) -> None:
        if self.tracks_peers and (peer := self.peers.get_or_insert(peer_of(request))) is not None:
            self.peers.acquire(peer)

    def claim_port(self, public: Endpoint) -> None:
        if (home := self.home_at(public.address)) is not None:
            self.pool.claim(home.group(public.protocol), public.port)

    def release_port(self, public: Endpoint) -> None:
        if (home := self.home_at(public.address)) is not None:
            self.pool.release(home.group(public.protocol), public.port)
        if self.blocks is not None:
            self.blocks.free_if_unused(public.address, public.port)

    def free_port(self, mapping: Shared) -> None:
        self.release_port(self.mappings.reverse_key(mapping))


def opener(request: Flow4, session: Session) -> int:
    return request.dst if session.is_inbound else request.src


def owner(inside: Endpoint, mapping: Shared) -> int:
    return 0 if mapping.is_static else inside.address


def source_of(flow: Flow4) -> Endpoint:
    return Endpoint(flow.src, flow.src_port, flow.protocol)


def peer_of(request: Flow4) -> Peer:
    return Peer(source_of(request), request.dst)
