"""One run of `lateen replay`: the NF, its watchers, and the files that they write."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from controlplane.planning.nic import NicChoice
from controlplane.recipes import nids_in
from controlplane.residency import POLICIES, policy_named
from controlplane.users_code import report_of
from dataplane import LateenError, NetworkFunction, Report, targets
from dataplane.ports.batch import Batch
from dataplane.ports.capture import kernels
from dataplane.ports.capture.output import whole_file
from dataplane.targets.offloading import OffloadingEngine
from testbed.replay import Process, Summary, replay
from testbed.two_way import MAX_FLOWS, TwoWay

if TYPE_CHECKING:
    from dataplane.targets.nfp.engine import NfpEngine
    from dataplane.targets.nfp.reading import Reading
    from dataplane.targets.tracing import Trace


@dataclass
class Outputs:
    forwarded: str | None = None
    dropped: str | None = None
    page: str | None = None
    traced: Sequence[int] = ()


@dataclass
class Outcome:
    summary: Summary
    report: Report
    traces: dict[int, "Trace"] = field(default_factory=dict)
    #: None without a NIC tier.
    shelves: list[dict[str, Any]] | None = None
    #: Of an emulated NIC.
    reading: "Reading | None" = None


class Session:
    def __init__(
        self,
        make_nf: Callable[[], NetworkFunction],
        nic: NicChoice,
        seed: int,
        workers: int,
        *,
        two_way: bool,
        policy: str | None = None,
    ) -> None:
        if nic.target in targets.HOST_ONLY and policy:
            raise LateenError("--policy is for a NIC tier. Add --target xdp, nfp or doca.")
        self._policy = policy_named(policy or POLICIES[0])
        self._make_nf, self._nic, self._seed, self._expected = make_nf, nic, seed, nic.expected
        if nic.planned and nic.target == "soft" and workers == 1:
            workers = nic.planned.plan.host_cores
        self._nf = nf = make_nf()
        self._wrapper = TwoWay(nf) if two_way else None
        self._defence = None
        if nids := nids_in(nf):
            from testbed.watching.defence import Defence

            self._defence = Defence(nids)
        with ThreadPoolExecutor(1) as background:
            # On a first run, the reader is compiled while the NF is.
            background.submit(kernels.library)
            self.engine = targets.start(
                self._wrapper or nf,
                nic.target,
                seed,
                1 if two_way else workers,
                nic_entries=nic.entries_of_each,
                hardware_meters=nic.hardware_meters,
            )
        self._card: NfpEngine | None = self.engine if nic.target == "nfp" else None  # type: ignore[assignment]
        if self._card:
            self._card.lay_out(nic.device, nic.layout(self._card.anatomy))
        self._start_residency()
        reason = (
            "--two-way pairs replies in one table" if two_way else self.engine.one_worker_because
        )
        self._warnings = [f"this ran on one worker: {reason}"] * (self.engine.workers < workers)
        prefix = "nf." if two_way else ""
        #: The NF's own state, without the wrapper's.
        self._states = {
            path.removeprefix(prefix): state
            for path, state in self.engine.program.states.items()
            if path.startswith(prefix)
        }

    def plan_for(self, sources: Sequence[str | Iterable[Batch]]) -> None:
        """If the target needs a plan and has none, another copy of the NF profiles the packets."""
        if self._card and not self._nic.planned:
            from testbed.profiling import workload_of

            nf = TwoWay(self._make_nf()) if self._wrapper else self._make_nf()
            if workload := workload_of(nf, sources, self._seed):
                layout, _ = self._nic.plan_for(workload.anatomy, workload.profile)
                self._card.lay_out(self._nic.device, layout)
                self._start_residency()

    def play(
        self,
        title: str,
        sources: Sequence[str | Iterable[Batch]],
        outputs: Outputs,
        size: int,
        progress: Callable[[int], None],
    ) -> Outcome:
        """The watchers need numpy, so each is imported only when it is asked for."""
        engine = self.engine
        process: Process = engine.process
        tracer = timeline = dropped = None
        with ExitStack() as files:
            if outputs.traced:
                from testbed.watching.traces import Tracer

                tracer = Tracer(process, engine, self._nf, outputs.traced, self._states)
                process = tracer.process
            if self._defence:
                self._defence.start(process)
                process = self._defence.process
            if outputs.page:
                from testbed.watching.timeline import Timeline

                page = files.enter_context(whole_file(outputs.page))
                timeline = Timeline(process, engine, self._states)
                process = timeline.process
            if outputs.dropped:
                from testbed.watching.dropped import DroppedWriter

                file = files.enter_context(whole_file(outputs.dropped))
                dropped = DroppedWriter(process, engine.reasons, file)
                process = dropped.process
            summary = replay(
                engine, sources, outputs.forwarded, process, expected_size=size, progress=progress
            )
            report = (self._defence.finish() if self._defence else {}) | report_of(self._nf)
            self._warn(summary, tracer.waiting if tracer else [])
            outcome = Outcome(summary, report, tracer.traces if tracer else {})
            outcome.shelves = self.shelves() if self.residency else None
            outcome.reading = self._card.tier.read() if self._card else None
            self._warn_of_drift(outcome)
            if dropped:
                dropped.finish()
            if timeline:
                from testbed.watching.page import render

                played = ", ".join(
                    s if isinstance(s, str) else "A generated sample" for s in sources
                )
                page.write(render(title, played, summary, timeline, outcome.report))
        return outcome

    def shelves(self) -> list[dict[str, Any]]:
        """What the NIC holds of the NF's own tables."""
        prefix = "nf." if self._wrapper else ""
        return [
            {"table": name.removeprefix(prefix), "capacity": keeper.shelf.capacity}
            | {"resident": len(keeper.shelf), **vars(keeper.counts)}
            for name, keeper in (self.residency.keepers.items() if self.residency else ())
            if name.startswith(prefix)
        ]

    def _start_residency(self) -> None:
        self.residency = None
        if isinstance(self.engine, OffloadingEngine):
            from controlplane.residency.manager import Residency

            self.residency = self.engine.manager = Residency(self.engine.shelves, self._policy)

    def _warn_of_drift(self, outcome: Outcome) -> None:
        summary = outcome.summary
        if self._expected and summary.packets:
            from dataplane.planner.drift import FEWEST_PACKETS, drift
            from dataplane.planner.plan import Signs

            share = summary.on_nic / summary.packets
            finding = drift(
                self._expected, outcome.reading.signs if outcome.reading else Signs(nic_share=share)
            )
            summary.warnings += [finding] if finding and summary.packets >= FEWEST_PACKETS else []

    def _warn(self, summary: Summary, untraced: list[int]) -> None:
        summary.warnings += [*self._warnings, *self.engine.warnings]
        summary.warnings += self._defence.warnings if self._defence else []
        if self._wrapper and self._wrapper.forgotten[0].packets:
            summary.warnings.append(
                f"--two-way follows {MAX_FLOWS:,} flows; other replies were left alone"
            )
        if untraced:
            summary.warnings.append(
                f"there is no packet {min(untraced):,} to trace: there were {summary.packets:,}"
            )
