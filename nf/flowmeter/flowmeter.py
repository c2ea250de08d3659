"""The flow meter as an NF, which can export its flows as IPFIX."""

from typing import Any

from pydantic import field_validator

from lateen import (
    Address,
    Controller,
    Duration,
    Flow,
    Packet,
    Protocol,
    Record,
    Time,
    rarely,
    u8,
    u16,
    u32,
    u64,
)
from nf.flowmeter.conversation import Conversation, Side, sizes_of
from nf.flowmeter.metering import Metering
from nf.logs.destination import Destination, collector_of
from nf.logs.log import Log

_WITH_PORTS = (Protocol.TCP, Protocol.UDP, Protocol.SCTP)
_ELEMENTS = {
    "src": "sourceIPv4Address",
    "dst": "destinationIPv4Address",
    "src_port": "sourceTransportPort",
    "dst_port": "destinationTransportPort",
    "protocol": "protocolIdentifier",
    "flags": "tcpControlBits",
    "packets": "packetDeltaCount",
    "bytes": "octetDeltaCount",
    "start": "flowStartMilliseconds",
    "end": "flowEndMilliseconds",
}


class Extras(Record):
    """What IPFIX needs of one direction, and CICFlowMeter does not."""

    flags: u8
    #: The bytes of IP options and extension headers.
    options: u64


class ExportedConversation(Conversation):
    forward_extras: Extras
    backward_extras: Extras


class OneWayFlow(Record):
    src: Address
    dst: Address
    src_port: u16
    dst_port: u16
    protocol: u8
    flags: u8
    packets: u32
    #: Of whole IP datagrams.
    bytes: u64
    start: Time
    end: Time


class FlowMeter(Metering):
    """Measure two-way flows: lengths, gaps, flags, bulks, and active and idle periods."""

    class Config(Metering.Config):
        #: A flow ends after so long a silence. By default, `timeout`.
        idle_timeout: Duration | None = None
        #: An IPFIX collector.
        export: Destination = ""

        @field_validator("export")
        @classmethod
        def _check_export(cls, given: str) -> str:
            if given and getattr(collector_of(given), "format", "") != "ipfix":
                raise ValueError("expected ipfix://HOST:PORT, or ipfix+tcp://HOST:PORT")
            return given

    def __init__(self, config: Config, *, exports: bool = False) -> None:
        self.destination = config.export
        exports = exports or bool(config.export)
        kind = ExportedConversation if exports else Conversation
        super().__init__(config, kind, config.idle_timeout)
        self.export = Log(OneWayFlow, _ELEMENTS, 2 * config.flows) if exports else None

    def make_controller(self) -> Controller[Any] | None:
        if self.export is None:
            return None
        from nf.flowmeter.ipfix import IpfixExporter

        return IpfixExporter(self, self.destination, [self.export])

    def add(self, entry: Any, packet: Packet, is_backward: bool) -> None:
        super().add(entry, packet, is_backward)
        if self.export is None:
            return
        header, payload = sizes_of(packet)
        options = packet.ip.length - header - payload - (20 if packet.ipv4.valid else 40)
        extras = entry.backward_extras if is_backward else entry.forward_extras
        if rarely(options != 0 or packet.tcp_flags & ~extras.flags != 0):
            extras = Extras(extras.flags | packet.tcp_flags, u64(extras.options + options))
            if is_backward:
                entry.backward_extras = extras
            else:
                entry.forward_extras = extras

    def keep(self, entry: Any) -> None:
        if self.export is None:
            super().keep(entry)
            return
        for flow, side, extras in (
            (entry.flow, entry.forward, entry.forward_extras),
            (entry.flow.reversed(), entry.backward, entry.backward_extras),
        ):
            if side.packets:
                self.export.records.emit(one_way(flow, side, extras, entry.start))


def one_way(flow: Flow, side: Side, extras: Extras, start: int) -> OneWayFlow:
    has_ports, is_ipv4 = flow.protocol in _WITH_PORTS, flow.src >> 32 == 0xFFFF
    headers = side.packets * (20 if is_ipv4 else 40) + extras.options + side.header_bytes
    return OneWayFlow(
        flow.src,
        flow.dst,
        flow.src_port * has_ports,
        flow.dst_port * has_ports,
        flow.protocol,
        extras.flags,
        side.packets,
        headers + side.payloads.total,
        start + 1000 * u32(side.latest - side.gaps.total),
        start + 1000 * side.latest,
    )
