"""The NAT's log of sessions, with the fields that RFC 8158 gives their events."""

from lateen import Address, Flow4, Record, u8, u16, u32
from nf.logs.log import Event, Log
from nf.nat.addresses import Addresses
from nf.nat.blocks import Blocks
from nf.nat.settings import NatSettings

#: How the log accounts for a session.
UNLOGGED, BY_ITSELF, BY_BLOCK = range(3)
_NAT44_SESSION_CREATE, _NAT64_SESSION_CREATE = 4, 6
_ELEMENTS = {
    "time": "observationTimeMilliseconds",
    "event": "natEvent",
    "protocol": "protocolIdentifier",
    "inside_address": "sourceIPv4Address",
    "inside_port": "sourceTransportPort",
    "public_address": "postNATSourceIPv4Address",
    "public_port": "postNAPTSourceTransportPort",
    "remote_address": "destinationIPv4Address",
    "remote_port": "destinationTransportPort",
}
_ELEMENTS_64 = _ELEMENTS | {
    "remote_address": "postNATDestinationIPv4Address",
    "remote_port": "postNAPTDestinationTransportPort",
}


class LoggedSession(Record):
    event: u8
    protocol: u8
    inside_address: u32
    inside_port: u16
    public_address: u32
    public_port: u16
    remote_address: u32
    remote_port: u16


class LoggedSession64(LoggedSession):
    inside_address: Address


class SessionLog:
    """A session that lies in no block of its host's, as a port forward's does, has its own records.

    A session is given as the flow from inside, and the one that answers it.
    """

    def __init__(self, config: NatSettings, addresses: Addresses, blocks: Blocks | None) -> None:
        self.addresses, self.blocks, self.sessions = addresses, blocks, None
        is_nat64 = addresses.host_type is Address
        self.kind = LoggedSession64 if is_nat64 else LoggedSession
        if config.log:
            self.sessions = Log(
                self.kind,
                _ELEMENTS_64 if is_nat64 else _ELEMENTS,
                config.sessions,
                is_required=config.log_required,
                nat_event=_NAT64_SESSION_CREATE if is_nat64 else _NAT44_SESSION_CREATE,
            )
        self.logs = [*filter(None, (self.sessions, blocks.log if blocks else None))]
        self.is_needed = bool(self.logs or blocks)

    def may_open(self) -> bool:
        may = True
        for log in self.logs:
            may = may and log.may_open()
        return may

    def opened(self, flow: Flow4, reply: Flow4, may_have_block: bool, *, is_adopted: bool) -> int:
        """Return how it is accounted for."""
        if (
            self.blocks is not None
            and may_have_block
            and self.blocks.join(flow.src, reply.dst, reply.dst_port, may_claim=is_adopted)
        ):
            return BY_BLOCK
        self.note(Event.OPEN, flow, reply)
        return UNLOGGED if self.sessions is None else BY_ITSELF

    def closed(self, flow: Flow4, reply: Flow4, logged: int) -> None:
        if self.blocks is not None and logged == BY_BLOCK:
            self.blocks.leave(reply.dst, reply.dst_port)
        else:
            self.note(Event.CLOSE, flow, reply)

    def note(self, event: int, flow: Flow4, reply: Flow4) -> None:
        if self.sessions is not None:
            self.sessions.records.emit(
                self.kind(
                    event,
                    flow.protocol,
                    self.addresses.address_of(flow.src),
                    flow.src_port,
                    reply.dst,
                    reply.dst_port,
                    flow.dst,
                    flow.dst_port,
                )
            )
