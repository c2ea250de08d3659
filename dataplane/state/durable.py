"""A deployment's state: an arena that lies in a file, and its tables as arrays."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.compiler import ir
from dataplane.compiler.access import changed_state
from dataplane.language.state.register import Register
from dataplane.state import arena, statefile, verbs
from dataplane.state.editor import Editor, editing_library
from dataplane.state.slots import Rows, SlotFormat, Slots, value_columns
from dataplane.state.statefile import Description, State, StoredRegister, StoredTable

# Packets wait for this many entries at most: about a tenth of a millisecond.
EDITS_AT_ONCE, _COPIES_AT_ONCE = 512, 4096


class DurableState(State):
    """It takes no packets until it is sealed, and its file is whole once it is described."""

    def __init__(self, editor: Editor, file: int, seed: int) -> None:
        self.editor, self.program, self.arena = editor, editor.program, editor.arena
        self._file = file
        self.others: Sequence[DurableState] = ()
        #: What its user should know of how the last version's entries were placed.
        self.warnings: list[str] = []
        #: The state that `on_import` builds, which is therefore not imported.
        self.derived = changed_state(list(self.program.on_import.values()))
        self.formats = {t: SlotFormat.of(t, geometry) for t, geometry in self.arena.tables.items()}
        # Compiled now, and not while packets wait.
        editing_library()
        super().__init__(editor.memory.part(0, self.arena.stored_size), self._description(seed))

    def note_initial_entries(self) -> None:
        for name, stored in self.description.tables.items():
            slots = stored.format.live(self.whole_table(name))
            self.description.tables[name].initial = stored.format.rows(slots)

    def seal(self) -> None:
        """From now on, Python's writes go through the journal too."""
        self.words[arena.JOURNAL_LENGTH // 8] = 0
        self.words[arena.CHECKSUM // 8] = self.checksum()
        self.editor.is_sealed = True
        for register in self.arena.registers:
            register._store = partial(self.editor.overwrite, register)

    def describe(self, ahead: Path | None = None) -> None:
        self.describe_in(self._file, ahead)

    def move_to(self, file: int) -> None:
        """Go on in this other file, whatever it holds, while no packet is under way."""
        statefile.move_arenas([each.memory for each in (self, *self.others)], file)
        os.dup2(file, self._file, inheritable=False)
        os.close(file)
        self.describe()

    def sync(self) -> None:
        os.fdatasync(self._file)

    def pass_imported_entries(self) -> None:
        function = self.editor.library.address("import_entries")
        for each in (self, *self.others):
            self.editor.call(function, self.memory.address, each.memory.address)
            each.editor.calls_back = True

    def import_register(self, name: str, content: memoryview) -> None:
        """Before it is sealed."""
        self.bytes_of(self.description.registers[name])[:] = content

    def make_way_for(self, entries: dict[ir.Table, Slots]) -> None:
        """Before they are imported."""

    def capacity_of(self, table: ir.Table) -> int:
        return table.size

    def is_torn(self, table: ir.Table, slots: Slots) -> NDArray[np.bool_]:
        """Whether each entry's two keys belong to different workers."""
        return np.zeros(len(slots), bool)

    def edit(
        self, table: ir.Table, verb: int, slots: Slots, at_once: int = EDITS_AT_ONCE
    ) -> NDArray[np.uint8]:
        """Each slot's outcome. FIND fills the slots in."""
        outcomes = np.full(len(slots), verbs.DONE, np.uint8)
        for first in range(0, len(slots), at_once):
            part = slots[first : first + at_once]
            self.editor.edit(table, verb, part.ctypes.data, len(part), outcomes.ctypes.data + first)
        return outcomes

    def locate(self, name: str, rows: Rows) -> NDArray[np.uint32]:
        """The number of each entry's slot, or 0."""
        table: Any = self.program.states[name]
        found = (keys := self.formats[table].slots(rows)).copy()
        outcomes = self.edit(table, verbs.LOCATE, found)
        is_found = (outcomes == verbs.DONE) & (self.formats[table].idle_times(keys) > 0)
        return np.where(is_found, found[:, 0], 0).astype(np.uint32)

    def slots_used(self, table: ir.Table) -> int:
        return int(self.words[(self.arena.tables[table].header + arena.SLOTS_USED) // 8]) + 1

    def copy_slots(self, table: ir.Table, first: int, count: int) -> Slots:
        geometry = self.arena.tables[table]
        copy = self.copy(geometry.entries + first * geometry.stride, count, geometry.stride)
        return copy.view(np.uint64).reshape(count, geometry.stride // 8)

    def copy(self, offset: int, count: int, stride: int) -> NDArray[np.uint8]:
        """Some records of the arena, none of them halfway through a change."""
        # Filled, so that packets do not wait for its pages.
        copy, step = np.full(count * stride, 0, np.uint8), _COPIES_AT_ONCE * max(stride, 1)
        for start in range(0, len(copy), step):
            source, size = self.memory.address + offset + start, min(step, len(copy) - start)
            self.editor.copy(copy.ctypes.data + start, source, size)
        return copy

    def _description(self, seed: int) -> Description:
        tables, registers = {}, {}
        for name, state in self.program.states.items():
            if isinstance(state, Register) and state in self.editor.changed:
                place = self.arena.registers[state], len(state._memory), state.size
                registers[name] = StoredRegister(*place, value_columns(state._layout))
            elif state in self.formats:
                geometry = self.arena.tables[state]
                tables[name] = StoredTable(
                    self.formats[state],
                    geometry.entries,
                    geometry.header + arena.SLOTS_USED,
                    geometry.size,
                    is_derived=state in self.derived,
                    initial=np.empty(0),
                )
        journal = self.arena.journal, self.arena.journal_size
        boot = statefile.this_boot()
        return Description(self.program.name, seed, None, boot, *journal, tables, registers)
