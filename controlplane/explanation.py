"""What the compiler makes of an NF: its state, its memory and its code."""

import re
from dataclasses import dataclass
from typing import Any

from dataplane import LateenError, NetworkFunction
from dataplane.compiler.access import Access, possible_drops, state_accesses
from dataplane.compiler.pipeline import compile_nf
from dataplane.compiler.sharding.plan import NoShardingKeyError, Sharding
from dataplane.language.state.base import State
from dataplane.targets.doca.lowering.pipeline import Pipeline
from dataplane.targets.doca.source import source_of
from dataplane.targets.soft.arena import Arena
from dataplane.targets.soft.codegen.module import generate
from dataplane.targets.tier import DEFAULT_NIC_ENTRIES
from dataplane.targets.xdp.design import Design


@dataclass
class StateSummary:
    name: str
    kind: str
    entries: int | None
    #: The memory that it takes when it is full.
    bytes: int
    #: The source lines that do each thing to it.
    accesses: dict[str, list[str]]


@dataclass
class OffloadSummary:
    #: What the NIC has of each piece of state.
    state: dict[str, str]
    memory_bytes: int
    #: Why packets go to the host, with the source lines that each reason holds for.
    on_host: dict[str, list[str]]


@dataclass
class SwitchSummary:
    #: For each kind of frame that has one: the fields that it matches, and what it does.
    pipes: list[dict[str, Any]]
    #: For each of the NF's verdicts: the pipes that can give it, or else the line that stops them.
    paths: list[dict[str, Any]]
    on_host: dict[str, list[str]]


@dataclass
class Explanation:
    state: list[StateSummary]
    memory_bytes: int
    drops: list[str]
    #: How state is split between workers, or else why the NF runs on one.
    sharding: dict[str, str] | None
    one_worker_because: str | None
    code: str
    #: What the xdp target makes of it, or else why that target cannot take it.
    offload: OffloadSummary | None
    no_offload_because: str | None
    #: Only when the doca target is asked about.
    switch: SwitchSummary | None = None

    @property
    def process_code(self) -> str:
        """The function that was generated from the NF's own `process`."""
        functions = (text for text in self.code.split("\n\n\n") if "def process(self" in text)
        return next((text for text in functions if re.search(r"def process\w*\(", text)), "")


def explain(
    nf: NetworkFunction,
    target: str = "soft",
    nic_entries: int = DEFAULT_NIC_ENTRIES,
    *,
    hardware_meters: bool = False,
) -> Explanation:
    program = compile_nf(nf, allow_debugging=True)
    arena, accesses = Arena(program), state_accesses(program)
    # A counter or a rule table is shown as one thing, not as the registers inside it.
    groups: dict[str, list[State]] = {}
    for path, state in program.states.items():
        owner = next((name for name in groups if path.startswith(f"{name}.")), path)
        groups.setdefault(owner, []).append(state)
    summaries = [
        StateSummary(
            name,
            members[0].describe(),
            getattr(members[0], "size", None),
            sum(arena.sizes.get(member, 0) for member in members),
            _by_verb({access for member in members for access in accesses.get(member, ())}),
        )
        for name, members in groups.items()
    ]
    try:
        sharding, obstacle = Sharding(program).describe(), None
    except NoShardingKeyError as reason:
        sharding, obstacle = None, str(reason)
    drops = possible_drops(program)
    try:
        design = Design(program, nic_entries)
        offload, refusal = _summarise(design), None
    except LateenError as reason:
        if target == "xdp":
            raise
        offload, refusal = None, str(reason)
    switch = None
    if target == "doca":
        pipeline = Pipeline(program, has_meters=hardware_meters)
        switch, code = _summarise_switch(pipeline), source_of(pipeline)
    else:
        code = design.source() if target == "xdp" else generate(program, arena)
    return Explanation(
        summaries, arena.size, drops, sharding, obstacle, code, offload, refusal, switch
    )


def _summarise_switch(pipeline: Pipeline) -> SwitchSummary:
    pipes = [
        {"name": pipe.kind.name, "matches": pipe.matches, "rewrites": pipe.rewrites}
        | {"encapsulates": pipe.wraps, "meters": pipe.polices}
        for pipe in pipeline.pipes
    ]
    paths = [
        {"verdict_at": str(at), "offloaded": kinds}
        | {"prevented_at": obstacle and str(obstacle.at), "because": obstacle and obstacle.reason}
        for at, kinds, obstacle in pipeline.paths
    ]
    on_host: dict[str, list[str]] = {}
    for reason, line in dict.fromkeys((each.reason, str(each.at)) for each in pipeline.obstacles):
        on_host.setdefault(reason, []).append(line)
    return SwitchSummary(pipes, paths, on_host)


def _summarise(design: Design) -> OffloadSummary:
    offload, layout = design.offload, design.layout
    held: dict[State, str] = dict.fromkeys(offload.mirrored, "a copy")
    held |= dict.fromkeys(offload.counters, "counts of its own, which are merged")
    for table, shelf in layout.shelves.items():
        held[table] = f"{shelf.capacity:,} of {table.size:,} entries"
        held[table] += ", which it may change" * (table in offload.mutable)
    state = {path: held[each] for path, each in design.program.states.items() if each in held}
    on_host = {reason: list(map(str, lines)) for reason, lines in offload.obstacles().items()}
    return OffloadSummary(state, layout.size, on_host)


def _by_verb(accesses: set[Access]) -> dict[str, list[str]]:
    lines: dict[str, list[str]] = {}
    for access in sorted(accesses, key=lambda access: (access.verb, access.at[:2])):
        lines.setdefault(access.verb, []).append(str(access.at))
    return lines
