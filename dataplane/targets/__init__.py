"""The places where an NF runs."""

from importlib import import_module

from dataplane.errors import LateenError, did_you_mean
from dataplane.language.function import NetworkFunction
from dataplane.targets.engine import Engine

TARGETS = {"python": "PythonEngine", "soft": "SoftEngine"}


def start(nf: NetworkFunction, target: str = "soft", seed: int = 0) -> Engine:
    """Compile an NF for a target. Its state then belongs to the engine that is returned."""
    name = target.strip().lower()
    if name not in TARGETS:
        raise LateenError(f"there is no target `{target}`. {did_you_mean(name, TARGETS)}")
    engine: type[Engine] = getattr(import_module(f"{__name__}.{name}.engine"), TARGETS[name])
    return engine(nf, seed)
