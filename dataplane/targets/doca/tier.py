"""The driver, as a NIC tier under a soft engine."""

import ctypes
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.compiler import ir
from dataplane.errors import UnsupportedError
from dataplane.language.state.hashing import scramble
from dataplane.native.library import Caller, Library, call_directly
from dataplane.ports.batch import Batch
from dataplane.ports.counts import Counts, of_nic
from dataplane.state import arena
from dataplane.targets.doca import structs, toolchain
from dataplane.targets.doca.lowering.pipeline import Pipeline
from dataplane.targets.doca.source import source_of
from dataplane.targets.flagged import FlaggedTable
from dataplane.targets.nic import play_between_reviews
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.tier import Tier

MODEL_INTERFACES = "p0", "p1"
_RULES_AT_ONCE = 512


@functools.cache
def _kernels() -> Library:
    source = f"from {__package__}.kernels import add, look_up\n__all__ = ['add', 'look_up']"
    return Library("the DOCA driver's host side", source)


class Driver:
    """An NF's library. Make it before the soft target's code is generated."""

    def __init__(self, pipeline: Pipeline, *, on_model: bool) -> None:
        self.pipeline = pipeline
        self.library = toolchain.load(source_of(self.pipeline), on_model=on_model)
        self.model = structs.Controls.in_dll(self.library, "doca_model") if on_model else None

    def address(self, name: str) -> int:
        return ctypes.cast(self.library[name], ctypes.c_void_p).value or 0

    def function(self, verb: str) -> int:
        return self.address(f"lateen_driver_{verb}")


