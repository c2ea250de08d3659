"""A capture's flows, as CSV or JSON lines."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import orjson

from controlplane.nids.columns import COLUMNS, Features
from controlplane.nids.records import Ledger, Records, addresses, number_of, show, take
from dataplane.ports.batch import Batch
from dataplane.targets.engine import Engine
from nf.flowmeter import FlowMeter

IDENTITY = ("Flow ID", "Src IP", "Src Port", "Dst IP", "Dst Port", "Protocol", "Timestamp")
NAMES = (*IDENTITY, *COLUMNS, "Label")
#: What CICFlowMeter writes.
UNLABELLED = "NeedManualLabel"
#: So many packets can end as many records, besides those of a whole table that expires.
PACKETS_AT_ONCE = 1 << 14
_ROWS_AT_ONCE = 2048


class FlowWriter:
    """The meter's ring must have room for its table's records, and `PACKETS_AT_ONCE` more."""

    def __init__(self, meter: FlowMeter, engine: Engine, file: BinaryIO, *, as_json: bool) -> None:
        self._engine, self._ledger, self._file = engine, Ledger(meter), file
        self._text_of = _json_lines if as_json else _csv
        self.flows = 0
        if not as_json:
            file.write(",".join(NAMES).encode() + b"\n")

    def process(self, batch: Batch) -> None:
        for start in range(0, batch.count, PACKETS_AT_ONCE):
            self._engine.process(batch.part(start, min(start + PACKETS_AT_ONCE, batch.count)))
            self._write(self._ledger.newly_finished()[0])

    def finish(self) -> None:
        self._write(self._ledger.under_way())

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
        self.flows += len(records)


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
