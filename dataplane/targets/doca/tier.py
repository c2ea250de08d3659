"""The driver, as a NIC tier under a soft engine."""

import ctypes
import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.compiler import ir
from dataplane.errors import UnsupportedError
from dataplane.language.state.hashing import scramble
from dataplane.native.library import Library, call_directly
from dataplane.ports.batch import Batch
from dataplane.targets.doca import books, toolchain
from dataplane.targets.doca.lowering.pipeline import Pipeline
from dataplane.targets.doca.source import source_of
from dataplane.targets.flagged import FlaggedShelf
from dataplane.targets.offloading import play_between_reviews
from dataplane.targets.soft import arena
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.tier import DEFAULT_NIC_ENTRIES, Caller, Manager

MODEL_INTERFACES = "p0", "p1"
_RULES_AT_ONCE = 512


@functools.cache
def _kernels() -> Library:
    source = f"from {__package__}.kernels import add, look_up\n__all__ = ['add', 'look_up']"
    return Library("the DOCA driver's host side", source)


class Driver:
    """An NF's library. Make it before the soft target's code is generated."""

    def __init__(self, program: ir.Program, *, on_model: bool, has_meters: bool = False) -> None:
        self.pipeline = Pipeline(program, has_meters=has_meters)
        self.library = toolchain.load(source_of(self.pipeline), on_model=on_model)
        self.model = books.Controls.in_dll(self.library, "doca_model") if on_model else None

    def address(self, name: str) -> int:
        return ctypes.cast(self.library[name], ctypes.c_void_p).value or 0

    def function(self, verb: str) -> int:
        return self.address(f"lateen_driver_{verb}")


class DocaTier:
    settling = 0, 0

    def __init__(
        self,
        driver: Driver,
        host: SoftEngine,
        entries: int | None,
        call: Caller,
        interfaces: Sequence[str] = MODEL_INTERFACES,
    ) -> None:
        self.driver, self._host, self._call, pipeline = driver, host, call, driver.pipeline
        self._arrays: dict[int, NDArray[Any]] = {}
        self._tables = (books.Table * len(pipeline.tables))()
        self.book = self._describe_host(DEFAULT_NIC_ENTRIES if entries is None else entries)
        names = [ctypes.create_string_buffer(name.encode()) for name in interfaces]
        for own, name in zip(driver.model.interfaces if driver.model else (), names, strict=False):
            own.value = name.value
        self.address = call_directly(
            driver.function("create"), *map(ctypes.addressof, (self.book, *names))
        )
        if not self.address:
            raise UnsupportedError(self.book.problem.decode())
        self.close = weakref.finalize(self, _destroy, driver, self.address, self.book)
        self.close.atexit = False
        self.shelves: list[FlaggedShelf] = []
        for table, book in zip(pipeline.tables, self._tables, strict=True):
            self._describe_table(table, book)
        self._replay = books.Replay(self.address, host.arenas[0].address + arena.SPARE)

    def begin(self) -> None:
        words = self._host.arenas[0].view.cast("Q")
        for table, book in zip(self.driver.pipeline.tables, self._tables, strict=True):
            header = self._host.arena.tables[table].header
            words[(header + arena.WATCHER_CONTEXT) // 8] = ctypes.addressof(book)
            words[(header + arena.WATCHER) // 8] = self.driver.function("watch")
        self.start()

    def start(self) -> None:
        """Take the ports, while no packet is under way."""
        if not call_directly(self.driver.function("start"), self.address):
            raise UnsupportedError(f"DOCA Flow would not start: {self.book.problem.decode()}")

    def run(self, verb: str) -> None:
        self._call(self.driver.function(verb), self.address)

    def mirror(self) -> None:
        """Anything may have been written, so every rule is worked out again."""
        for register in self.driver.pipeline.registers:
            register._written = False
        self._for_all_rules("recheck")

    def write_back(self) -> None:
        self._for_all_rules("collect")

    def replay(self, batch: Batch, manager: Manager) -> None:
        """On the model."""
        if any(register._written for register in self.driver.pipeline.registers):
            self.mirror()
        function, book = self.driver.address("doca_model_replay"), self._replay
        play = functools.partial(call_directly, function, ctypes.addressof(book))
        play_between_reviews(play, book, self._host, batch, manager)
        if self.driver.model and self.driver.model.complaint:
            raise RuntimeError(
                f"the driver misused DOCA Flow: {self.driver.model.complaint.decode()}"
            )

    @property
    def completed(self) -> int:
        return int(self._arrays[self.book.verdicts].sum())

    def drops(self) -> dict[str, int]:
        return dict(
            zip(self._host.reasons, self._arrays[self.book.verdicts][1:].tolist(), strict=True)
        )

    def _for_all_rules(self, verb: str) -> None:
        for first in range(
            0, call_directly(self.driver.function("extent"), self.address), _RULES_AT_ONCE
        ):
            self._call(self.driver.function(verb), self.address, first, _RULES_AT_ONCE)

    def _keep(self, array: NDArray[Any]) -> int:
        self._arrays[array.ctypes.data] = array
        return array.ctypes.data

    def _describe_host(self, flows: int) -> books.Host:
        host, start = self._host, self._host.arenas[0].address
        registers = [start + host.arena.registers[each] for each in self.driver.pipeline.registers]
        return books.Host(
            start,
            host.arena.journal,
            scramble(host.context.seed + 4),
            start + arena.NOW,
            ctypes.addressof(self._tables),
            self._keep(np.array([*registers, 0], np.int64)),
            *map(host.library.address, ("process", "advance")),
            *map(_kernels().address, ("look_up", "add")),
            flows,
            self._keep(np.zeros(len(host.reasons) + 1, np.int64)),
        )

    def _describe_table(self, table: ir.Table, book: books.Table) -> None:
        geometry, start = self._host.arena.tables[table], self._host.arenas[0].address
        pipeline = self.driver.pipeline
        book.driver, book.geometry = self.address, self._keep(np.array(geometry, np.int64))
        book.count, book.entries = start + geometry.header + arena.COUNT, start + geometry.entries
        for name in ("stride", "sides", "key_words", "value", "idle"):
            setattr(book, name, getattr(geometry, name))
        book.seen = geometry.seen if geometry.tree else 0
        book.is_filled, book.is_written = table in pipeline.filled, pipeline.is_written(table)
        if book.is_filled:
            book.capacity = min(self.book.flows, table.size)
            book.holds, book.uses = (
                self._keep(np.zeros(table.size + 1, k)) for k in (np.bool_, np.uint32)
            )
            book.log, book.other_log = (
                self._keep(np.zeros(books.LOG_SIZE, np.uint32)) for _ in "ab"
            )
            run = functools.partial(_run_on_table, self._call, self.driver, ctypes.addressof(book))
            self.shelves.append(
                FlaggedShelf(pipeline.paths_of_state[table], book, self._arrays, run)
            )


def _run_on_table(call: Caller, driver: Driver, table: int, verb: str, *arguments: int) -> None:
    call(driver.function(verb), table, *arguments)


def _destroy(driver: Driver, address: int, book: books.Host) -> None:
    """The driver writes to `book` to the last."""
    call_directly(driver.function("destroy"), address)
