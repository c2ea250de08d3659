"""A replay: the runtime on recorded packets, and the watchers and files around it."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from controlplane.cli import emulation
from controlplane.residency import POLICIES, policy_named
from controlplane.runtime.playback import Process, Source, Summary, play
from controlplane.runtime.runtime import Runtime
from dataplane import LateenError, NetworkFunction, Report
from dataplane.loading.configured import ConfiguredNf, Named
from dataplane.output import CAPTURES, format_of, whole_file
from dataplane.ports.capture import kernels
from dataplane.ports.capture.annotated import check_annotated
from dataplane.targets.choice import TargetChoice, advice_to_add_nic
from testbed.files import check_files
from testbed.two_way import MAX_FLOWS, TwoWay

if TYPE_CHECKING:
    from dataplane.targets.tier import Reading
    from dataplane.targets.tracing import Trace

File = str | os.PathLike[str]
#: Given the bytes to read, it gives what to tell how many have been.
Progress = Callable[[int | None], AbstractContextManager[Callable[[int], None]]]
MAX_EVENTS = 1024


def no_progress(size: int | None) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda _: None)


@dataclass
class Replayed:
    """Its attributes are the keys of `lateen replay --json`."""

    packets: int
    forwarded: int
    dropped: int
    drops: dict[str, int]
    tiers: dict[str, int]
    seconds: float
    warnings: list[str]
    workers: int
    residency: list[dict[str, Any]] | None
    emulated_pps: int | None
    emulation: dict[str, Any] | None
    report: Report
    traces: list[dict[str, Any]]
    events: list[dict[str, Any]]


def replay(
    nf: Named,
    capture: File | Sequence[File] | None = None,
    settings: Mapping[str, Any] | None = None,
    output: File | None = None,
    target: str | None = None,
    two_way: bool = False,
    *,
    options: Mapping[str, Any] | None = None,
    plan: File | None = None,
    workers: int = 1,
    seed: int = 0,
    trace: Sequence[int] = (),
) -> Replayed:
    """Run captures through an NF: a name, chain, path or class. `options` are the target's."""
    outputs = Outputs(os.fspath(output) if output else None, traced=trace)
    choice = TargetChoice.of(target, options or {}, Path(plan) if plan else None)
    configured = ConfiguredNf(nf, settings or {})
    size = outputs.check(captures := paths_of(capture), configured, plan)
    session = Session(configured.build, choice, seed, workers, two_way=two_way)
    return session.play(str(nf), captures, outputs, size).result()


def paths_of(files: File | Sequence[File] | None) -> list[str]:
    many = [files] if isinstance(files, str | os.PathLike) else files or ()
    if not all(isinstance(file, str | os.PathLike) for file in many):
        raise LateenError("a capture is given by its path. For scapy's packets, use a Harness.")
    return [os.fspath(file) for file in many]


@dataclass
class Outputs:
    forwarded: str | None = None
    dropped: str | None = None
    page: str | None = None
    traced: Sequence[int] = ()

    @property
    def files(self) -> list[str]:
        return [file for file in (self.forwarded, self.dropped, self.page) if file]

    def check(self, captures: Sequence[str], nf: ConfiguredNf, *read: File | None) -> int | None:
        """Return the captures' size, if it is known."""
        named = [*nf.sources, *(file.path for file in nf.files), *paths_of([*filter(None, read)])]
        size = check_files(captures, self.files, named)
        format_of(self.forwarded or "", CAPTURES)
        format_of(self.page or "", (".html", ".htm"))
        check_annotated(self.dropped or "")
        return size


@dataclass
class Outcome:
    summary: Summary
    workers: int
    report: Report
    events: list[dict[str, Any]]
    traces: dict[int, "Trace"] = field(default_factory=dict)
    #: None without a NIC tier.
    offload_tables: list[dict[str, Any]] | None = None
    #: Of an emulated NIC.
    reading: "Reading | None" = None

    def result(self) -> Replayed:
        return Replayed(
            **self.summary.as_json(),
            **emulation.document(self.reading),
            workers=self.workers,
            residency=self.offload_tables,
            report=self.report,
            traces=[{"packet": number} | asdict(way) for number, way in self.traces.items()],
            events=self.events,
        )


