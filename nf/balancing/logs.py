"""The log of a load balancer with full NAT."""

from typing import Any

from lateen import Address, FiveTuple, Record, u8, u16, u32
from nf.logs.log import Log

_NAT44_SESSION_CREATE = 4
_ELEMENTS = {
    "time": "observationTimeMilliseconds",
    "event": "natEvent",
    "protocol": "protocolIdentifier",
    "client_address": "sourceIPv4Address",
    "client_port": "sourceTransportPort",
    "service_address": "destinationIPv4Address",
    "service_port": "destinationTransportPort",
    "source_address": "postNATSourceIPv4Address",
    "source_port": "postNAPTSourceTransportPort",
    "backend_address": "postNATDestinationIPv4Address",
    "backend_port": "postNAPTDestinationTransportPort",
}


class _Logged(Record):
    event: u8
    protocol: u8
    client_port: u16
    service_port: u16
    source_port: u16
    backend_port: u16


class LoggedIpv4(_Logged):
    client_address: u32
    service_address: u32
    source_address: u32
    backend_address: u32


class LoggedIpv6(_Logged):
    client_address: Address
    service_address: Address
    source_address: Address
    backend_address: Address


class ConnectionLog(Log):
    def __init__(self, version: int, connections: int) -> None:
        self.kind: Any = LoggedIpv4 if version == 4 else LoggedIpv6
        # RFC 8158 has no event for a translation within IPv6.
        elements = _ELEMENTS | ({} if version == 4 else {"event": "firewallEvent"})
        super().__init__(self.kind, elements, connections, nat_event=_NAT44_SESSION_CREATE)

    def note(self, event: int, request: FiveTuple, reply: FiveTuple) -> None:
        self.records.emit(
            self.kind(
                event,
                request.protocol,
                request.src_port,
                request.dst_port,
                reply.dst_port,
                reply.src_port,
                request.src,
                request.dst,
                reply.dst,
                reply.src,
            )
        )
