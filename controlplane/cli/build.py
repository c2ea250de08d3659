"""`lateen build`."""

from pathlib import Path
from typing import Annotated

import typer

from controlplane.cli import display, options


def build(
    name: options.Function,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")],
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    target: Annotated[str, typer.Option(metavar="T", help="doca, xdp or soft.")] = "soft",
    hardware_meters: options.HardwareMeters = False,
    as_json: options.Json = False,
) -> None:
    """Write an NF's generated code. For doca, that is a C library with its meson build."""
    from controlplane import building, configuration
    from controlplane.planning.nic import NicChoice
    from controlplane.recipes import Recipe

    target = NicChoice.of(target, None, None, None, hardware_meters=hardware_meters).target
    nf = Recipe(name, configuration.gather(config_file, assignments or [])).build()
    files = building.files_of(nf, target, hardware_meters=hardware_meters)
    building.save(files, output)
    if as_json:
        display.print_json({"target": target, "folder": str(output), "files": list(files)})
    elif target == "doca":
        print(f"Wrote {len(files)} files to {output}; nf.c has the NF's own part. There, run:")
        print("  meson setup build && meson compile -C build")
        print("Without the DOCA SDK, add -Dmodel=true to `meson setup`.")
    else:
        print(f"Wrote {output / next(iter(files))}")
