"""The soft engine: compiled code, and the arena that holds its state."""

from functools import partial

from dataplane.language.function import NetworkFunction
from dataplane.language.layout import round_up
from dataplane.language.packets.resizing import HEADROOM
from dataplane.language.state.hashing import scramble
from dataplane.native.library import Library
from dataplane.native.memory import Memory
from dataplane.ports.batch import Batch
from dataplane.targets.engine import Engine
from dataplane.targets.soft import arena
from dataplane.targets.soft.codegen.module import generate
from dataplane.targets.soft.contents import ArenaContents


class SoftEngine(Engine):
    def __init__(self, nf: NetworkFunction, seed: int) -> None:
        super().__init__(nf, seed)
        self.arena = arena.Arena(self.program)
        self.memory = Memory(round_up(self.arena.size, 8))
        self.library = Library(self.program.name, generate(self.program, self.arena))
        self._process = self.library.function("process", 4)
        self._words = self.memory.view.cast("Q")
        self._words[arena.SEED // 8] = scramble(seed + 1)
        self._words[arena.SECOND_SEED // 8] = scramble(seed + 2) | 1 << 63
        self._move_state_in()

    def process(self, batch: Batch) -> None:
        if self.resizes:
            self._words[arena.SPARE // 8] = batch.spare(HEADROOM).address
        self._process(self.memory.address, batch.table.address, batch.count, batch.time_shift)

    def drops(self) -> dict[str, int]:
        counts = self._words[arena.VERDICT_COUNTS // 8 + 1 :]
        return {reason: count for reason, count in zip(self.reasons, counts, strict=False) if count}

    @property
    def now(self) -> int:
        return self._words[arena.NOW // 8]

    def _move_state_in(self) -> None:
        """The NF's own registers and tables become views of the arena."""
        for register, offset in self.arena.registers.items():
            view = self.memory.view[offset : offset + len(register._memory)]
            if register._written:
                view[:] = register._memory
            register._memory = view
        for number, table in enumerate(self.program.tables):
            add = partial(self._add_staged, number)
            contents = ArenaContents(table, self.arena.tables[table], self.memory, add)
            for keys, value in table._contents:
                contents.add(keys, value)
            table._contents = contents

    def _add_staged(self, table: int) -> int:
        return self.library.function("add", 2)(self.memory.address, table)
