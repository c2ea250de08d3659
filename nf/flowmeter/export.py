"""A capture's flows, as CSV, JSON lines or IPFIX."""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import orjson

from lateen import Controller, Counter, Flow, Verdict, rarely
from nf.flowmeter.columns import COLUMNS, Features
from nf.flowmeter.flowmeter import FlowMeter
from nf.flowmeter.ipfix import IpfixExporter
from nf.flowmeter.mirrors import (
    Mirrored,
    NetworkFlow,
    find_inner,
    hides_conversations,
    may_hide_ip,
    vlans_of,
)
from nf.flowmeter.records import RecordReader, Records, addresses, number_of, show, take
from nf.logs.sinks import OpenFile

IDENTITY = ("Flow ID", "Src IP", "Src Port", "Dst IP", "Dst Port", "Protocol", "Timestamp")
NAMES = (*IDENTITY, *COLUMNS, "Label")
#: What CICFlowMeter writes.
UNLABELLED = "NeedManualLabel"
#: So many packets can end as many records, besides those of a whole table that expires.
PACKETS_AT_ONCE = 1 << 14
_ROWS_AT_ONCE = 2048


class ExportingMeter(FlowMeter):
    """A meter that loses no record, and whose controller writes each to `file`."""

    key_type = NetworkFlow

    class Config(FlowMeter.Config):
        #: Whether each VLAN has its own flows, and a tunnel's frames are measured in its place.
        vlans: bool = True
        tunnels: bool = True

    def __init__(self, config: Config, file: BinaryIO, form: str) -> None:
        records = 1 if form == "ipfix" else config.flows + PACKETS_AT_ONCE
        super().__init__(config.model_copy(update={"records": records}), exports=form == "ipfix")
        self.file, self.as_json = file, form != "csv"
        self.by_vlan, self.opens_tunnels = config.vlans, config.tunnels
        #: Packets of tunnels that were not opened, and frames whose ethertype is unknown.
        self.tunnelled, self.unknown = Counter(), Counter()

    def process(self, packet: Mirrored) -> Verdict:  # type: ignore[override]
        packet.network = vlans_of(packet) if self.by_vlan else 0
        if self.opens_tunnels and rarely(hides_conversations(packet)):
            if find_inner(packet, by_vlan=self.by_vlan):
                packet.decapsulate()
            if hides_conversations(packet):
                self.tunnelled.count(packet)
        elif not packet.ip.valid and may_hide_ip(packet):
            self.unknown.count(packet)
        return super().process(packet)

    def key_of(self, packet: Any, flow: Flow) -> Flow:
        key = flow.ordered()[0]
        return NetworkFlow(
            key.src, key.dst, key.src_port, key.dst_port, key.protocol, packet.network
        )

    def make_controller(self) -> Controller[Any]:
        if self.export:
            return IpfixExporter(self, "", [self.export], OpenFile(self.file))
        return FlowExporter(self)


class FlowExporter(Controller[ExportingMeter]):
    interval, packets_per_tick = None, PACKETS_AT_ONCE

    def start(self, state: None) -> None:
        self._reader, self._file = RecordReader(self.nf), self.nf.file
        self._text_of = _json_lines if self.nf.as_json else _csv
        if not self.nf.as_json:
            self._file.write(",".join(NAMES).encode() + b"\n")

    def tick(self, now: int) -> None:
        self._write(self._reader.newly_finished()[0])

    def stop(self) -> None:
        self.runtime.sync()
        self._write(self._reader.under_way())

    def _write(self, records: Records) -> None:
        order = records["serial"].argsort()
        for first in range(0, len(records), _ROWS_AT_ONCE):
            some = take(records, order[first : first + _ROWS_AT_ONCE])
            features = Features(some)
            numbers = np.stack([features[name] for name in COLUMNS], 1).round(6)
            # Whole numbers lose their fraction.
            text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2] + b"],["
            rows = text.replace(b".0,", b",").replace(b".0]", b"]").decode().split("],[")[:-1]
            self._file.write("".join(self._text_of(_identities(some), rows)).encode())


def _identities(records: Records) -> Iterator[tuple[str, int, str, int, int, str]]:
    def shown(end: str) -> list[str]:
        hosts, places = np.unique(addresses(records, end), return_inverse=True)
        return np.array([show(number_of(host)) for host in hosts], object)[places].tolist()  # type: ignore[no-any-return]

    src_port, dst_port, protocol = (
        records[f"flow.{name}"].tolist() for name in ("src_port", "dst_port", "protocol")
    )
    times = np.datetime_as_string(records["start"].astype("M8[ns]"), "us", "UTC").tolist()
    return zip(shown("src"), src_port, shown("dst"), dst_port, protocol, times, strict=True)


def _csv(identities: Iterator[Sequence[object]], rows: list[str]) -> Iterator[str]:
    for (src, src_port, dst, dst_port, protocol, time), row in zip(identities, rows, strict=True):
        yield (
            f"{src}-{dst}-{src_port}-{dst_port}-{protocol},"
            f"{src},{src_port},{dst},{dst_port},{protocol},{time},{row},{UNLABELLED}\n"
        )


def _json_lines(identities: Iterator[Sequence[object]], rows: list[str]) -> Iterator[str]:
    is_text = ("Flow ID", "Src IP", "Dst IP", "Timestamp", "Label")
    fields = (f'"{name}":' + ('"%s"' if name in is_text else "%s") for name in NAMES)
    form = "{" + ",".join(fields) + "}\n"
    return (form % tuple(line[:-1].split(",")) for line in _csv(identities, rows))
