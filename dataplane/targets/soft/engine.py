"""The soft engine: compiled code, and the arena that holds its state."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from dataplane.compiler import ir
from dataplane.compiler.pipeline import compile_nf
from dataplane.language.function import NetworkFunction
from dataplane.language.layout import round_up
from dataplane.language.state.entries import Contents
from dataplane.language.state.hashing import scramble
from dataplane.language.state.register import Register
from dataplane.native.cached_code import is_cached
from dataplane.native.library import Library
from dataplane.native.memory import HUGE_PAGE, Memory
from dataplane.ports.batch import HAS_COPIES, Batch
from dataplane.ports.copies import copies_by_packet, spare_scale
from dataplane.state import arena
from dataplane.state.contents import ArenaContents
from dataplane.state.editor import Editor
from dataplane.state.fingerprint import fingerprint
from dataplane.state.trace import Trace
from dataplane.targets.engine import LATEST_TIME, Engine
from dataplane.targets.site import Site
from dataplane.targets.soft import toolchain

if TYPE_CHECKING:
    from dataplane.compiler.sharding.plan import Sharding
    from dataplane.state.durable import DurableState


class SoftEngine(Engine):
    def __init__(
        self,
        nf: NetworkFunction,
        program: ir.Program,
        seed: int,
        site: Site | None = None,
        *,
        sharding: "Sharding | None" = None,
    ) -> None:
        super().__init__(nf, program, seed)
        site, self.arena = site or Site(), arena.Arena(program)
        self.library = _library_for(program, self.arena, sharding, is_brief=site.is_brief)
        self._first_copy = ctypes.c_int64()
        self._process = self.library.function("process", 4)
        stride = round_up(self.arena.size, HUGE_PAGE if self.workers > 1 else 4096)
        if site.state_file is None:
            memory = Memory(stride * self.workers, is_sparse=site.is_brief)
        else:
            from dataplane.state import statefile

            memory = statefile.create_arenas(
                site.state_file, stride, self.arena.stored_size, self.workers
            )
        #: One for each worker.
        self.arenas = [memory.part(stride * worker, stride) for worker in range(self.workers)]
        self._words = [part.view.cast("Q") for part in self.arenas]
        for words in self._words:
            words[arena.SEED // 8] = scramble(seed + 1)
            words[arena.SECOND_SEED // 8] = scramble(seed + 2) | 1 << 63
            words[arena.FIRST_ARENA // 8] = memory.address
            words[arena.ARENA_STRIDE // 8] = stride
            words[arena.WORKERS // 8] = self.workers
        self.editors = [
            Editor(program, self.arena, part, self.library, site.loop.call) for part in self.arenas
        ]
        self._move_state_in()
        if site.state_file is not None:
            self.state = self._durable(site.state_file, seed)

    def process_on_host(self, batch: Batch) -> None:
        self.lend_spare(batch, 0)
        self._process(self.arenas[0].address, batch.table.address, batch.count, batch.time_shift)
        self.collect_copies(batch)

    def advance(self, time: int) -> None:
        for memory in self.arenas:
            self.library.function("advance", 2)(memory.address, min(time, LATEST_TIME))

    def host_code(self, worker: int = 0) -> tuple[int, int, int]:
        process, advance = map(self.library.address, ("process", "advance"))
        return process, advance, self.arenas[worker].address

    def stamping_journal(self) -> int:
        return 0 if self.tier or self.arena.trace else self.arena.journal

    def compile_beside(self, make_nf: Callable[[], NetworkFunction]) -> Library:
        def build() -> Any:
            program = compile_nf(make_nf())
            return _build(program, arena.Arena(program), None, optimised=True)

        source = f"{__name__} {make_nf.__module__}.{make_nf.__name__}"
        return Library(make_nf.__name__, source, build)

    def host_drops(self) -> dict[str, int]:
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

    def write_word(self, register: Register[int], worker: int, index: int, value: int) -> None:
        if self.editors[worker].is_sealed:
            self.editors[worker].overwrite(register, 8 * index, bytes(ctypes.c_uint64(value)))
        else:
            super().write_word(register, worker, index, value)

    def finish_burst(self) -> None:
        self.editors[0].finish_burst()

    @property
    def trace(self) -> Trace:
        """Of a program with probes."""
        return Trace.from_buffer(self.arenas[0].view, self.arena.trace)

    def lend_spare(self, batch: Batch, worker: int) -> None:
        if self.resizes:
            scale = spare_scale(self.program.most_copies)
            self._words[worker][arena.SPARE // 8] = batch.spare(worker, scale)
            self._first_copy.value = 0
            self._words[worker][arena.LAST_COPY // 8] = ctypes.addressof(self._first_copy)

    def collect_copies(self, batch: Batch) -> None:
        """Once it has been processed."""
        if self._first_copy.value:
            copied = (packet for packet in batch if packet.way & HAS_COPIES)
            for packet, copies in zip(
                copied, copies_by_packet(self._first_copy.value), strict=True
            ):
                batch.give_copies(packet, copies)

    def _move_state_in(self) -> None:
        """The NF's own registers and tables become views of the arena."""
        for register in self.arena.registers:
            for worker in range(self.workers * register._written):
                self.view_of(register, worker)[:] = register._memory
            register._memory = self.view_of(register, 0)
        for table in self.program.tables:
            contents = self._join(table, [ArenaContents(table, each) for each in self.editors])
            for keys, value in table._contents:
                contents.add(keys, value)
            table._contents = contents

    def _durable(self, file: int, seed: int) -> "DurableState":
        from dataplane.state.durable import DurableState

        return DurableState(self.editors[0], file, seed)

    def _join(self, table: ir.Table, parts: list[Contents]) -> Contents:
        return parts[0]


def _library_for(
    program: ir.Program, layout: arena.Arena, sharding: "Sharding | None", *, is_brief: bool
) -> Library:
    """A brief run would wait longer for the optimiser than the optimiser could save it."""
    source = f"{__name__} {fingerprint(program, layout, sharding)}"
    optimised = not is_brief or is_cached(source)
    build = partial(_build, program, layout, sharding, optimised=optimised)
    source += "" if optimised else " unoptimised"
    return Library(program.name, source, build, optimised=optimised)


def _build(
    program: ir.Program, layout: arena.Arena, sharding: "Sharding | None", *, optimised: bool
) -> Any:
    from dataplane.targets.soft.codegen.module import generate

    return toolchain.module_of(generate(program, layout, sharding, optimised=optimised))
