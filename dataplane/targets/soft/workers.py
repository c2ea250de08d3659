"""The soft target on several cores: a thread and an arena for each worker."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dataplane.compiler import ir
from dataplane.compiler.sharding.ownership import changing_state
from dataplane.compiler.sharding.plan import Sharding
from dataplane.language.function import NetworkFunction
from dataplane.language.state.counters import Counter
from dataplane.language.state.entries import Contents
from dataplane.language.state.port_pool import PortPool
from dataplane.ports.batch import DESCRIPTOR_SIZE, Batch
from dataplane.ports.forwarding.layout import IN_TURN
from dataplane.targets.site import Site
from dataplane.targets.soft import shards
from dataplane.targets.soft.engine import SoftEngine

if TYPE_CHECKING:
    from dataplane.state.durable import DurableState

#: Fewer packets than this are not worth waking the other threads for.
LEAST_SHARED = 1024


class WorkersEngine(SoftEngine):
    def __init__(
        self,
        nf: NetworkFunction,
        program: ir.Program,
        seed: int,
        sharding: Sharding,
        workers: int,
        site: Site | None = None,
    ) -> None:
        self.sharding, self.workers = sharding, workers
        program.states["(owners)"] = sharding.owners
        shards.assign_buckets(sharding, program, workers)
        super().__init__(nf, program, seed, site, sharding=sharding)
        self._threads = ThreadPoolExecutor(workers - 1)
        self._steer = self.library.function("steer", 5)
        self._share = self.library.function("share", 6)
        self._in_turn = self.library.function("in_turn", 5)
        changing, states = changing_state(program), program.states.values()
        for register in set(self.arena.registers) - changing:
            register._copies = [self.view_of(register, w) for w in range(1, workers)]
        self.tallies = [
            s._counts for s in states if isinstance(s, Counter) and s._counts in changing
        ]
        self._counts = [
            [np.frombuffer(self.view_of(register, w), np.uint64) for w in range(workers)]
            for register in self.tallies
        ]
        for _, *others in self._counts:
            for counts in others:
                counts[:] = 0
        self.pools = [state for state in states if isinstance(state, PortPool)]
        self.split_ports()

    def steering(self) -> int:
        return self.library.address("steer")

    def add_up_counters(self) -> None:
        if self.state is not None:
            for register in self.tallies:
                self.editors[0].add_up(register, self.editors[1:])
            return
        for total, *others in self._counts:
            for counts in others:
                total += counts
                counts[:] = 0

    def split_ports(self) -> None:
        for pool in self.pools:
            registers = (pool._offered, pool._totals, pool._taken, pool._taken_counts)
            kept = [(each._store, each._copies) for each in registers]
            for worker in reversed(range(self.workers)):
                for register in registers:
                    register._memory = self.view_of(register, worker)
                    register._store, register._copies = None, []
                pool._offer(shards.ports_of(self.sharding, worker))
            for register, (store, copies) in zip(registers, kept, strict=True):
                register._store, register._copies = store, copies

    def process_on_host(self, batch: Batch) -> None:
        self._prepare(batch)
        choices = self.steer(batch)
        turns = np.concatenate(([-1], np.flatnonzero(choices & IN_TURN), [batch.count]))
        done = 0
        for gap in np.flatnonzero(np.diff(turns) > LEAST_SHARED).tolist():
            start, stop = int(turns[gap]) + 1, int(turns[gap + 1])
            self._in_turn(self.arenas[0].address, *_span(batch, choices, done, start))
            span = _span(batch, choices, start, stop)
            self._together(self._share, ((a.address, *span, w) for w, a in enumerate(self.arenas)))
            done = stop
        self._in_turn(self.arenas[0].address, *_span(batch, choices, done, batch.count))
        if self.state is None:
            self.add_up_counters()

    def steer(self, batch: Batch) -> NDArray[np.uint8]:
        """Each packet's worker, with `IN_TURN` added if it needs another's state as well."""
        choices = np.empty(batch.count, np.uint8)
        threads = min(self.workers, batch.count // (8 * LEAST_SHARED) + 1)
        edges = pairwise(batch.count * thread // threads for thread in range(threads + 1))
        first = self.arenas[0].address
        self._together(self._steer, ((first, *_span(batch, choices, *e)[:3], -1) for e in edges))
        return choices

    def worker_for(self, batch: Batch) -> int:
        return int(self.steer(batch.part(0, 1))[0]) & ~IN_TURN

    def process_queues(self, queues: list[Batch]) -> None:
        """Run a batch on each worker at once, as a NIC that steers packets would supply them."""
        calls = []
        for worker, (memory, batch) in enumerate(zip(self.arenas, queues, strict=True)):
            self.lend_spare(batch, worker)
            calls.append((memory.address, batch.table.address, batch.count, batch.time_shift))
        self._together(self._process, calls)
        self.add_up_counters()

    def _together(self, function: Callable[..., int], calls: Iterable[tuple[int, ...]]) -> None:
        own, *others = calls
        running = [self._threads.submit(function, *arguments) for arguments in others]
        try:
            function(*own)
        finally:
            for call in running:
                call.result()

    def _prepare(self, batch: Batch) -> None:
        for worker in range(self.workers):
            self.lend_spare(batch, worker)

    def _durable(self, file: int, seed: int) -> "DurableState":
        from dataplane.targets.soft.sharded_state import ShardedState

        return ShardedState(self, file, seed)

    def _join(self, table: ir.Table, parts: list[Contents]) -> Contents:
        if self.sharding.is_held(table):
            return shards.SplitContents(table, parts, self.sharding)
        return shards.CopiedContents(parts)


def _span(batch: Batch, choices: NDArray[np.uint8], start: int, stop: int) -> tuple[int, ...]:
    descriptors = batch.table.address + DESCRIPTOR_SIZE * start
    return descriptors, stop - start, choices.ctypes.data + start, batch.time_shift
