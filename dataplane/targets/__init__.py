"""The places where an NF runs."""

from pkgutil import resolve_name

from dataplane.compiler.pipeline import compile_nf
from dataplane.errors import LateenError, did_you_mean
from dataplane.language.function import NetworkFunction
from dataplane.targets.engine import Engine

HOST_ONLY = ("python", "soft")
_OFFLOADING = {"xdp": "XdpEngine", "nfp": "NfpEngine", "doca": "DocaEngine"}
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
    hardware_meters: bool = False,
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
        kind = resolve_name(f"{__name__}.{name}.engine:{_OFFLOADING[name]}")
        options = {"has_meters": True} if hardware_meters else {}
        tiered: Engine = kind(nf, program, seed, nic_entries, **options)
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