class Session:
    def __init__(
        self,
        make_nf: Callable[[], NetworkFunction],
        choice: TargetChoice | None = None,
        seed: int = 0,
        workers: int = 1,
        *,
        two_way: bool = False,
        policy: str | None = None,
    ) -> None:
        choice = choice or TargetChoice.of(None)
        if policy and not choice.kind.has_nic:
            raise LateenError(f"--policy is for a NIC tier. {advice_to_add_nic()}")
        self._policy = policy_named(policy or POLICIES[0])
        self._make_nf, self._choice, self._seed = make_nf, choice, seed
        if choice.planned and not choice.kind.has_nic and workers == 1:
            workers = choice.planned.plan.host_cores
        self._events: list[dict[str, Any]] = []
        self._warnings: dict[str, None] = {}
        self.runtime = runtime = Runtime(make_nf(), self._note)
        self._wrapper = TwoWay(runtime.nf) if two_way else None
        with ThreadPoolExecutor(1) as background:
            # On a first run, the reader is compiled while the NF is.
            background.submit(kernels.library)
            runtime.compile(choice, self._wrapper)
            runtime.load(seed, 1 if two_way else workers)
        self.engine, self._prefix = runtime.engine, "nf." if two_way else ""
        if self.engine.workers < workers:
            reason = (
                "--two-way pairs replies in one table"
                if two_way
                else self.engine.one_worker_because
            )
            self._warnings[f"this ran on one worker: {reason}"] = None

    def play(
        self,
        title: str,
        sources: Sequence[Source],
        outputs: Outputs | None = None,
        size: int | None = None,
        progress: Progress = no_progress,
    ) -> Outcome:
        """Without sources, it plays a sample. The watchers need numpy, so each loads on demand."""
        runtime, engine, outputs = self.runtime, self.engine, outputs or Outputs()
        runtime.begin(self._policy)
        if size is not None:
            self._plan_for(sources or [_sample()])
        states = {
            path.removeprefix(self._prefix): state
            for path, state in engine.program.states.items()
            if path.startswith(self._prefix)
        }
        process: Process = runtime.process
        tracer = timeline = dropped = None
        with ExitStack() as files:
            if outputs.traced:
                from testbed.watching.traces import Tracer

                tracer = Tracer(runtime.run, engine, runtime.nf, outputs.traced, states)
                process = partial(runtime.controllers.process, tracer.process)
            if outputs.page:
                from testbed.watching.timeline import Timeline

                page = files.enter_context(whole_file(outputs.page))
                timeline = Timeline(process, engine, states)
                process = timeline.process
            if outputs.dropped:
                from testbed.watching.dropped import DroppedWriter

                file = files.enter_context(whole_file(outputs.dropped))
                dropped = DroppedWriter(process, engine.reasons, file)
                process = dropped.process
            summary = play(
                engine,
                sources or [_sample()],
                outputs.forwarded,
                process,
                expected_size=size or 0,
                progress=files.enter_context(progress(size or None)),
            )
            runtime.controllers.stop()
            outcome = Outcome(summary, engine.workers, runtime.report(), self._events)
            outcome.traces = tracer.traces if tracer else {}
            self._describe_tier(outcome)
            self._warn(summary, tracer.waiting if tracer else [])
            if dropped:
                dropped.finish()
            if timeline:
                from testbed.watching.page import render

                played = ", ".join(map(str, sources)) or "A generated sample"
                page.write(render(title, played, summary, timeline, outcome.report))
        return outcome

    def _note(self, kind: str, message: str, is_warning: bool = False) -> None:
        if len(self._events) < MAX_EVENTS:
            self._events.append({"time": self.engine.now, "kind": kind, "message": message})
        if is_warning and len(self._warnings) < MAX_EVENTS:
            self._warnings[message] = None

    def _plan_for(self, sources: Sequence[Source]) -> None:
        """If the tier wants a plan, another copy of the NF profiles the packets."""
        if (tier := self.engine.tier) and tier.wants_plan:
            from testbed.profiling import workload_of

            nf = TwoWay(self._make_nf()) if self._wrapper else self._make_nf()
            if workload := workload_of(nf, sources, self._seed):
                tier.plan(workload)
                self.runtime.follow_layout()

    def _describe_tier(self, outcome: Outcome) -> None:
        tier, residency, summary = self.engine.tier, self.runtime.residency, outcome.summary
        if not (tier and residency):
            return
        from dataplane.planner.drift import FEWEST_PACKETS, drift
        from dataplane.planner.plan import Signs

        outcome.reading = reading = tier.reading()
        outcome.offload_tables = [
            table | {"table": table["table"].removeprefix(self._prefix)}
            for table in residency.describe()
            if table["table"].startswith(self._prefix)
        ]
        expected = self._choice.planned and self._choice.planned.plan.expected
        if expected and summary.packets >= FEWEST_PACKETS:
            seen = reading.signs if reading else Signs(nic_share=summary.on_nic / summary.packets)
            summary.warnings += filter(None, [drift(expected, seen)])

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


def _sample() -> Source:
    from testbed.traffic import SAMPLE

    return SAMPLE.batches()
