"""A deployment's state: an arena that lies in a file, and its tables as arrays."""

import os
from functools import partial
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
_EDITS_AT_ONCE, _COPIES_AT_ONCE = 512, 4096


class DurableState(State):
    """It takes no packets until it is sealed, and its file is whole once it is described."""

    def __init__(self, editor: Editor, file: int, seed: int) -> None:
        self.editor, self.program, self.arena = editor, editor.program, editor.arena
        self._file = file
        #: The state that `on_import` builds, which is therefore not imported.
        self.derived = changed_state(list(self.program.on_import.values()))
        self.formats = {t: SlotFormat.of(t, geometry) for t, geometry in self.arena.tables.items()}
        # Compiled now, and not while packets wait.
        editing_library()
        super().__init__(editor.memory, self._description(seed))

    def note_initial_entries(self) -> None:
        for name, stored in self.description.tables.items():
            slots = stored.format.live(self.slots(stored))
            self.description.tables[name].initial = stored.format.rows(slots)

    def seal(self) -> None:
        """From now on, Python's writes go through the journal too."""
        self.words[arena.JOURNAL_LENGTH // 8] = 0
        self.words[arena.CHECKSUM // 8] = self.checksum()
        self.editor.is_sealed = True
        for register in self.arena.registers:
            register._store = partial(self.editor.overwrite, register)

    def describe(self) -> None:
        self.describe_in(self._file)

    def move_to(self, file: int) -> None:
        """Go on in this other file, whatever it holds, while no packet is under way."""
        statefile.move_arena(self.memory, file)
        os.close(self._file)
        self._file = file
        self.describe()

    def sync(self) -> None:
        os.fdatasync(self._file)

    def pass_imported_entries(self) -> None:
        self.editor.call(self.editor.library.address("import_entries"), self.memory.address)

    def edit(
        self, table: ir.Table, verb: int, slots: Slots, at_once: int = _EDITS_AT_ONCE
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
