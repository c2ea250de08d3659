"""An NF's generated code, as files."""

from pathlib import Path

from dataplane import LateenError, NetworkFunction
from dataplane.compiler.pipeline import compile_nf
from dataplane.targets.doca import toolchain
from dataplane.targets.doca.lowering.pipeline import Pipeline
from dataplane.targets.doca.source import source_of
from dataplane.targets.soft.arena import Arena
from dataplane.targets.soft.codegen.module import generate
from dataplane.targets.xdp.design import Design

#: It shows that a folder's files are a build's, and so may be replaced.
_MARK = ".lateen-build"


def files_of(nf: NetworkFunction, target: str, *, hardware_meters: bool) -> dict[str, str]:
    program = compile_nf(nf)
    if target == "doca":
        return toolchain.files_of(source_of(Pipeline(program, has_meters=hardware_meters)))
    if target == "xdp":
        return {"xdp.ll": Design(program, None).source()}
    if target == "soft":
        return {"soft.py": generate(program, Arena(program))}
    raise LateenError(f"the {target} target has no code of its own. Build doca, xdp or soft.")


def save(files: dict[str, str], folder: Path) -> None:
    try:
        taken = [name for name in files if (folder / name).exists()]
        if taken and not (folder / _MARK).exists():
            raise LateenError(f"{folder / taken[0]} is not from a build. Choose another folder.")
        toolchain.write({_MARK: ""} | files, folder)
    except OSError as error:
        raise LateenError(f"cannot write into the folder {folder}: {error.strerror}") from None
