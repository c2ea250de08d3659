"""The NIC's memory, kept in step with a soft engine's."""

import ctypes
from typing import Any

import numpy as np

from dataplane.bpf.maps import Block
from dataplane.language.state.hashing import scramble
from dataplane.language.state.register import Register
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.tier import Tier
from dataplane.targets.xdp import kernels, memory, structs
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.table import XdpTable

_MERGED_AT_ONCE = 1 << 18


class XdpTier(Tier):
    host: SoftEngine

    def __init__(self, design: Design, host: SoftEngine, site: Site) -> None:
        super().__init__(host, site)
        self.design, self._call = design, site.loop.call
        self.block = Block.create("memory", design.layout.size)
        self._memory, self._library = self.block.memory, kernels.library()
        self._memory.view.cast("Q")[memory.SEED // 8] = scramble(host.context.seed + 3)
        self._structs = (structs.OffloadTable * len(design.layout.offload_tables))()
        self.shared = structs.Nic(
            self._memory.address, ctypes.addressof(self._structs), len(self._structs)
        )
        self.address = ctypes.addressof(self.shared)
        self.after_burst = self._library.address("settle"), self.address
        paths = {state: path for path, state in design.program.states.items()}
        self.offload_tables: list[XdpTable] = []
        for shared, (table, layout) in zip(
            self._structs, design.layout.offload_tables.items(), strict=True
        ):
            shared.nic = self.address
            on_host = host.arenas[0], host.arena.tables[table]
            self.offload_tables.append(
                XdpTable(paths[table], shared, on_host, (self._memory, layout), self._call)
            )

    def begin(self) -> None:
        for offloaded in self.offload_tables:
            offloaded.watch()
        self.mirror()

    def resume(self) -> None:
        """The next version may have frozen it."""
        self._memory.view.cast("Q")[memory.IS_FROZEN // 8] = 0

    def mirror(self) -> None:
        copies = []
        for register in self.design.offload.mirrored:
            if register._written:
                register._written = False
                copies.append((*self._ends(register), len(register._memory)))
        if copies:
            listed = np.array(copies, np.int64)
            mirror = self._library.address("mirror")
            self._call(mirror, self.address, listed.ctypes.data, len(copies))

    def write_back(self) -> None:
        for offloaded in self.offload_tables:
            offloaded.write_back()
        arena = self.host.arenas[0].address, self.host.arena.journal
        for register in self.design.offload.counters:
            (on_nic, on_host), size = self._ends(register), len(register._memory)
            for start in range(0, size, _MERGED_AT_ONCE):
                span = on_host + start, on_nic + start, min(_MERGED_AT_ONCE, size - start)
                self._call(self._library.address("merge"), *arena, *span)

    def _ends(self, register: Register[Any]) -> tuple[int, int]:
        on_host = self.host.arenas[0].address + self.host.arena.registers[register]
        return self._memory.address + self.design.layout.registers[register], on_host
