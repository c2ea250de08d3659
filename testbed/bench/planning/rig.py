"""One NF and one load, on which any number of layouts are emulated from the same state."""

from collections.abc import Iterable, Iterator

import numpy as np

from controlplane.residency import POLICIES
from controlplane.residency.manager import Residency
from dataplane import NetworkFunction
from dataplane.compiler.pipeline import compile_nf
from dataplane.planner import search
from dataplane.planner.device import DEFAULT_DEVICE, built_in
from dataplane.planner.greedy import Limits, greedy
from dataplane.planner.layout import Layout
from dataplane.planner.model import Prediction, Tenant, predict
from dataplane.planner.workload import Workload
from dataplane.ports.batch import Batch
from dataplane.targets.nfp import structs
from dataplane.targets.nfp.tier import NfpTier
from dataplane.targets.site import Site
from dataplane.targets.soft.profiling.engine import ProbedEngine
from dataplane.targets.soft.profiling.profiler import Profiler
from dataplane.targets.tier import Reading
from testbed.bench.planning.loads import Load

DEVICE = built_in(DEFAULT_DEVICE)


class Rig:
    def __init__(self, nf: NetworkFunction) -> None:
        self._engine = engine = ProbedEngine(nf, compile_nf(nf), 0)
        self.footprint = engine.footprint
        self._state = np.frombuffer(engine.arenas[0].view, np.uint8)
        self._empty = self._state.copy()

    def offer(self, load: Load, packets: int) -> None:
        """So many packets warm a card up. As many more are timed, and those are profiled."""
        self._state[:] = self._empty
        for batch in load.opening():
            self._engine.process(batch)
        self._opened = self._state.copy()
        self._warm_up, self._timed = (_Tape(load.packets(packets, seed)) for seed in (0, 1))
        for batch in self._warm_up:
            self._engine.process(batch)
        self.footprint = self._engine.footprint
        self.workload = Workload(self.footprint, self._profiled(self._timed).profile())

    def sample(self, load: Load, packets: int) -> None:
        """For the model alone. Of more flows than a table has room for, only those met are open."""
        self._state[:], drawn = self._empty, load.drawn(packets, 0)
        for batch in load.opening(np.unique(drawn[drawn < load.flows])):
            self._engine.process(batch)
        profile = self._profiled(load.packets(packets, 0)).profile(least_entries=load.flows)
        size, footprint = load.flows + load.flows // 8, self._engine.footprint
        items = [
            item._replace(size=max(item.size, size)) if item.is_filled and usage.touches else item
            for item, usage in zip(footprint.items, profile.usage, strict=True)
        ]
        self.footprint = footprint._replace(items=items)
        self.workload = Workload(self.footprint, profile)

    def _profiled(self, batches: Iterable[Batch]) -> Profiler:
        profiler = Profiler(self._engine, self._engine.footprint)
        profiler.begin()
        for batch in batches:
            self._engine.process(batch)
        profiler.end()
        return profiler

    def predict(self, layout: Layout) -> Prediction:
        return predict(DEVICE, [Tenant(self.workload, layout)])

    def plan(
        self, limits: Limits, rate: float | None = None, *, may_specialise: bool = True
    ) -> Layout:
        tenant = Tenant(self.workload, greedy(self.footprint, DEVICE, limits))
        return search.plan(DEVICE, [tenant], limits, rate, may_specialise=may_specialise)[0].layout

    def emulate(
        self, layout: Layout, policy: str = POLICIES[0], when_full: int = structs.WAIT
    ) -> Reading:
        self._state[:] = self._opened
        tier = NfpTier(self._engine, Site(), self.footprint, DEVICE, layout)
        tier.card.shared.when_full = when_full
        tier.begin()
        tier.manager = Residency(tier.offload_tables, policy)
        for tape in (self._warm_up, self._timed):
            for batch in tape:
                tier.process(batch)
            reading = tier.read(restart=True)
        assert reading is not None
        return reading


class _Tape:
    """Batches that can be played again, though an NF rewrites them."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = [(batch, bytes(batch.data.view)) for batch in batches]

    def __iter__(self) -> Iterator[Batch]:
        for batch, frames in self._batches:
            batch.data.view[:] = frames
            yield batch
