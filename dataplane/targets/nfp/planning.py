"""An emulated card that learns from the traffic that it meets: its whole plan, or its paths."""

from collections.abc import Callable

from dataplane.compiler.footprint import Footprint
from dataplane.planner import model, paths, search
from dataplane.planner.device import Device
from dataplane.planner.drift import FEWEST_PACKETS
from dataplane.planner.greedy import Limits, greedy
from dataplane.planner.layout import Layout
from dataplane.planner.plan import Plan
from dataplane.planner.workload import Workload
from dataplane.ports.counts import Counts
from dataplane.targets.nfp.tier import NfpTier
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.soft.profiling.profiler import Profiler


class SelfPlanningTier(NfpTier):
    """A deployment plans from its first packets, and again when traffic drifts.

    Of a plan that it was given, it chooses only which paths have code.
    """

    wants_plan = True

    def __init__(
        self,
        host: SoftEngine,
        site: Site,
        footprint: Footprint,
        device: Device,
        layout: Layout,
        given: Limits | Plan,
    ) -> None:
        super().__init__(host, site, footprint, device, layout)
        self._footprint, self._first_layout, self._given = footprint, layout, given
        self._profiler = self._begin_profile() if site.home else None
        #: Whether traffic has drifted in a way that other paths would not mend.
        self._has_its_paths = False

    def review(self, counts: Callable[[], Counts]) -> None:
        super().review(counts)
        if (profiler := self._profiler) and profiler.packets >= FEWEST_PACKETS:
            with self.site.loop.held():
                profiler.end()
            self._profiler = None
            self.plan(Workload(self._footprint, profiler.profile()))
            self.site.loop.emit("planned", f"for the last {profiler.packets:,} packets")
        elif not self.drift.finding:
            self._has_its_paths = False
        elif not (profiler or self._has_its_paths):
            self._profiler = self._begin_profile()

    def plan(self, workload: Workload) -> None:
        device, given = self.card.device, self._given
        if isinstance(given, Plan):
            layout = paths.with_paths(self._first_layout, given.paths or 0, workload, device)
            self._has_its_paths = _paths_of(layout) == _paths_of(self.card.layout)
            if self._has_its_paths:
                return
            self.drift.expect(given.expected)
        else:
            tenant = model.Tenant(workload, greedy(workload.footprint, device, given))
            (tenant,) = search.plan(device, [tenant], given)
            self.drift.expect(model.signs_of(model.predict(device, [tenant]).splits[0]))
            layout = tenant.layout
        if layout != self.card.layout:
            # Packets use the old card until the new one has begun.
            old = self.card
            self._build(self._footprint, device, layout)
            with self.site.loop.held():
                self.begin()
            self._completed_before += old.shared.completed

    def _begin_profile(self) -> Profiler:
        profiler = Profiler(self.host, self._footprint)
        with self.site.loop.held():
            profiler.begin()
        return profiler


def _paths_of(layout: Layout) -> set[tuple[int, ...]]:
    return {*layout.code.paths} if layout.code else set()
