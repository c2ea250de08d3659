"""`lateen build`."""

from pathlib import Path
from typing import Annotated

import typer

from controlplane.cli import display, options

#: It shows that a folder's files are a build's, and so may be replaced.
_MARK = ".lateen-build"


def build(
    name: options.Function,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")],
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    target: options.Target = None,
    hardware_meters: options.HardwareMeters = False,
    more: options.TargetOptions = None,
    as_json: options.Json = False,
) -> None:
    """Write an NF's generated code."""
    from dataplane import LateenError
    from dataplane.loading import configuration
    from dataplane.loading.configured import ConfiguredNf
    from dataplane.targets.choice import TargetChoice

    choice = TargetChoice.of(target, options.of_target(more, hardware_meters=hardware_meters))
    nf = ConfiguredNf(name, configuration.gather(config_file, assignments or [])).build()
    if not (files := choice.compile(nf).files()):
        raise LateenError(
            f"the {choice.name} target has no code of its own. Choose another --target."
        )
    _save(files, output)
    names = next(iter(files)) if len(files) == 1 else f"{len(files)} files"
    text = f"Wrote {names} to {output}. {choice.kind.build_advice}".strip()
    result = {"target": choice.name, "folder": str(output), "files": list(files)}
    display.print_result(dict(result) if as_json else text)


def _save(files: dict[str, str], folder: Path) -> None:
    from dataplane import LateenError

    try:
        taken = [name for name in files if (folder / name).exists()]
        if taken and not (folder / _MARK).exists():
            raise LateenError(f"{folder / taken[0]} is not from a build. Choose another folder.")
        for name, text in ({_MARK: ""} | files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    except OSError as error:
        raise LateenError(f"cannot write into the folder {folder}: {error.strerror}") from None
