"""A soft engine whose arena lies in a file, and whose state can be changed while it runs."""

import functools
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dataplane.compiler import ir
from dataplane.compiler.access import changed_state
from dataplane.language.function import NetworkFunction
from dataplane.language.state.register import Register
from dataplane.native.library import Library, libc_address
from dataplane.native.memory import Memory
from dataplane.targets.soft import arena
from dataplane.targets.soft.durable import statefile, verbs
from dataplane.targets.soft.durable.slots import SlotFormat, Slots, value_columns
from dataplane.targets.soft.durable.statefile import Description, State, StoredRegister, StoredTable
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.tier import Caller

# Packets wait for this many entries at most: about a tenth of a millisecond.
_EDITS_AT_ONCE, _COPIES_AT_ONCE = 512, 4096
_SOURCE = f"from {__package__}.editing import edit, overwrite\n__all__ = ['edit', 'overwrite']\n"


@functools.cache
def editing_library() -> Library:
    return Library("the table editor", _SOURCE)


class DurableEngine(SoftEngine):
    """It takes no packets until it is sealed, and its file is whole once it is described."""

    def __init__(
        self, nf: NetworkFunction, program: ir.Program, seed: int, path: Path, call: Caller
    ) -> None:
        self.call = call
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        self.changed = changed_state(program.roots)
        #: The state that `on_inherit` builds, which is therefore not inherited.
        self.derived = changed_state(list(program.on_inherit.values()))
        super().__init__(nf, program, seed)
        self.address = self.arenas[0].address
        self.formats = {t: SlotFormat.of(t, geometry) for t, geometry in self.arena.tables.items()}
        self._editor = editing_library()
        self.state = State(self.arenas[0], self._description(seed))

    def note_initial_entries(self) -> None:
        for name, stored in self.state.description.tables.items():
            slots = stored.format.live(self.state.slots(stored))
            self.state.description.tables[name].initial = stored.format.rows(slots)

    def seal(self) -> None:
        """From now on, only compiled code may change entries, or registers that packets change."""
        self.state.words[arena.JOURNAL_LENGTH // 8] = 0
        self.state.words[arena.CHECKSUM // 8] = self.state.checksum()

    def describe(self) -> None:
        self.state.describe_in(self._file)

    def sync(self) -> None:
        os.fdatasync(self._file)

    def pass_inherited_entries(self) -> None:
        self.call(self.library.address("inherit"), self.address)

    def edit(
        self, table: ir.Table, verb: int, slots: Slots, at_once: int = _EDITS_AT_ONCE
    ) -> NDArray[np.uint8]:
        """Each slot's outcome. FIND fills the slots in."""
        geometry = np.array([*self.arena.tables[table], self.library.address("advance")], np.int64)
        outcomes = np.full(len(slots), verbs.DONE, np.uint8)
        for first in range(0, len(slots), at_once):
            part = slots[first : first + at_once]
            arguments = verb, part.ctypes.data, len(part), outcomes.ctypes.data + first
            self.call(self._editor.address("edit"), self.address, geometry.ctypes.data, *arguments)
        return outcomes

    def locate(self, table: ir.Table, keys: Slots) -> NDArray[np.uint32]:
        """The number of each entry's slot, or 0."""
        found = keys.copy()
        outcomes = self.edit(table, verbs.LOCATE, found)
        is_found = (outcomes == verbs.DONE) & (self.formats[table].idle_times(keys) > 0)
        return np.where(is_found, found[:, 0], 0).astype(np.uint32)

    def slots_used(self, table: ir.Table) -> int:
        return int(self.state.words[(self.arena.tables[table].header + arena.SLOTS_USED) // 8]) + 1

    def copy_slots(self, table: ir.Table, first: int, count: int) -> Slots:
        geometry = self.arena.tables[table]
        copy = self.copy(geometry.entries + first * geometry.stride, count, geometry.stride)
        return copy.view(np.uint64).reshape(count, geometry.stride // 8)

    def copy(self, offset: int, count: int, stride: int) -> NDArray[np.uint8]:
        """Some records of the arena, none of them halfway through a change."""
        # Filled, so that packets do not wait for its pages.
        copy, step = np.full(count * stride, 0, np.uint8), _COPIES_AT_ONCE * max(stride, 1)
        for start in range(0, len(copy), step):
            source, size = self.address + offset + start, min(step, len(copy) - start)
            self.call(_memcpy(), copy.ctypes.data + start, source, size)
        return copy

    def overwrite(self, register: Register[object], index: int, value: object) -> None:
        stride = register._layout.stride
        source = np.zeros(stride, np.uint8)
        register._layout.write(source.data, 0, value)
        target = self.address + self.arena.registers[register] + index * stride
        if register in self.changed:
            arguments = self.address, self.arena.journal, target, source.ctypes.data, stride
            self.call(self._editor.address("overwrite"), *arguments)
        else:
            self.call(_memcpy(), target, source.ctypes.data, stride)
            register._written = True

    def _allocate(self, size: int) -> Memory:
        return statefile.create_arena(self._file, size)

    def _description(self, seed: int) -> Description:
        tables, registers = {}, {}
        for name, state in self.program.states.items():
            if isinstance(state, Register) and state in self.changed:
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


@functools.cache
def _memcpy() -> int:
    return libc_address("memcpy")
