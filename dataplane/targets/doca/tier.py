"""The driver, as a NIC tier under a soft engine."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.compiler import ir
from dataplane.errors import UnsupportedError
from dataplane.language.state.hashing import scramble
from dataplane.native.library import Caller, Library, call_directly
from dataplane.native.structures import WORD
from dataplane.ports.counts import Counts
from dataplane.state import arena
from dataplane.targets.doca import structs
from dataplane.targets.doca.lowering.frames import KINDS
from dataplane.targets.doca.lowering.pipeline import Pipeline
from dataplane.targets.doca.switch import Switch
from dataplane.targets.flagged import FlaggedTable
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.tier import Tier

_ON_THE_MODEL = (
    "the daemon has LATEEN_DOCA=model, so this runs on the model of DOCA Flow, and on no card"
)
#: In an event, after their number. There is one each time that it doubles.
FAILED_RULES = " of the switch's rules have failed"
_RULES_AT_ONCE = 512


@functools.cache
def host_side() -> Library:
    source = f"from {__package__}.kernels import add, look_up\n__all__ = ['add', 'look_up']"
    return Library("the DOCA driver's host side", source)


class DocaTier(Tier):
    """The switch may outlast it. It has the switch from `begin` or `resume` until `pause`."""

    host: SoftEngine

    def __init__(
        self,
        pipeline: Pipeline,
        resolvers: ctypes.CDLL,
        host: SoftEngine,
        site: Site,
        entries: int,
        switch: Switch,
    ) -> None:
        super().__init__(host, site)
        self.pipeline, self.switch, self._call = pipeline, switch, site.loop.call
        self.warnings = [_ON_THE_MODEL] * bool(switch.model and site.home)
        self._has_switch, self._restarts, self._edits = False, switch.shared.restarts, 0
        self._failures = switch.shared.failures
        self._arrays: dict[int, NDArray[Any]] = {}
        self._tables = (structs.Table * len(pipeline.tables))()
        self.shared = self._describe_host(entries)
        self.shared.nf = ctypes.addressof(ctypes.c_char.in_dll(resolvers, "lateen_nf"))
        self.offload_tables: list[FlaggedTable] = []
        for table, shared in zip(pipeline.tables, self._tables, strict=True):
            self._describe_table(table, shared)
        self.host_code = switch.function("process"), switch.function("advance"), switch.address

    def begin(self) -> None:
        self.resume()
        words = self.host.arenas[0].view.cast("Q")
        for table, shared in zip(self.pipeline.tables, self._tables, strict=True):
            header = self.host.arena.tables[table].header
            words[(header + arena.WATCHER_CONTEXT) // 8] = ctypes.addressof(shared)
            words[(header + arena.WATCHER) // 8] = self.switch.function("watch")

    def resume(self) -> None:
        self._has_switch, switch = True, self.switch
        self.run("adopt", ctypes.addressof(self.shared))
        if not switch.shared.is_up:
            raise UnsupportedError(f"DOCA Flow would not start: {switch.problem}")
        if kinds := [kind.name for n, kind in enumerate(KINDS) if switch.shared.refused >> n & 1]:
            problem = f"{', '.join(kinds)} stay on the Arm cores, for lack of a pipe"
            self.site.loop.emit("link", f"{problem}: {switch.problem}")

    def run(self, verb: str, *arguments: int) -> None:
        if self._has_switch:
            self._call(self.switch.function(verb), self.switch.address, *arguments)

    def mirror(self) -> None:
        """After any write, every rule is worked out again."""
        registers, edits = self.pipeline.registers, self.host.editors[0].edits
        if edits != self._edits or any(register._written for register in registers):
            self._edits = edits
            for register in registers:
                register._written = False
            self._for_all_rules("recheck")

    def write_back(self) -> None:
        self._for_all_rules("collect")

    def pause(self) -> None:
        self.run("pause")
        self._has_switch = False

    def review(self, counts: Callable[[], Counts]) -> None:
        self.run("tidy")
        if (restarts := self.switch.shared.restarts) > self._restarts:
            self._restarts = restarts
            self.site.loop.emit("link", f"DOCA Flow started again: {self.switch.problem}")
        if (failures := self.switch.shared.failures) > 2 * self._failures:
            self._failures = failures
            self.site.loop.emit("link", f"{failures}{FAILED_RULES}: {self.switch.problem}")
        super().review(counts)

    def drops(self) -> dict[str, int]:
        return dict(
            zip(self.host.reasons, self._arrays[self.shared.verdicts][1:].tolist(), strict=True)
        )

    def _for_all_rules(self, verb: str) -> None:
        extent = call_directly(self.switch.function("extent"), self.switch.address)
        for first in range(0, extent, _RULES_AT_ONCE):
            self.run(verb, first, _RULES_AT_ONCE)

    def _keep(self, array: NDArray[Any]) -> int:
        self._arrays[array.ctypes.data] = array
        return array.ctypes.data

    def _describe_host(self, flows: int) -> structs.Host:
        host, start = self.host, self.host.arenas[0].address
        registers = [start + host.arena.registers[each] for each in self.pipeline.registers]
        return structs.Host(
            0,
            start,
            host.arena.journal,
            scramble(host.context.seed + 4),
            start + arena.NOW,
            ctypes.addressof(self._tables),
            self._keep(np.array([*registers, 0], np.int64)),
            *map(host.library.address, ("process", "advance")),
            *map(host_side().address, ("look_up", "add")),
            flows,
            (WORD * structs.PORTS)(*[*host.ports.roles, 0][: structs.PORTS]),
            self.pipeline.reads_port,
            verdicts=self._keep(np.zeros(len(host.reasons) + 1, np.int64)),
        )

    def _describe_table(self, table: ir.Table, shared: structs.Table) -> None:
        geometry, start = self.host.arena.tables[table], self.host.arenas[0].address
        pipeline = self.pipeline
        shared.driver, shared.geometry = (
            self.switch.address,
            self._keep(np.array(geometry, np.int64)),
        )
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
                _run_on_table, self._call, self.switch, ctypes.addressof(shared)
            )
            self.offload_tables.append(
                FlaggedTable(pipeline.paths_of_state[table], shared, self._arrays, run)
            )


def _run_on_table(call: Caller, switch: Switch, table: int, verb: str, *arguments: int) -> None:
    call(switch.function(verb), table, *arguments)
