"""What a user has asked for: a target, its options, and perhaps a plan."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from dataplane.compiler.pipeline import compile_nf
from dataplane.errors import LateenError, did_you_mean
from dataplane.language.function import NetworkFunction
from dataplane.language.settings import Settings, key_spelling
from dataplane.loading import catalog, configuration
from dataplane.native import cache
from dataplane.native.environment import environment
from dataplane.ports.loop import PacketLoop
from dataplane.ports.port import kind_of
from dataplane.targets.target import Target

if TYPE_CHECKING:
    from dataplane.planner.plan_files import Planned

#: The default target, the one that defines what an NF means, and the one whose offload `explain`
#: shows for a target that has none.
DEFAULT, REFERENCE, PREVIEW = "soft", "python", "xdp"


def find(name: str) -> type[Target]:
    kind: type[Target] = catalog.installed(catalog.TARGETS, name, "target")
    return kind


def installed() -> dict[str, type[Target]]:
    return {name: find(name) for name in catalog.installed_names(catalog.TARGETS)}


def advice_to_add(names: list[str]) -> str:
    *others, last = sorted(names, reverse=True)
    return f"Add --target {' or '.join(filter(None, (', '.join(others), last)))}."


def advice_to_add_nic() -> str:
    return advice_to_add([name for name, kind in installed().items() if kind.has_nic])


class TargetChoice(NamedTuple):
    name: str
    kind: type[Target]
    options: Settings
    planned: "Planned | None" = None

    @classmethod
    def of(
        cls,
        name: str | None,
        options: Mapping[str, Any] = {},
        plan: Path | str | None = None,
        *,
        is_routed: bool = False,
    ) -> Self:
        """An option that is None is left out. `plan` is a file, or the JSON that a daemon takes."""
        planned = None
        if plan:
            from dataplane.planner.plan_files import Planned

            planned = Planned.read(plan) if isinstance(plan, Path) else Planned.of_json(plan)
        name = (name or "").strip().lower() or (planned.device.target if planned else DEFAULT)
        kind = find(name)
        given = {key_spelling(key): value for key, value in options.items() if value is not None}
        if planned and planned.device.target != name:
            raise LateenError(f"the plan is for the {planned.device.target} target, not for {name}")
        for key in sorted(given.keys() - kind.Options.model_fields.keys()):
            raise LateenError(_why_not(key, name))
        checked = configuration.check_options(kind.Options, given)
        kind.check(checked, planned, is_routed=is_routed)
        return cls(name, kind, checked, planned)

    def loop_for(self, ports: Iterable[str]) -> type[PacketLoop]:
        """What moves packets between these ports of a deployment."""
        return next((kind_of(port, self.kind.port_kind)[0].loop() for port in ports), PacketLoop)

    def compile(self, nf: NetworkFunction, *, durable: bool = False) -> Target:
        debugs = self.kind.runs_source
        program = compile_nf(nf, allow_debugging=debugs, durable=durable, store=_Programs())
        return self.kind(nf, program, self.options, self.planned)


class _Programs:
    """Checked programs, in the cache."""

    def read(self, name: str) -> bytes | None:
        return cache.read(cache.key_for("program", name, environment()))

    def write(self, name: str, content: bytes) -> None:
        cache.write(cache.key_for("program", name, environment()), content)


def _why_not(key: str, name: str) -> str:
    fields = {other: kind.Options.model_fields for other, kind in installed().items()}
    if takers := [other for other in fields if key in fields[other]]:
        purpose = fields[takers[0]][key].description or f"not for the {name} target"
        return f"--{key.replace('_', '-')} is {purpose}. {advice_to_add(takers)}"
    return f"the {name} target has no option `{key}`. {did_you_mean(key, fields[name])}"
