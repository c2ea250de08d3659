"""The places where an NF runs."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dataplane.language.function import NetworkFunction
    from dataplane.targets.engine import Engine


def start(
    nf: "NetworkFunction",
    target: str = "",
    seed: int = 0,
    workers: int = 1,
    *,
    is_brief: bool = False,
    **options: Any,
) -> "Engine":
    """An engine with no ports and no controller, for tests and benchmarks."""
    from dataplane.targets.choice import TargetChoice
    from dataplane.targets.site import Site

    compiled = TargetChoice.of(target, options).compile(nf)
    compiled.prepare()
    engine = compiled.start(seed, workers, Site(is_brief=is_brief))
    if engine.tier:
        engine.tier.begin()
    return engine
