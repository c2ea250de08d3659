"""A deployment on the nfp target: its emulated card, and planning for the traffic that it meets."""

from collections.abc import Callable

from controlplane.api import control_pb2 as pb
from controlplane.planning.nic import NicChoice
from controlplane.residency.manager import Residency
from controlplane.runner import counts
from controlplane.runner.channel import Tally
from controlplane.runner.drift import DriftWatch
from controlplane.runner.nic import Nic
from dataplane.compiler.anatomy import Anatomy
from dataplane.planner.drift import FEWEST_PACKETS
from dataplane.planner.layout import Layout
from dataplane.ports.batch import Batch
from dataplane.ports.live.pump import Pump
from dataplane.targets.nfp.reading import Reading
from dataplane.targets.nfp.tier import NfpTier
from dataplane.targets.soft.durable.engine import DurableEngine
from dataplane.targets.soft.profiling.profiler import Profiler


class Emulation(Nic):
    """Without a plan, it makes one from its first packets, and another when traffic drifts."""

    tier: NfpTier

    def __init__(
        self,
        anatomy: Anatomy,
        choice: NicChoice,
        engine: DurableEngine,
        pump: Pump,
        tell: Callable[[str, str], None],
    ) -> None:
        self._anatomy, self._choice, self._pump, self._tell = anatomy, choice, pump, tell
        self._device, self._engine = choice.device, engine
        super().__init__(self._card_for(choice.layout(anatomy)), engine, is_live=bool(pump.sockets))
        self.drift = DriftWatch(choice.expected, tell)
        self._profiler: Profiler | None = None
        self._last: Reading | None = None
        self._completed_before = 0
        if choice.planned is None:
            self._start_profiling()

    def replay(self, batch: Batch) -> Tally:
        before = self.tier.completed
        self.tier.replay(batch, self.residency)
        return Tally({counts.ON_NIC: self.tier.completed - before})

    def live_counts(self) -> Tally:
        return Tally({counts.ON_NIC: (self._completed_before + self.tier.completed) * self.is_live})

    parting_counts = live_counts

    def follow_traffic(self, tally: Callable[[], Tally]) -> None:
        if self.tier.card.book.counts.packets >= FEWEST_PACKETS:
            with self._pump.held():
                self._last = self.tier.read(restart=True)
            assert self._last is not None
            self.drift.see(self._last.signs)
        if self._profiler and self._profiler.packets >= FEWEST_PACKETS:
            self._plan(self._profiler)
        elif self.drift.finding and not (self._profiler or self._choice.planned):
            self._start_profiling()

    def describe(self) -> pb.Residency:
        described = super().describe()
        with self._pump.held():
            reading = self._last or self.tier.read()
        if reading:
            latencies = reading.mean_latency_seconds, reading.p99_latency_seconds
            emulation = described.emulation
            emulation.packets, emulation.pps = reading.packets, reading.pps
            emulation.mean_latency_seconds, emulation.p99_latency_seconds = (
                t or 0 for t in latencies
            )
            emulation.utilisation.update(reading.utilisation)
        return described

    def _card_for(self, layout: Layout) -> NfpTier:
        return NfpTier(self._engine, self._anatomy, self._device, layout, self._pump.call)

    def _start_profiling(self) -> None:
        self._profiler = Profiler(self._engine, self._anatomy)
        with self._pump.held():
            self._profiler.begin()

    def _plan(self, profiler: Profiler) -> None:
        with self._pump.held():
            profiler.end()
        self._profiler = None
        layout, expected = self._choice.plan_for(self._anatomy, profiler.profile())
        self.drift.expect(expected)
        self._tell("planned", f"for the last {profiler.packets:,} packets")
        if layout == self.tier.card.layout:
            return
        resident, pinned = self.holdings()
        old, new = self.tier, self._card_for(layout)
        with self._pump.held():
            new.begin()
        self._completed_before += old.completed
        self.tier, self.residency = new, Residency(new.shelves, self.residency.policy)
        self.take_in(resident, pinned)
