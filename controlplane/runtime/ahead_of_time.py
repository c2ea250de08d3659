"""Compiling a deployment for another machine, whose cores would take long over it."""

import os
from pathlib import Path

from dataplane.admission.workers import Admissions
from dataplane.errors import LateenError, did_you_mean
from dataplane.loading.configured import ConfiguredNf
from dataplane.native.cached_code import BUILD_FOR
from dataplane.native.cpus import FAMILIES
from dataplane.ports.loop import PacketLoop
from dataplane.state.editor import editing_library
from dataplane.targets.choice import TargetChoice

_SPELLINGS = {"aarch64": "arm64", "bluefield": "arm64", "x86-64": "x86-64-v2", "amd64": "x86-64-v2"}


def compile_for(
    cpu: str,
    folder: Path,
    configured: ConfiguredNf,
    choice: TargetChoice,
    loop: type[PacketLoop],
    workers: int,
) -> None:
    """All that this process loads from now on is compiled into the folder too."""
    name = cpu.strip().lower().replace("_", "-")
    name = _SPELLINGS.get(name.removesuffix("-2").removesuffix("-3"), name)
    if name not in FAMILIES:
        raise LateenError(
            f"there is no family of CPUs `{cpu[:80]}`. {did_you_mean(name, FAMILIES)}"
        )
    os.environ[BUILD_FOR] = f"{name}:{folder.absolute()}"
    if choice.kind.runs_source:
        raise LateenError(f"the {choice.name} target compiles nothing. Choose another --target.")
    target = choice.compile(configured.build(), durable=True)
    engine = target.compile_ahead(target.shards_for(workers if loop.splits_state else 1))
    # These serve for any later version too, which then needs no numba there.
    choice.kind.warm_up()
    editing_library()
    loop.prepare()
    if loop.is_compiled:
        Admissions(engine)
