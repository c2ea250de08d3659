"""A replay: the runtime on recorded packets, and the watchers and files around it."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from controlplane.cli import emulation
from controlplane.residency import POLICIES, policy_named
from controlplane.runtime.fullness import own_tables
from controlplane.runtime.holding import Holder
from controlplane.runtime.playback import Passage, Process, Source, Summary, play
from controlplane.runtime.runtime import Runtime
from controlplane.runtime.tracing import Tracer
from dataplane import LateenError, NetworkFunction, Report
from dataplane.loading.configured import ConfiguredNf, Named
from dataplane.native.environment import environment
from dataplane.output import CAPTURES, format_of, whole_file
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.capture import kernels
from dataplane.ports.capture.annotated import check_annotated
from dataplane.ports.counts import PACKETS, drops_in
from dataplane.targets.choice import TargetChoice, advice_to_add_nic
from dataplane.targets.site import Site
from testbed.files import check_files
from testbed.port_files import PortFiles
from testbed.two_way import MAX_FLOWS, TwoWay

if TYPE_CHECKING:
    from dataplane.targets.tier import Reading
    from dataplane.trace import Trace

File = str | os.PathLike[str]
#: Given the bytes to read, it gives what to tell how many have been.
Progress = Callable[[int | None], AbstractContextManager[Callable[[int], None]]]
MAX_EVENTS = 1024
#: Captures of up to so many bytes are through before the optimiser would be.
BRIEF = 8 << 20


def no_progress(size: int | None) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda _: None)


@dataclass
class Replayed:
    """Its attributes are the keys of `lateen replay --json`."""

    packets: int
    forwarded: int
    dropped: int
    drops: dict[str, int]
    ports: dict[str, int]
    copies: int
    dropped_copies: dict[str, int]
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
    inputs: Mapping[Any, File | Sequence[File]] | None = None,
    outputs: Mapping[Any, File] | None = None,
) -> Replayed:
    """Run captures through an NF: a name, chain, path or class. `options` are the target's.

    `inputs` and `outputs` have captures by their ports' roles or numbers.
    """
    pairs = (
        [(port, path) for port, files in (each or {}).items() for path in paths_of(files)]
        for each in (inputs, outputs)
    )
    written = Outputs(
        os.fspath(output) if output else None, traced=trace, by_port=PortFiles.of(*pairs)
    )
    choice = TargetChoice.of(target, options or {}, Path(plan) if plan else None)
    configured = ConfiguredNf(nf, settings or {}, ports=written.by_port.port_map())
    size = written.check(captures := paths_of(capture), configured, plan)
    session = Session(configured.build, choice, seed, workers, two_way=two_way, size=size)
    sources = written.by_port.sources(configured.ports, captures)
    return session.play(str(nf), sources, written, size).result()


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
    by_port: PortFiles = field(default_factory=PortFiles)

    @property
    def files(self) -> list[str]:
        of_ports = (file for _, file in self.by_port.outputs)
        return [file for file in (self.forwarded, self.dropped, self.page, *of_ports) if file]

    def check(self, captures: Sequence[str], nf: ConfiguredNf, *read: File | None) -> int | None:
        """Return the captures' size, if it is known."""
        named = [*nf.sources, *(file.path for file in nf.files), *paths_of([*filter(None, read)])]
        size = check_files(self.by_port.captures(captures), self.files, named)
        self.by_port.files_by_port(nf.ports)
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
        size: int | None = None,
    ) -> None:
        """`size` is that of the captures to come, if it is known."""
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
        # Read once, and not by each thread.
        environment()
        with ThreadPoolExecutor(2) as background:
            # On the very first run, numba compiles Lateen's own code while the NF is checked.
            background.submit(kernels.library)
            background.submit(choice.kind.warm_up)
            runtime.compile(choice, self._wrapper)
            site = Site(is_brief=size is not None and size <= BRIEF)
            runtime.load(seed, 1 if two_way else workers, site)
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
        watch: Process | None = None,
    ) -> Outcome:
        """Without sources, it plays a sample. The watchers need numpy, so each loads on demand."""
        runtime, engine, outputs = self.runtime, self.engine, outputs or Outputs()
        has_ports = bool(outputs.by_port) or engine.program.has_ways
        #: A controller's frames, each with the number of packets before it, and its port.
        self._sent: deque[tuple[int, int, Frame]] = deque(maxlen=None if has_ports else 0)
        runtime.on_send = self._send
        runtime.begin(self._policy)
        if size is not None:
            self._plan_for(sources or [_sample()])
        states = {
            path.removeprefix(self._prefix): state
            for path, state in engine.program.states.items()
            if path.startswith(self._prefix)
        }
        process: Process = runtime.process
        tracer = timeline = dropped = outlets = None
        with ExitStack() as files:
            if outputs.traced:
                tracer = Tracer(
                    runtime.run, partial(runtime.trace, prefix=self._prefix), outputs.traced
                )
                process = partial(runtime.process, run=tracer.process)
            if outputs.page:
                from testbed.watching.timeline import Timeline

                page = files.enter_context(whole_file(outputs.page))
                timeline = Timeline(process, engine, states)
                process = timeline.process
            passage: Passage = partial(Holder(engine, runtime.run).finished, process)
            if watch:
                passage = partial(_watched, passage, watch)
            if outputs.dropped:
                from testbed.watching.dropped import DroppedWriter

                file = files.enter_context(whole_file(outputs.dropped))
                dropped = DroppedWriter(passage, engine.reasons, file)
                passage = dropped.passage
            if has_ports:
                from testbed.outlets import Outlets

                by_port = outputs.by_port.files_by_port(engine.ports)
                outlets = Outlets(passage, engine.ports, by_port, files, self._sent)
                passage = outlets.passage
            summary = play(
                engine,
                sources or [_sample()],
                outputs.forwarded,
                passage=passage,
                expected_size=size or 0,
                progress=files.enter_context(progress(size or None)),
            )
            runtime.finish()
            if outlets:
                outlets.finish(summary, engine.reasons)
            self._count_sent(summary)
            outcome = Outcome(summary, engine.workers, runtime.report(), self._events)
            outcome.traces = tracer.traces if tracer else {}
            self._describe_tier(outcome)
            summary.warnings += (
                f"`{name}` or its pool was full: {count:,} entries gave way to new ones"
                for name, table in own_tables(states).items()
                if (count := table._contents.evictions)
            )
            self._warn(summary, tracer.waiting if tracer else [])
            if dropped:
                dropped.finish()
            if timeline:
                from testbed.watching.page import render

                played = ", ".join(map(str, sources)) or "A generated sample"
                page.write(render(title, played, summary, timeline, outcome.report))
        return outcome

    def _send(self, frame: bytes, port: int) -> None:
        self._sent.append((self.runtime.packets, port, Frame(frame, self.engine.now)))

    def _count_sent(self, summary: Summary) -> None:
        counted = self.runtime.other_counts
        summary.packets += counted[PACKETS]
        summary.drops = dict((Counter(summary.drops) + Counter(drops_in(counted))).most_common())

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
        if records := self.runtime.records:
            summary.warnings += (
                f"{lost:,} records of `{name.removeprefix(self._prefix)}` are lost: "
                "their queue was full, or the controller would not take them"
                for name in records.queues
                if (lost := records.lost(name) + records.waiting(name))
            )
        if untraced:
            summary.warnings.append(
                f"there is no packet {min(untraced):,} to trace: there were {summary.packets:,}"
            )


def _watched(passage: Passage, watch: Process, batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in passage(batches):
        watch(batch)
        yield batch


def _sample() -> Source:
    from testbed.traffic import SAMPLE

    return SAMPLE.batches()
