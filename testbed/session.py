"""One run of `lateen replay`: the NF, its watchers, and the files that they write."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from controlplane.residency import POLICIES, policy_named
from controlplane.users_code import report_of
from dataplane import LateenError, NetworkFunction, Report, targets
from dataplane.ports.batch import Batch
from dataplane.ports.capture import kernels
from dataplane.ports.capture.output import whole_file
from dataplane.targets.tier import DEFAULT_NIC_ENTRIES, Offloading
from testbed.replay import Process, Summary, replay
from testbed.two_way import MAX_FLOWS, TwoWay

if TYPE_CHECKING:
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


class Session:
    def __init__(
        self,
        nf: NetworkFunction,
        target: str,
        seed: int,
        workers: int,
        *,
        two_way: bool,
        nic_entries: int | None = None,
        policy: str | None = None,
    ) -> None:
        if targets.target_named(target) in targets.HOST_ONLY and (
            nic_entries is not None or policy
        ):
            raise LateenError("--nic-entries and --policy are for a NIC tier. Add --target xdp.")
        policy = policy_named(policy or POLICIES[0])
        entries = DEFAULT_NIC_ENTRIES if nic_entries is None else nic_entries
        self._nf = nf
        self._wrapper = TwoWay(nf) if two_way else None
        with ThreadPoolExecutor(1) as background:
            # On a first run, the reader is compiled while the NF is.
            background.submit(kernels.library)
            self.engine = targets.start(
                self._wrapper or nf, target, seed, 1 if two_way else workers, nic_entries=entries
            )
        self.residency = None
        if isinstance(self.engine, Offloading):
            from controlplane.residency.manager import Residency

            self.residency = self.engine.manager = Residency(self.engine.shelves, policy)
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
            self._warn(summary, tracer.waiting if tracer else [])
            outcome = Outcome(summary, report_of(self._nf), tracer.traces if tracer else {})
            outcome.shelves = self.shelves() if self.residency else None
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

    def _warn(self, summary: Summary, untraced: list[int]) -> None:
        summary.warnings += [*self._warnings, *self.engine.warnings]
        if self._wrapper and self._wrapper.forgotten[0].packets:
            summary.warnings.append(
                f"--two-way follows {MAX_FLOWS:,} flows; other replies were left alone"
            )
        if untraced:
            summary.warnings.append(
                f"there is no packet {min(untraced):,} to trace: there were {summary.packets:,}"
            )
