"""Exact-match tables."""

import numpy as np
from numpy.typing import NDArray

from controlplane.tables.schema import Schema, fields_of
from controlplane.tables.view import Outcomes, View
from dataplane import SECOND
from dataplane.compiler import ir
from dataplane.language.state.entries import FOREVER
from dataplane.state import verbs
from dataplane.state.durable import DurableState
from dataplane.state.slots import Rows


class ExactView(View):
    kind = "exact"

    def __init__(self, state: DurableState, name: str, table: ir.Table) -> None:
        self._state = state
        self._name = name
        self._format = state.formats[table]
        self.backing = self._table = table
        self.capacity, self.default = state.capacity_of(table), table._default
        is_own = name.rpartition(".")[0] not in state.program.states
        #: Whether it is the NF's rather than the library's, and its entries can expire.
        self.has_flows = is_own and self._format.seen is not None
        keys = fields_of("key", table._key, "exact")
        reverse_keys = fields_of("reverse_key", table._key) * (table._sides - 1)
        values = fields_of("value", table._value)
        self.schema = Schema(keys + reverse_keys + values, self._format.actions)

    def __len__(self) -> int:
        return len(self._table)

    def page(self, start: int, most: int) -> tuple[Rows, int | None]:
        """Entries never move, so a slot's number is a place to go on from."""
        # Slot 0 is never used.
        start, end = max(start, 1), self._state.slots_used(self._table)
        count = max(min(most, end - start), 0)
        slots = self._format.live(self._state.copy_slots(self._table, start, count))
        return self._format.rows(slots), start + count if start + count < end else None

    def find(self, keys: Rows) -> Rows:
        slots = self._format.slots(keys)
        outcomes = self._state.edit(self._table, verbs.FIND, slots)
        return self._format.rows(slots[outcomes == verbs.DONE])

    def has(self, keys: Rows) -> NDArray[np.bool]:
        return np.equal(self.write(verbs.FIND, keys), verbs.DONE)

    def write(self, verb: int, rows: Rows) -> Outcomes:
        return self._state.edit(self._table, verb, self._format.slots(rows))

    def ages(self, rows: Rows) -> list[float]:
        if self._format.seen is None:
            return []
        slots = self._format.slots(rows)
        is_gone = self._state.edit(self._table, verbs.FIND, slots) != verbs.DONE
        ages = (self._state.now - slots[:, self._format.seen].astype(np.int64)).clip(0) / SECOND
        ages[is_gone | (self._format.idle_times(slots) == FOREVER)] = np.nan
        return list(ages.tolist())

    def made_by_nf(self) -> Rows:
        return self._state.description.tables[self._name].initial
