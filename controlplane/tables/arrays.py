"""Registers, counters and meters: tables that have an entry for every index."""

from dataclasses import replace
from typing import Any

import numpy as np

from controlplane.tables.schema import INDEX, Entry, Field, Schema, fields_of
from controlplane.tables.view import Outcomes, View
from dataplane import Counter, Meter, Register
from dataplane.language.bits import Bits, bits
from dataplane.language.records import unflatten
from dataplane.language.state.meters import Limit, Limits, check_rates
from dataplane.state import verbs
from dataplane.state.durable import DurableState
from dataplane.state.slots import Rows, value_columns

_INDEX = Field(INDEX, bits(32), "exact")


class RegisterView(View):
    kind = "register"

    def __init__(self, state: DurableState, register: Register[Any]) -> None:
        self._state = state
        self.backing = self._register = register
        self.capacity = register.size
        values = fields_of("value", register._layout.kind)
        self.schema = self._stored = Schema([_INDEX, *(replace(f, default=0) for f in values)])

    def __len__(self) -> int:
        return self.capacity

    def page(self, start: int, most: int) -> tuple[Rows, int | None]:
        end = min(start + most, self.capacity)
        return self._read(start, max(end - start, 0)), end if end < self.capacity else None

    def find(self, keys: Rows) -> Rows:
        found = [self._read(index, 1) for index in keys[INDEX].tolist() if index < self.capacity]
        return np.concatenate([self._read(0, 0), *found], dtype=self.schema.row)

    def write(self, verb: int, rows: Rows) -> Outcomes:
        is_reset = verb in (verbs.DELETE, verbs.DISCARD)
        entries = self.schema.unpack(rows)
        values = [self._zero() if is_reset else self._value_of(entry) for entry in entries]
        for entry, value in zip(entries, values, strict=True):
            if entry[INDEX] < self.capacity:
                self._register[entry[INDEX]] = value
        return np.where(rows[INDEX] < self.capacity, verbs.DONE, verbs.MISSING).astype(np.uint8)

    def made_by_nf(self) -> Rows:
        return self.page(0, self.capacity)[0]

    def _read(self, start: int, count: int) -> Rows:
        layout = self._register._layout
        offset = self._state.arena.registers[self._register] + start * layout.stride
        stored = self._state.copy(offset, count, layout.stride).reshape(count, layout.stride)
        rows = np.empty(count, self._stored.row)
        rows[INDEX] = np.arange(start, start + count)
        for column, leaf in zip(value_columns(layout), layout.leaves, strict=True):
            part = stored[:, leaf.offset : leaf.offset + leaf.size]
            rows[column.name] = part.view(f"u{leaf.size}")[:, 0]
        return rows

    def _value_of(self, entry: Entry) -> Any:
        numbers = (entry[field.name] for field in self.schema.fields[1:])
        return unflatten(self._register._layout.kind, numbers)

    def _zero(self) -> Any:
        return unflatten(self._register._layout.kind, (0 for _ in self._stored.fields))


class CounterView(RegisterView):
    kind = "counter"

    def __init__(self, state: DurableState, counter: Counter) -> None:
        super().__init__(state, counter._counts)


#: Each field of a meter's entry, by the field of `Limits` that holds it.
RATES = {
    "value.committed.per_second": "value.committed_rate",
    "value.committed.burst": "value.committed_burst",
    "value.peak.per_second": "value.peak_rate",
    "value.peak.burst": "value.peak_burst",
}
#: 0 while a meter has the rates that the NF gave it.
IS_SET = "value.is_set"


class MeterView(RegisterView):
    kind = "meter"

    def __init__(self, state: DurableState, meter: Meter) -> None:
        super().__init__(state, meter._limits)
        self.unit = meter._unit
        usual = (meter._usual.committed, meter._usual.peak)
        defaults = (number for limit in usual for number in (limit.per_second, limit.burst))
        rates = [Field(name, Bits(64, "u64"), None, next(defaults)) for name in RATES.values()]
        self.schema = Schema([_INDEX, *rates, Field(IS_SET, bits(1), None, 1)])

    def _read(self, start: int, count: int) -> Rows:
        stored, rows = super()._read(start, count), np.repeat(self.schema.pack([{}]), count)
        rows[INDEX], rows[IS_SET] = stored[INDEX], stored[IS_SET]
        for own, name in RATES.items():
            rows[name] = np.where(stored[IS_SET], stored[own], rows[name])
        return rows

    def _value_of(self, entry: Entry) -> Limits:
        rate, burst, peak_rate, peak_burst = (entry[name] for name in RATES.values())
        check_rates(rate, burst, peak_rate, peak_burst)
        return Limits(Limit.of(rate, burst), Limit.of(peak_rate, peak_burst), bool(entry[IS_SET]))
