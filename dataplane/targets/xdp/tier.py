"""The NIC's memory, kept in step with a soft engine's."""

import ctypes
from typing import Any

import numpy as np

from dataplane.bpf.maps import Block
from dataplane.language.state.hashing import scramble
from dataplane.language.state.register import Register
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.tier import Caller
from dataplane.targets.xdp import books, kernels, memory
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.shelf import XdpShelf

_MERGED_AT_ONCE = 1 << 18


class XdpTier:
    def __init__(self, design: Design, block: Block, host: SoftEngine, call: Caller) -> None:
        self._design, self._host, self._call = design, host, call
        self._memory, self._library = block.memory, kernels.library()
        self._memory.view.cast("Q")[memory.SEED // 8] = scramble(host.context.seed + 3)
        self._books = (books.Shelf * len(design.layout.shelves))()
        self.book = books.Nic(self._memory.address, ctypes.addressof(self._books), len(self._books))
        self.address = ctypes.addressof(self.book)
        paths = {state: path for path, state in design.program.states.items()}
        self.shelves: list[XdpShelf] = []
        for book, (table, layout) in zip(self._books, design.layout.shelves.items(), strict=True):
            book.nic = self.address
            on_host = host.arenas[0], host.arena.tables[table]
            self.shelves.append(XdpShelf(paths[table], book, on_host, (self._memory, layout), call))

    def begin(self) -> None:
        """Once the host has the state that it starts with."""
        for shelf in self.shelves:
            shelf.watch()
        self.mirror()

    @property
    def settling(self) -> tuple[int, int]:
        """The function that the host must call after each burst, and its argument."""
        return self._library.address("settle"), self.address

    def thaw(self) -> None:
        """A successor that froze the NIC has failed."""
        self._memory.view.cast("Q")[memory.IS_FROZEN // 8] = 0

    def mirror(self) -> None:
        """Give the NIC the registers that have been written from Python."""
        copies = []
        for register in self._design.offload.mirrored:
            if register._written:
                register._written = False
                copies.append((*self._ends(register), len(register._memory)))
        if copies:
            listed = np.array(copies, np.int64)
            mirror = self._library.address("mirror")
            self._call(mirror, self.address, listed.ctypes.data, len(copies))

    def write_back(self) -> None:
        """Give the host what the NIC has changed and counted."""
        for shelf in self.shelves:
            shelf.write_back()
        arena = self._host.arenas[0].address, self._host.arena.journal
        for register in self._design.offload.counters:
            (on_nic, on_host), size = self._ends(register), len(register._memory)
            for start in range(0, size, _MERGED_AT_ONCE):
                span = on_host + start, on_nic + start, min(_MERGED_AT_ONCE, size - start)
                self._call(self._library.address("merge"), *arena, *span)

    def _ends(self, register: Register[Any]) -> tuple[int, int]:
        on_host = self._host.arenas[0].address + self._host.arena.registers[register]
        return self._memory.address + self._design.layout.registers[register], on_host
