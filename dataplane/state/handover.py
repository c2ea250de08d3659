"""Carrying state over from one version of a deployment to the next. A restart does the same."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from dataplane.compiler import ir
from dataplane.language.layout import layout_of
from dataplane.language.state.record_queue import queues_in
from dataplane.state import verbs
from dataplane.state.durable import DurableState
from dataplane.state.queues import carry_queue
from dataplane.state.slots import Rows, Slots
from dataplane.state.statefile import State, StoredTable

_ALL_AT_ONCE = 1 << 30


class StateImport:
    """State goes to the state with the same name, if that can hold it."""

    def __init__(self, state: DurableState, former: State) -> None:
        self._state = state
        self._former = former
        #: The names of the tables and registers that were carried over.
        self.carried: set[str] = set()
        #: The registers that start afresh, because their size, type or meaning has changed.
        self.restarted: list[str] = []
        #: A sentence for each table that lost entries.
        self.losses: dict[str, str] = {}

    def carry_registers(self) -> None:
        """Before the state is sealed."""
        state, queues = self._state, queues_in(self._state.program.states)
        for name, queue in queues.items():
            carry_queue(name, queue, self._former, state)
        for name, old in self._former.description.registers.items():
            new = state.description.registers.get(name)
            register: Any = state.program.states.get(name)
            if new is None or register in state.derived or name.rpartition(".")[0] in queues:
                continue
            if register._moves is not None and new.columns == old.columns:
                values = np.frombuffer(self._former.whole_register(name), np.uint8)
                moved = np.zeros((new.count, new.size // new.count), np.uint8)
                moves = {b: a for a, b in register._moves.items() if a < old.count}
                moved[[*moves]] = values.reshape(old.count, -1)[[*moves.values()]]
                state.import_register(name, moved.ravel().data)
                self.carried.add(name)
            elif (new.count, new.columns) == (
                old.count,
                old.columns,
            ) and not register._starts_afresh:
                state.import_register(name, self._former.whole_register(name))
                self.carried.add(name)
            else:
                self.restarted.append(name)

    def carry_tables(self, reshaped: Sequence[str] = ()) -> None:
        fitting = {}
        for name, old in self._former.description.tables.items():
            new = self._state.description.tables.get(name)
            table: Any = self._state.program.states.get(name)
            if (new and new.is_derived) or (
                old.is_derived and table not in self._state.editor.changed
            ):
                continue
            obstacle = new.format.obstacle(old.format) if new else "the NF no longer has it"
            if new and not obstacle:
                fitting[table] = name, self._converted(name, self._former.whole_table(name))
            elif any(fnmatchcase(name, pattern) for pattern in reshaped):
                continue
            elif lost := _count_own(old, self._former.whole_table(name)):
                self.losses[name] = f"`{name}` cannot keep {entry_count(lost)}: {obstacle}"
        self._state.make_way_for({table: slots for table, (_, slots) in fitting.items()})
        for table, (name, slots) in fitting.items():
            self._carry(name, table, slots)

    def renumbered(self, slots_by_table: dict[str, Rows]) -> dict[str, Rows]:
        """The slots that some of the former state's entries have now."""
        found = {}
        for name in slots_by_table.keys() & self.carried:
            old = self._former.description.tables[name]
            rows = old.format.rows(self._former.slots(old)[slots_by_table[name]])
            slots = self._state.locate(name, rows)
            found[name] = slots[slots > 0]
        return found

    def _converted(self, name: str, slots: Slots) -> Slots:
        table: Any = self._state.program.states[name]
        form, old = self._state.formats[table], self._former.description.tables[name]
        blank = np.zeros((1, form.words), np.uint64)
        value_offset = self._state.arena.tables[table].value
        layout_of(table._value).write(blank.data.cast("B"), value_offset, table._blank)
        return form.converted(old.format, slots, blank, self._former.now)

    def _carry(self, name: str, table: ir.Table, slots: Slots) -> None:
        state, form = self._state, self._state.formats[table]
        old, new = self._former.description.tables[name], state.description.tables[name]
        # The entries that the old settings made give way, unless the new ones make them too.
        was_initial = form.rows(self._converted(name, old.format.slots(old.initial)))
        withdrawn = was_initial[~_is_in(was_initial, new.initial)]
        if len(withdrawn):
            slots = slots[~_is_in(form.keys_of(form.rows(slots)), form.keys_of(withdrawn))]
        kept = form.slots(new.initial[_is_in(new.initial, was_initial)])
        if len(kept):
            # Packets or the API may have changed these since, or removed them.
            state.edit(table, verbs.DISCARD, kept, _ALL_AT_ONCE)
        outcomes = state.edit(table, verbs.INSERT, slots, _ALL_AT_ONCE)
        if lost := int((outcomes == verbs.FULL).sum()):
            reason = f"it has room for {state.capacity_of(table):,} in all"
            self.losses[name] = f"`{name}` cannot keep {entry_count(lost)}: {reason}"
        self.carried.add(name)


def _count_own(table: StoredTable, slots: Slots) -> int:
    """The entries that did not come from the settings."""
    return int((~_is_in(table.format.rows(table.format.live(slots)), table.initial)).sum())


def _is_in(rows: Rows, others: Rows) -> Rows:
    opaque = f"V{rows.dtype.itemsize}"
    return np.isin(rows.view(opaque), others.view(opaque))


def entry_count(count: int) -> str:
    return "1 entry" if count == 1 else f"{count:,} entries"
