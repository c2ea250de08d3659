"""The places where an NF runs."""

import logging

from dataplane.compiler.pipeline import compile_nf
from dataplane.errors import LateenError, did_you_mean
from dataplane.language.function import NetworkFunction
from dataplane.targets.engine import Engine

log = logging.getLogger("lateen")

TARGETS = ("python", "soft")


def start(nf: NetworkFunction, target: str = "soft", seed: int = 0, workers: int = 1) -> Engine:
    """Compile an NF for a target. Its state then belongs to the engine that is returned."""
    name = target.strip().lower()
    if name not in TARGETS:
        raise LateenError(f"there is no target `{target}`. {did_you_mean(name, TARGETS)}")
    program = compile_nf(nf, allow_debugging=name == "python")
    # Each target's imports take time, so only the one in use is loaded.
    if name == "python":
        from dataplane.targets.python.engine import PythonEngine

        if workers > 1:
            log.warning("The python target runs on one worker.")
        return PythonEngine(nf, program, seed)
    if workers > 1:
        from dataplane.compiler.sharding.plan import NoShardingKeyError, Sharding
        from dataplane.targets.soft.crew import CrewEngine

        try:
            return CrewEngine(nf, program, seed, Sharding(program), workers)
        except NoShardingKeyError as reason:
            log.warning("%s runs on one worker: %s.", program.name, reason)
    from dataplane.targets.soft.engine import SoftEngine

    return SoftEngine(nf, program, seed)
