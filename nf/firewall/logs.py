"""The firewall's log."""

from typing import Any

from lateen import Address, FiveTuple, Record, u8, u16, u32
from nf.logs.log import Log

_ELEMENTS = {
    "time": "observationTimeMilliseconds",
    "event": "firewallEvent",
    "protocol": "protocolIdentifier",
    "src_address": "sourceIPv4Address",
    "src_port": "sourceTransportPort",
    "dst_address": "destinationIPv4Address",
    "dst_port": "destinationTransportPort",
}


class _Logged(Record):
    event: u8
    protocol: u8
    src_port: u16
    dst_port: u16


class LoggedIpv4(_Logged):
    src_address: u32
    dst_address: u32


class LoggedIpv6(_Logged):
    src_address: Address
    dst_address: Address


class ConnectionLog(Log):
    def __init__(self, version: int, connections: int) -> None:
        self.kind: Any = LoggedIpv4 if version == 4 else LoggedIpv6
        super().__init__(self.kind, _ELEMENTS, connections)

    def note(self, event: int, flow: FiveTuple) -> None:
        """`flow` is its opener's."""
        self.records.emit(
            self.kind(event, flow.protocol, flow.src_port, flow.dst_port, flow.src, flow.dst)
        )
