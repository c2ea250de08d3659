"""The arguments and options that several subcommands take."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

Function = Annotated[
    str,
    typer.Argument(
        metavar="NF",
        help="A name from `lateen list`, file.py[:Class], program.p4, or a chain: NF,NF.",
    ),
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE", help="Settings, in YAML or JSON.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting; it overrides the file."),
]
Entries = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE", help="For a P4 program: simple_switch_CLI commands, or runtime JSON."
    ),
]
Forwarded = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="OUT", help="A .pcap or .pcapng of what is forwarded."),
]
PortInputs = Annotated[
    list[str] | None,
    typer.Option("--in", metavar="PORT=CAPTURE", help="Packets from a port, merged by time."),
]
PortOutputs = Annotated[
    list[str] | None,
    typer.Option("--out", metavar="PORT=FILE", help="A capture of what leaves by a port."),
]
Dropped = Annotated[
    str | None,
    typer.Option(metavar="OUT", help="A .pcapng of what is dropped, with reasons as comments."),
]
Traced = Annotated[
    list[int] | None,
    typer.Option(metavar="N", min=1, help="Show the way of packet N, counting from 1."),
]
Target = Annotated[
    str | None,
    typer.Option(metavar="T", help="One from `lateen list`. By default soft, or the plan's."),
]
NicEntries = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=0,
        max=1 << 21,
        help="The flows that a NIC tier holds; on xdp and doca, 65,536.",
    ),
]
NicCores = Annotated[
    int | None, typer.Option("--cores", metavar="N", min=1, help="The NIC's cores, on nfp.")
]
HardwareMeters = Annotated[
    bool, typer.Option("--hardware-meters", help="On doca, let the switch police; it is not exact.")
]
TargetOptions = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="KEY=VALUE", help="Another option of the target."),
]
PlanFile = Annotated[
    Path | None, typer.Option("--plan", metavar="FILE", help="A plan that `lateen plan` saved.")
]
TwoWay = Annotated[bool, typer.Option("--two-way", help="Address each reply to what the NF sent.")]
Workers = Annotated[
    int, typer.Option(metavar="N", min=1, max=32, help="Cores to split the flows between.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


def settings(
    config_file: Path | None, assignments: list[str] | None, entries: list[str] | None
) -> dict[str, Any]:
    from dataplane.loading.configuration import gather

    return gather(config_file, assignments or []) | ({"entries": entries} if entries else {})


def of_target(assignments: list[str] | None, **flags: object) -> dict[str, Any]:
    """`--option`, and those of the target's options that have flags and were given."""
    from dataplane.loading.configuration import gather

    given = {key: value for key, value in flags.items() if value is not None and value is not False}
    return gather(None, assignments or [], "--option") | given


def default_name(program: str) -> str:
    """For a deployment or a hook that has no --name."""
    stem = Path(re.sub(r"(?i)\.p4$", "", program.rpartition(".py")[0] or program)).name
    return re.sub(r"[^A-Za-z0-9._]+", "-", stem).lower()


def share_in(text: str, option: str, most: float = 1) -> float:
    from dataplane import LateenError

    try:
        share = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= most:
        raise LateenError(f"{option} is from 0 to {most:.0%}, such as 5% or 0.05, not `{text}`")
    return share
