"""Counters and meters."""

from typing import Any

from finsy.proto import p4i, p4r
from grpc import StatusCode

from controlplane.api.errors import ControlError
from controlplane.p4runtime.entity import Entity, Ids
from controlplane.tables.arrays import IS_SET, RATES, MeterView
from controlplane.tables.schema import INDEX, Entry
from controlplane.tables.view import View
from dataplane import LateenError
from dataplane.language.state.meters import check_rates
from dataplane.state import verbs

_CONFIG = dict(zip(("cir", "cburst", "pir", "pburst"), RATES.values(), strict=True))
_LARGEST = (1 << 63) - 1


class _Array(Entity):
    def key_in(self, query: Any) -> Entry | None:
        if not query.HasField("index"):
            return None
        if query.index.index < 0:
            raise LateenError("an index cannot be negative")
        if query.index.index >= self.view.capacity:
            message = f"`{self.name}` has the indexes 0 to {self.view.capacity - 1}"
            raise ControlError(StatusCode.OUT_OF_RANGE, message)
        return {INDEX: query.index.index}

    def _key_to_modify(self, kind: int, message: Any) -> Entry:
        """Without an index, it stands for every entry."""
        if kind != p4r.Update.MODIFY:
            raise LateenError("a counter's or meter's entries always exist, so they take MODIFY")
        return self.key_in(message) or {}


class Counter(_Array):
    def __init__(self, name: str, view: View, ids: Ids, info: p4i.P4Info) -> None:
        super().__init__(name, view)
        preamble, spec = ids.preamble(p4i.P4Ids.COUNTER, name), p4i.CounterSpec()
        spec.unit = spec.BOTH
        info.counters.add(preamble=preamble, spec=spec, size=view.capacity)
        self.id = preamble.id

    def decode(self, kind: int, message: p4r.CounterEntry) -> tuple[int, Entry]:
        key, data = self._key_to_modify(kind, message), message.data
        if not message.HasField("data"):
            # The counts stay as they are.
            return verbs.FIND, key
        if min(data.packet_count, data.byte_count) < 0:
            raise LateenError("a count cannot be negative")
        return verbs.PUT, key | {"value.packets": data.packet_count, "value.bytes": data.byte_count}

    def encode(self, entry: Entry, message: p4r.CounterEntry) -> None:
        message.counter_id, message.index.index = self.id, entry[INDEX]
        message.data.packet_count = min(entry["value.packets"], _LARGEST)
        message.data.byte_count = min(entry["value.bytes"], _LARGEST)


class Meter(_Array):
    def __init__(self, name: str, view: MeterView, ids: Ids, info: p4i.P4Info) -> None:
        super().__init__(name, view)
        preamble, spec = ids.preamble(p4i.P4Ids.METER, name), p4i.MeterSpec()
        spec.unit = spec.BYTES if view.unit == "bytes" else spec.PACKETS
        info.meters.add(preamble=preamble, spec=spec, size=view.capacity)
        self.id = preamble.id

    def decode(self, kind: int, message: p4r.MeterEntry) -> tuple[int, Entry]:
        key = self._key_to_modify(kind, message)
        if message.HasField("counter_data"):
            raise ControlError(StatusCode.UNIMPLEMENTED, "a meter does not count by colour")
        if not message.HasField("config"):
            return verbs.DELETE, key
        if message.config.eburst:
            raise LateenError("a two-rate meter has no `eburst`")
        rates = {name: getattr(message.config, theirs) for theirs, name in _CONFIG.items()}
        check_rates(*rates.values())
        return verbs.PUT, key | rates

    def encode(self, entry: Entry, message: p4r.MeterEntry) -> None:
        message.meter_id, message.index.index = self.id, entry[INDEX]
        if entry[IS_SET]:
            rates = {theirs: entry[name] for theirs, name in _CONFIG.items()}
            message.config.CopyFrom(p4r.MeterConfig(**rates))
