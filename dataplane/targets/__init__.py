"""The places where an NF runs."""

from pkgutil import resolve_name

from dataplane.compiler.pipeline import compile_nf
from dataplane.errors import LateenError, did_you_mean
from dataplane.language.function import NetworkFunction
from dataplane.targets.engine import Engine

HOST_ONLY = ("python", "soft")
_OFFLOADING = {"xdp": f"{__name__}.xdp.engine:XdpEngine", "nfp": f"{__name__}.nfp.engine:NfpEngine"}
TARGETS = (*HOST_ONLY, *_OFFLOADING)


def target_named(given: str) -> str:
    name = given.strip().lower()
    if name not in TARGETS:
        raise LateenError(f"there is no target `{given}`. {did_you_mean(name, TARGETS)}")
    return name


def start(
    nf: NetworkFunction,
    target: str = "soft",
    seed: int = 0,
    workers: int = 1,
    *,
    nic_entries: int | None = None,
) -> Engine:
    """Compile an NF for a target. Its state then belongs to the engine that is returned."""
    name = target_named(target)
    program = compile_nf(nf, allow_debugging=name == "python")
    # Each target's imports take time, so only the one in use is loaded.
    if name == "python":
        from dataplane.targets.python.engine import PythonEngine

        engine: Engine = PythonEngine(nf, program, seed)
        engine.one_worker_because = "the python target has no others"
        return engine
    if name not in HOST_ONLY:
        tiered: Engine = resolve_name(_OFFLOADING[name])(nf, program, seed, nic_entries)
        tiered.one_worker_because = "the host tier under a NIC has one"
        return tiered
    obstacle = None
    if workers > 1:
        from dataplane.compiler.sharding.plan import NoShardingKeyError, Sharding
        from dataplane.targets.soft.crew import CrewEngine

        try:
            return CrewEngine(nf, program, seed, Sharding(program), workers)
        except NoShardingKeyError as reason:
            obstacle = str(reason)
    from dataplane.targets.soft.engine import SoftEngine

    engine = SoftEngine(nf, program, seed)
    engine.one_worker_because = obstacle
    return engine
