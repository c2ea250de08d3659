"""`lateen build`."""

from pathlib import Path
from typing import Annotated

import typer

from controlplane.cli import deploying, display, options

#: It shows that a folder's files are a build's, and so may be replaced.
_MARK = ".lateen-build"
_COPYING = (
    "Copy them into the other machine's cache, as its daemon's user: "
    "/var/cache/lateen under systemd, or else ~/.cache/lateen."
)


def build(
    name: options.Function,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")],
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    entries: options.Entries = None,
    target: options.Target = None,
    nic_entries: options.NicEntries = None,
    hardware_meters: options.HardwareMeters = False,
    more: options.TargetOptions = None,
    cpu: Annotated[
        str | None,
        typer.Option(
            metavar="FAMILY",
            help="Compile a deployment for another machine: arm64, x86-64-v2 or x86-64-v3.",
        ),
    ] = None,
    ports: deploying.Ports = None,
    routed: deploying.Routed = False,
    workers: deploying.Workers = None,
    as_json: options.Json = False,
) -> None:
    """Write an NF's generated code, or compile it for another machine."""
    from dataplane import LateenError
    from dataplane.language.port_map import PortMap
    from dataplane.loading.configured import ConfiguredNf
    from dataplane.targets.choice import TargetChoice

    wiring = deploying.read_ports(ports or [])
    given = options.of_target(more, hardware_meters=hardware_meters, nic_entries=nic_entries)
    choice = TargetChoice.of(target, given, is_routed=routed)
    settings = options.settings(config_file, assignments, entries)
    port_map = PortMap([*wiring], is_live=bool(wiring), is_routed=routed)
    configured = ConfiguredNf(name, settings, ports=port_map)
    if cpu is None:
        if not (files := choice.compile(configured.build()).files()):
            raise LateenError(
                f"the {choice.name} target has no code of its own. Choose another --target."
            )
        _save(files, output)
        written, advice = list(files), choice.kind.build_advice
    else:
        from controlplane.runtime.ahead_of_time import compile_for

        _save({}, output)
        compile_for(cpu, output, configured, choice, choice.loop_for(wiring.values()), workers or 1)
        written, advice = sorted(path.name for path in output.glob("*.lateen")), _COPYING
    names = written[0] if len(written) == 1 else f"{len(written)} files"
    result = {"target": choice.name, "folder": str(output), "files": written}
    display.print_result(
        dict(result) if as_json else f"Wrote {names} to {output}. {advice}".strip()
    )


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