class DocaTier(Tier):
    host: SoftEngine

    def __init__(
        self, driver: Driver, host: SoftEngine, site: Site, entries: int, interfaces: Sequence[str]
    ) -> None:
        """Without `interfaces`, it takes replayed packets into the model."""
        super().__init__(host, site)
        self.driver, self._call, pipeline = driver, site.loop.call, driver.pipeline
        self._interfaces, self._restarts, self._edits = interfaces, 0, 0
        self._arrays: dict[int, NDArray[Any]] = {}
        self._tables = (structs.Table * len(pipeline.tables))()
        self.shared = self._describe_host(entries)
        names = [
            ctypes.create_string_buffer(name.encode()) for name in interfaces or MODEL_INTERFACES
        ]
        for own, name in zip(driver.model.interfaces if driver.model else (), names, strict=False):
            own.value = name.value
        self.address = call_directly(
            driver.function("create"), *map(ctypes.addressof, (self.shared, *names))
        )
        if not self.address:
            raise UnsupportedError(self.shared.problem.decode())
        self.close = weakref.finalize(self, _destroy, driver, self.address, self.shared)
        self.close.atexit = False
        self.offload_tables: list[FlaggedTable] = []
        for table, shared in zip(pipeline.tables, self._tables, strict=True):
            self._describe_table(table, shared)
        self._replay = structs.Replay(self.address, host.arenas[0].address + arena.SPARE)
        self.host_code = driver.function("process"), driver.function("advance"), self.address

    def begin(self) -> None:
        words = self.host.arenas[0].view.cast("Q")
        for table, shared in zip(self.driver.pipeline.tables, self._tables, strict=True):
            header = self.host.arena.tables[table].header
            words[(header + arena.WATCHER_CONTEXT) // 8] = ctypes.addressof(shared)
            words[(header + arena.WATCHER) // 8] = self.driver.function("watch")
        self.resume()

    def resume(self) -> None:
        """Take the ports, while no packet is under way."""
        if not call_directly(self.driver.function("start"), self.address):
            raise UnsupportedError(f"DOCA Flow would not start: {self.shared.problem.decode()}")

    def run(self, verb: str) -> None:
        self._call(self.driver.function(verb), self.address)

    def mirror(self) -> None:
        """After any write, every rule is worked out again."""
        registers, edits = self.driver.pipeline.registers, self.host.editors[0].edits
        if edits != self._edits or any(register._written for register in registers):
            self._edits = edits
            for register in registers:
                register._written = False
            self._for_all_rules("recheck")

    def write_back(self) -> None:
        self._for_all_rules("collect")

    def pause(self) -> None:
        """Only one process can have the ports, so the next version learns its rules anew."""
        super().pause()
        self.run("stop")

    def review(self, counts: Callable[[], Counts]) -> None:
        self.run("tidy")
        if (restarts := self.shared.restarts) > self._restarts:
            self._restarts = restarts
            self.site.loop.emit("link", f"DOCA Flow started again: {self.shared.problem.decode()}")
        super().review(counts)

    def process(self, batch: Batch) -> None:
        """On the model."""
        self.mirror()
        function, shared = self.driver.address("doca_model_replay"), self._replay
        play = functools.partial(call_directly, function, ctypes.addressof(shared))
        play_between_reviews(play, shared, self.host, batch, self.manager)
        if self.driver.model and self.driver.model.complaint:
            raise RuntimeError(
                f"the driver misused DOCA Flow: {self.driver.model.complaint.decode()}"
            )

    def counts(self) -> Counts:
        if self.site.interfaces:
            traffic = zip(self._interfaces, map(list, self.shared.traffic), strict=True)
            return of_nic(traffic, self.drops())
        self.completed = int(self._arrays[self.shared.verdicts].sum())
        return super().counts()

    def drops(self) -> dict[str, int]:
        return dict(
            zip(self.host.reasons, self._arrays[self.shared.verdicts][1:].tolist(), strict=True)
        )

    def _for_all_rules(self, verb: str) -> None:
        for first in range(
            0, call_directly(self.driver.function("extent"), self.address), _RULES_AT_ONCE
        ):
            self._call(self.driver.function(verb), self.address, first, _RULES_AT_ONCE)

    def _keep(self, array: NDArray[Any]) -> int:
        self._arrays[array.ctypes.data] = array
        return array.ctypes.data

    def _describe_host(self, flows: int) -> structs.Host:
        host, start = self.host, self.host.arenas[0].address
        registers = [start + host.arena.registers[each] for each in self.driver.pipeline.registers]
        return structs.Host(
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

    def _describe_table(self, table: ir.Table, shared: structs.Table) -> None:
        geometry, start = self.host.arena.tables[table], self.host.arenas[0].address
        pipeline = self.driver.pipeline
        shared.driver, shared.geometry = self.address, self._keep(np.array(geometry, np.int64))
        shared.count, shared.entries = (
            start + geometry.header + arena.COUNT,
            start + geometry.entries,
        )
        for name in ("stride", "sides", "key_words", "value", "idle"):
            setattr(shared, name, getattr(geometry, name))
        shared.seen = geometry.seen if geometry.tree else 0
        shared.is_filled, shared.is_written = table in pipeline.filled, pipeline.is_written(table)
        if shared.is_filled:
            shared.capacity = min(self.shared.flows, table.size)
            shared.holds, shared.uses = (
                self._keep(np.zeros(table.size + 1, k)) for k in (np.bool_, np.uint32)
            )
            shared.log, shared.other_log = (
                self._keep(np.zeros(structs.LOG_SIZE, np.uint32)) for _ in "ab"
            )
            run = functools.partial(
                _run_on_table, self._call, self.driver, ctypes.addressof(shared)
            )
            self.offload_tables.append(
                FlaggedTable(pipeline.paths_of_state[table], shared, self._arrays, run)
            )


def _run_on_table(call: Caller, driver: Driver, table: int, verb: str, *arguments: int) -> None:
    call(driver.function(verb), table, *arguments)


def _destroy(driver: Driver, address: int, shared: structs.Host) -> None:
    """The driver writes to `shared` to the last."""
    call_directly(driver.function("destroy"), address)
