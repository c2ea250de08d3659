"""What the compiler makes of an NF: its state, its memory and its code."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dataplane import LateenError, NetworkFunction
from dataplane.compiler.access import Access, possible_drops, state_accesses
from dataplane.compiler.pipeline import compile_nf
from dataplane.compiler.sharding.plan import NoShardingKeyError, Sharding
from dataplane.language.state.base import State
from dataplane.state.arena import Arena
from dataplane.targets.choice import DEFAULT, PREVIEW, TargetChoice, find
from dataplane.targets.target import Offload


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
class Explanation:
    state: list[StateSummary]
    memory_bytes: int
    drops: list[str]
    #: How state is split between workers, or else why the NF runs on one.
    sharding: dict[str, str] | None
    one_worker_because: str | None
    code: str
    #: By target: what its NIC tier does of the NF.
    offloads: dict[str, Offload]

    @property
    def process_code(self) -> str:
        """The function that was generated from the NF's own `process`."""
        functions = (text for text in self.code.split("\n\n\n") if "def process(self" in text)
        return next((text for text in functions if re.search(r"def process\w*\(", text)), "")


def explain(
    nf: NetworkFunction, target: str | None = None, options: Mapping[str, Any] = {}
) -> Explanation:
    """It shows the offload of one NIC target, whichever target is asked about."""
    has_nic = TargetChoice.of(target).kind.has_nic
    shared = {
        key: value for key, value in options.items() if key in find(PREVIEW).Options.model_fields
    }
    own = {key: value for key, value in options.items() if has_nic or key not in shared}
    chosen, preview = TargetChoice.of(target, own), TargetChoice.of(PREVIEW, shared)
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
    compiled, offloads = chosen.kind(nf, program, chosen.options, None), {}
    if chosen.name != PREVIEW:
        try:
            offloads[PREVIEW] = preview.kind(nf, program, preview.options, None).offload()
        except LateenError as reason:
            refusal = {"no_offload_because": str(reason)}
            offloads[PREVIEW] = Offload([f"It cannot run there: {reason}"], refusal)
    offloads[chosen.name] = compiled.offload()
    code = compiled.code() or find(DEFAULT)(nf, program, None, None).code()
    shown = {name: offload for name, offload in offloads.items() if offload}
    return Explanation(summaries, arena.size, drops, sharding, obstacle, code, shown)


def _by_verb(accesses: set[Access]) -> dict[str, list[str]]:
    lines: dict[str, list[str]] = {}
    for access in sorted(accesses, key=lambda access: (access.verb, access.at[:2])):
        lines.setdefault(access.verb, []).append(str(access.at))
    return lines
