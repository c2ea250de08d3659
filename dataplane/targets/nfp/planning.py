"""An emulated card that has no plan, and makes one for the traffic that it meets."""

from collections.abc import Callable

from dataplane.compiler.footprint import Footprint
from dataplane.planner import model, search
from dataplane.planner.device import Device
from dataplane.planner.drift import FEWEST_PACKETS
from dataplane.planner.greedy import Limits, greedy
from dataplane.planner.layout import Layout
from dataplane.planner.workload import Workload
from dataplane.ports.counts import Counts
from dataplane.targets.nfp.tier import NfpTier
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.soft.profiling.profiler import Profiler


class SelfPlanningTier(NfpTier):
    """A deployment plans from its first packets, and again when traffic drifts."""

    wants_plan = True

    def __init__(
        self,
        host: SoftEngine,
        site: Site,
        footprint: Footprint,
        device: Device,
        layout: Layout,
        limits: Limits,
    ) -> None:
        super().__init__(host, site, footprint, device, layout)
        self._limits = limits
        self._profiler = self._begin_profile() if site.home else None

    def review(self, counts: Callable[[], Counts]) -> None:
        super().review(counts)
        if (profiler := self._profiler) and profiler.packets >= FEWEST_PACKETS:
            with self.site.loop.held():
                profiler.end()
            self._profiler = None
            self.plan(Workload(self.card.footprint, profiler.profile()))
            self.site.loop.emit("planned", f"for the last {profiler.packets:,} packets")
        elif self.drift.finding and not profiler:
            self._profiler = self._begin_profile()

    def plan(self, workload: Workload) -> None:
        device = self.card.device
        tenant = model.Tenant(workload, greedy(workload.footprint, device, self._limits))
        (tenant,) = search.plan(device, [tenant], self._limits)
        self.drift.expect(model.signs_of(model.predict(device, [tenant]).splits[0]))
        if tenant.layout != self.card.layout:
            # Packets use the old card until the new one has begun.
            old = self.card
            self._build(old.footprint, device, tenant.layout)
            with self.site.loop.held():
                self.begin()
            self._completed_before += old.shared.completed

    def _begin_profile(self) -> Profiler:
        profiler = Profiler(self.host, self.card.footprint)
        with self.site.loop.held():
            profiler.begin()
        return profiler
