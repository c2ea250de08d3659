"""Changing a running NF's entries and registers from Python, between two bursts."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

from dataplane.compiler import ir
from dataplane.compiler.access import changed_state
from dataplane.language.state.register import Register
from dataplane.native.library import Caller, Library, call_directly, libc_address
from dataplane.native.memory import Memory
from dataplane.state.arena import Arena

_SOURCE = f"""
from {__package__}.kernels.editing import add_up, edit, gather, locate, overwrite

__all__ = ["add_up", "edit", "gather", "locate", "overwrite"]
"""
_ADDED_AT_ONCE = 1 << 16


@functools.cache
def editing_library() -> Library:
    return Library("the table editor", _SOURCE)


class Editor:
    """Of the arena in `memory`, which the code in `library` runs on."""

    def __init__(
        self, program: ir.Program, arena: Arena, memory: Memory, library: Library, call: Caller
    ) -> None:
        self.program, self.arena, self.memory, self.library = program, arena, memory, library
        self.call = call
        #: How often it has been used, by which a NIC tier can tell that it is up to date.
        self.edits = 0
        #: From then on, every change goes through the journal.
        self.is_sealed = False
        #: Whether written entries go to `on_write`. Until then, `on_import` is still to come.
        self.calls_back = False

    @functools.cached_property
    def changed(self) -> set[Any]:
        """The registers that packets write, and the tables that they insert into."""
        return changed_state(self.program.roots)

    def edit(self, table: ir.Table, verb: int, slots: int, count: int, outcomes: int) -> None:
        """`slots` and `outcomes` are addresses."""
        calls_back = self.calls_back and table in self.program.on_write
        words = (
            *self.arena.tables[table],
            self.library.address("advance"),
            self.library.address("call_back") if calls_back else 0,
            self.program.tables.index(table),
        )
        geometry = (ctypes.c_int64 * len(words))(*words)
        arguments = ctypes.addressof(geometry), verb, slots, count, outcomes
        self.call(editing_library().address("edit"), self.memory.address, *arguments)
        self.edits += 1

    def locate(self, table: ir.Table, side: int, key: list[int]) -> int:
        """An entry's slot, or 0. It only reads, so it does not wait for the packet loop."""
        words = (*key, *self.arena.tables[table])
        held = (ctypes.c_uint64 * len(words))(*words)
        places = ctypes.addressof(held) + 8 * len(key), side, ctypes.addressof(held)
        return call_directly(editing_library().address("locate"), self.memory.address, *places)

    def finish_burst(self) -> None:
        """Return once this thread sees all that the packets under way have written."""
        self.copy(self.memory.address, self.memory.address, 0)

    def overwrite(self, register: Register[Any], offset: int, content: bytes) -> None:
        """No packet sees half of a value."""
        held = ctypes.create_string_buffer(content)
        start, source = self.memory.address, ctypes.addressof(held)
        target, stride = start + self.arena.registers[register] + offset, register._layout.stride
        if register not in self.changed:
            self.copy(target, source, len(content))
            return
        function = editing_library().address("overwrite")
        for done in range(0, len(content), stride):
            self.call(function, start, self.arena.journal, target + done, source + done, stride)
        self.edits += 1

    def add_up(self, register: Register[Any], others: "Sequence[Editor]") -> None:
        """Move other workers' counts into this one's."""
        function, first = editing_library().address("add_up"), self.arena.registers[register]
        for other in others:
            arenas = self.memory.address, other.memory.address, self.arena.journal
            for start in range(0, size := len(register._memory), _ADDED_AT_ONCE):
                self.call(function, *arenas, first + start, min(_ADDED_AT_ONCE, size - start))

    def copy(self, target: int, source: int, size: int) -> None:
        self.call(_memcpy(), target, source, size)


@functools.cache
def _memcpy() -> int:
    return libc_address("memcpy")
