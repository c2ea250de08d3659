"""Changing a running NF's entries and registers from Python, between two bursts."""

import ctypes
import functools
from typing import Any

from dataplane.compiler import ir
from dataplane.compiler.access import changed_state
from dataplane.language.state.register import Register
from dataplane.native.library import Caller, Library, libc_address
from dataplane.native.memory import Memory
from dataplane.state.arena import Arena

_SOURCE = f"from {__package__}.kernels.editing import *\n__all__ = ['edit', 'overwrite']\n"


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

    @functools.cached_property
    def changed(self) -> set[Any]:
        """The registers that packets write, and the tables that they insert into."""
        return changed_state(self.program.roots)

    def edit(self, table: ir.Table, verb: int, slots: int, count: int, outcomes: int) -> None:
        """`slots` and `outcomes` are addresses."""
        words = *self.arena.tables[table], self.library.address("advance")
        geometry = (ctypes.c_int64 * len(words))(*words)
        arguments = ctypes.addressof(geometry), verb, slots, count, outcomes
        self.call(editing_library().address("edit"), self.memory.address, *arguments)
        self.edits += 1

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

    def copy(self, target: int, source: int, size: int) -> None:
        self.call(_memcpy(), target, source, size)


@functools.cache
def _memcpy() -> int:
    return libc_address("memcpy")
