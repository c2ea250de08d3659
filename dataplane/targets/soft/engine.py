"""The soft engine: compiled code, and the arena that holds its state."""

from functools import partial
from typing import TYPE_CHECKING, Any

from dataplane.compiler import ir
from dataplane.language.function import NetworkFunction
from dataplane.language.layout import round_up
from dataplane.language.state.entries import Contents
from dataplane.language.state.hashing import scramble
from dataplane.language.state.register import Register
from dataplane.native.library import Library
from dataplane.native.memory import Memory
from dataplane.ports.batch import Batch
from dataplane.targets.engine import LATEST_TIME, Engine
from dataplane.targets.soft import arena
from dataplane.targets.soft.codegen.module import generate
from dataplane.targets.soft.contents import ArenaContents
from dataplane.targets.soft.fingerprint import fingerprint
from dataplane.targets.soft.trace import Trace

if TYPE_CHECKING:
    from dataplane.compiler.sharding.plan import Sharding


class SoftEngine(Engine):
    def __init__(
        self,
        nf: NetworkFunction,
        program: ir.Program,
        seed: int,
        sharding: "Sharding | None" = None,
    ) -> None:
        super().__init__(nf, program, seed)
        self.arena = arena.Arena(program)
        plan = program, self.arena, sharding
        self.library = Library(program.name, fingerprint(*plan), partial(generate, *plan))
        self._process = self.library.function("process", 4)
        stride = round_up(self.arena.size, 4096)
        memory = self._allocate(stride * self.workers)
        #: One for each worker.
        self.arenas = [memory.part(stride * worker, stride) for worker in range(self.workers)]
        self._words = [part.view.cast("Q") for part in self.arenas]
        for words in self._words:
            words[arena.SEED // 8] = scramble(seed + 1)
            words[arena.SECOND_SEED // 8] = scramble(seed + 2) | 1 << 63
            words[arena.FIRST_ARENA // 8] = memory.address
            words[arena.ARENA_STRIDE // 8] = stride
            words[arena.WORKERS // 8] = self.workers
        self._move_state_in()

    def process(self, batch: Batch) -> None:
        self.lend_spare(batch, 0)
        self._process(self.arenas[0].address, batch.table.address, batch.count, batch.time_shift)

    def advance(self, time: int) -> None:
        for memory in self.arenas:
            self.library.function("advance", 2)(memory.address, min(time, LATEST_TIME))

    def drops(self) -> dict[str, int]:
        counts = {
            reason: sum(words[arena.VERDICT_COUNTS // 8 + code] for words in self._words)
            for code, reason in enumerate(self.reasons, 1)
        }
        return {reason: count for reason, count in counts.items() if count}

    @property
    def now(self) -> int:
        return self._words[0][arena.NOW // 8]

    def claim_memory(self) -> None:
        for memory in self.arenas:
            memory.claim()

    def view_of(self, register: Register[Any], worker: int) -> memoryview:
        offset = self.arena.registers[register]
        return self.arenas[worker].view[offset : offset + len(register._memory)]

    @property
    def trace(self) -> Trace:
        """Of a program with probes."""
        return Trace.from_buffer(self.arenas[0].view, self.arena.trace)

    def _allocate(self, size: int) -> Memory:
        return Memory(size)

    def lend_spare(self, batch: Batch, worker: int) -> None:
        if self.resizes:
            self._words[worker][arena.SPARE // 8] = batch.spare(worker)

    def _move_state_in(self) -> None:
        """The NF's own registers and tables become views of the arena."""
        for register in self.arena.registers:
            for worker in range(self.workers * register._written):
                self.view_of(register, worker)[:] = register._memory
            register._memory = self.view_of(register, 0)
        for number, table in enumerate(self.program.tables):
            geometry = self.arena.tables[table]
            parts: list[Contents] = [
                ArenaContents(table, geometry, memory, partial(self._add_staged, memory, number))
                for memory in self.arenas
            ]
            contents = self._join(table, parts)
            for keys, value in table._contents:
                contents.add(keys, value)
            table._contents = contents

    def _add_staged(self, memory: Memory, table: int) -> int:
        return self.library.function("add", 2)(memory.address, table)

    def _join(self, table: ir.Table, parts: list[Contents]) -> Contents:
        return parts[0]
