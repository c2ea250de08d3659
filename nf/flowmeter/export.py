"""A capture's flows, as CSV or JSON lines."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import orjson

from lateen import Controller
from nf.flowmeter.columns import COLUMNS, Features
from nf.flowmeter.flowmeter import FlowMeter
from nf.flowmeter.records import RecordReader, Records, addresses, number_of, show, take

IDENTITY = ("Flow ID", "Src IP", "Src Port", "Dst IP", "Dst Port", "Protocol", "Timestamp")
NAMES = (*IDENTITY, *COLUMNS, "Label")
#: What CICFlowMeter writes.
UNLABELLED = "NeedManualLabel"
#: So many packets can end as many records, besides those of a whole table that expires.
PACKETS_AT_ONCE = 1 << 14
_ROWS_AT_ONCE = 2048


class ExportingMeter(FlowMeter):
    """A meter that loses no record, and whose controller writes each to `file`."""

    def __init__(self, config: FlowMeter.Config, file: BinaryIO, *, as_json: bool) -> None:
        super().__init__(config.model_copy(update={"records": config.flows + PACKETS_AT_ONCE}))
        self.file, self.as_json = file, as_json

    def make_controller(self) -> "FlowExporter":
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
