"""A deployment's state, of which each worker holds a part."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dataplane.compiler import ir
from dataplane.compiler.sharding.ownership import changing_state
from dataplane.compiler.sharding.steering import BUCKETS
from dataplane.compiler.sharding.touches import Index
from dataplane.language.state.register import Register
from dataplane.state import verbs
from dataplane.state.durable import EDITS_AT_ONCE, DurableState
from dataplane.state.slots import Slots
from dataplane.targets.soft import shards

if TYPE_CHECKING:
    from dataplane.targets.soft.workers import WorkersEngine

_ALL_AT_ONCE = 1 << 30
#: A worker with more than its share of buckets, by this factor, is worth a warning.
_UNEVEN = 1.25


class ShardedState(DurableState):
    """As an arena, it is the first worker's. A table's slots are numbered across the workers."""

    others: list[DurableState]

    def __init__(self, engine: "WorkersEngine", file: int, seed: int) -> None:
        super().__init__(engine.editors[0], file, seed)
        self._engine, self._sharding = engine, engine.sharding
        self._parts = [DurableState(editor, file, seed) for editor in engine.editors]
        self.others = self._parts[1:]
        self._changing = changing_state(self.program)
        self.description.workers = len(self._parts)
        bitmaps = [getattr(state, "_taken", None) for state in self.program.states.values()]
        for name, state in self.program.states.items():
            if state in self._changing and isinstance(state, Register):
                self.description.joins[name] = "or" if state in bitmaps else "add"
            elif state in self.formats and self._sharding.is_held(state):
                self.description.joins[name] = "concatenate"

    def seal(self) -> None:
        for part in self._parts:
            part.seal()
        for register in self.arena.registers:
            register._store = partial(self._overwrite, register)

    def import_register(self, name: str, content: memoryview) -> None:
        """The first worker gets all counts. A pool's are worked out anew, from what is taken."""
        register: Any = self.program.states[name]
        for part in self._parts[: 1 if self.description.joins.get(name) == "add" else None]:
            part.import_register(name, content)
        register._written = True

    def make_way_for(self, entries: dict[ir.Table, Slots]) -> None:
        """Choose the buckets' owners so that each entry's two keys have one."""
        tables = list(filter(self._sharding.is_held, self.program.tables))
        present = {table: self._live_slots(table) for table in tables}
        ends = [
            np.stack([self._buckets(table, side, slots) for side in (0, 1)], axis=1)
            for table, slots in (*present.items(), *entries.items())
            if table in tables and table._sides > 1
            for slots in [self.formats[table].live(slots)]
        ]
        workers, links = len(self._parts), np.concatenate([np.empty((0, 2), np.int64), *ends])
        owners = shards.owners_for(self.program, workers, links)
        for table, slots in present.items():
            self.edit(table, verbs.DISCARD, slots, _ALL_AT_ONCE)
        self._sharding.owners._write_at_rest(0, owners.tobytes())
        self._engine.split_ports()
        self.seal()
        for table, slots in present.items():
            self.edit(table, verbs.INSERT, slots, _ALL_AT_ONCE)
        if (share := np.bincount(owners).max() / BUCKETS) > _UNEVEN / workers:
            self.warnings.append(
                f"to keep its flows, one worker takes {share:.0%} of the traffic. "
                "An update evens that out once they have ended."
            )

    def pass_imported_entries(self) -> None:
        """What they change of state that workers have copies of, they change in the first."""
        super().pass_imported_entries()
        copied: set[Any] = self.derived - self._changing
        for register in copied.intersection(self.arena.registers):
            register._write_at_rest(0, bytes(register._memory))
        if not copied.isdisjoint(self.arena.registers):
            self.seal()
        for table in copied.intersection(self.formats):
            for part in self.others:
                part.edit(table, verbs.PUT, self._live_slots(table), _ALL_AT_ONCE)

    def capacity_of(self, table: ir.Table) -> int:
        return table.size * len(self._holders_of(table))

    def is_torn(self, table: ir.Table, slots: Slots) -> NDArray[np.bool_]:
        if table._sides == 1 or not self._sharding.is_held(table):
            return super().is_torn(table, slots)
        owners = self._sharding.owners.array()
        first, second = (owners[self._buckets(table, side, slots)] for side in (0, 1))
        return np.asarray(first != second)

    def edit(
        self, table: ir.Table, verb: int, slots: Slots, at_once: int = EDITS_AT_ONCE
    ) -> NDArray[np.uint8]:
        if not self._sharding.is_held(table):
            is_reading = verb in (verbs.FIND, verbs.LOCATE)
            for part in () if is_reading else self.others:
                part.edit(table, verb, slots, at_once)
            return super().edit(table, verb, slots, at_once)
        owners = self._sharding.owners.array()
        holders = owners[self._buckets(table, 0, slots)]
        outcomes = np.full(len(slots), verbs.DONE, np.uint8)
        is_wanted = self.formats[table].idle_times(slots) > 0
        if verb in (verbs.INSERT, verbs.PUT, verbs.REPLACE):
            is_torn = is_wanted & self.is_torn(table, slots)
            outcomes[is_torn], is_wanted = verbs.TWO_WORKERS, is_wanted & ~is_torn
        for worker, part in enumerate(self._parts):
            own = np.flatnonzero(is_wanted & (holders == worker))
            outcomes[own] = part.edit(table, verb, some := slots[own], at_once)
            if verb in (verbs.FIND, verbs.LOCATE):
                slots[own] = some
        return outcomes

    def slots_used(self, table: ir.Table) -> int:
        holders = self._holders_of(table)
        return len(holders) * max(part.slots_used(table) for part in holders)

    def copy_slots(self, table: ir.Table, first: int, count: int) -> Slots:
        holders, copies = self._holders_of(table), []
        for worker, part in enumerate(holders):
            start, end = (-((worker - edge) // len(holders)) for edge in (first, first + count))
            copies.append(part.copy_slots(table, start, end - start))
        return np.concatenate(copies)

    def _holders_of(self, table: ir.Table) -> list[DurableState]:
        return self._parts if self._sharding.is_held(table) else self._parts[:1]

    def _live_slots(self, table: ir.Table) -> Slots:
        return self.formats[table].live(self.copy_slots(table, 0, self.slots_used(table)))

    def _buckets(self, table: ir.Table, side: int, slots: Slots) -> NDArray[Any]:
        form, total = self.formats[table], np.zeros(len(slots), np.uint64)
        leaves = sum(column.name.startswith("key") for column in form.columns)
        for place in self._sharding.fields[Index(table, side)]:
            total += form.columns[side * leaves + place].values_in(slots)
        return (total % np.uint64(BUCKETS)).astype(np.int64)

    def _overwrite(self, register: Register[Any], offset: int, content: bytes) -> None:
        """A counter's value goes to the first worker, and zero to the others."""
        self.editor.overwrite(register, offset, content)
        for part in self.others:
            is_count = register in self._changing
            part.editor.overwrite(register, offset, bytes(len(content)) if is_count else content)
