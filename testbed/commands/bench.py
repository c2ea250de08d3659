"""`lateen bench`."""

import logging
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

import typer

from controlplane.cli import display, options

log = logging.getLogger("lateen")

BENCHMARKS = {
    "wire": "wire:run",
    "nat": "forwarding:nat",
    "natlb": "forwarding:natlb",
    "scale": "forwarding:scale",
    "gtpu": "gtpu:run",
    "language": "language:run",
    "p4": "p4:run",
    "workers": "workers:run",
    "churn": "churn:run",
    "firewall": "rules:run",
    "pressure": "pressure:run",
    "changes": "changes:run",
    "logs": "logs:run",
    "failover": "failover:run",
    "file": "files:run",
    "startup": "startup:run",
    "live": "live:run",
    "tcp": "tcp:run",
    "control": "control:run",
    "xdp": "xdp:run",
    "residency": "residency:run",
    "overload": "overload:run",
    "nids": "nids.quality:run",
    "meter": "nids.metering:run",
    "detector": "nids.detecting:run",
    "netmon": "netmon.suite:run",
    "gnn": "gnn.suite:run",
    "agilio": "planning.hardware:run",
    "model": "planning.accuracy:run",
    "calibration": "planning.calibration:run",
    "planner": "planning.optimality:run",
    "offload": "planning.offload:run",
    "grid": "planning.grid:run",
}


def bench(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help=f"{', '.join(BENCHMARKS)}; or all.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="One small case: a check, not a measurement.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="OUT.svg", help="Draw one benchmark's rows too.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Measure Lateen beside its peers."""
    from dataplane.errors import LateenError, did_you_mean
    from dataplane.output import format_of, whole_file
    from testbed.bench.plots import svg_of
    from testbed.bench.rows import Row, UnavailableError

    if name is not None and name.lower() not in BENCHMARKS:
        raise LateenError(f"there is no benchmark `{name}`. {did_you_mean(name, BENCHMARKS)}")
    if plot and not (name and plot.parent.is_dir()):
        raise LateenError("--plot needs a benchmark's name, and a file in a folder that exists")
    format_of(plot or "", [".svg"])
    chosen = [BENCHMARKS[name.lower()]] if name else BENCHMARKS.values()
    rows: list[Row] = []
    for run in chosen:
        try:
            rows += resolve_name(f"testbed.bench.{run}")(quick)
        except UnavailableError as error:
            if name:
                raise
            log.warning("%s is left out: %s", run.partition(":")[0], error)
    if plot:
        with whole_file(str(plot)) as file:
            file.write(svg_of(rows).encode())
    if as_json:
        display.print_result({"rows": [row.as_json() for row in rows]}, plot)
        return
    lines = [
        (
            row.case + f" ({row.kind})" * (row.kind != "measured"),
            f"{row.ours:.{2 + (row.ours < 1)}f}",
            f"{row.peer:.{2 + (row.peer < 1)}f}",
            row.unit,
            row.peer_name,
            "" if row.ratio is None else f"{row.ratio:.2f}",
            f"{row.ours / row.limit:.0%} of {row.limit:.0f}" if row.limit else row.note,
        )
        for row in rows
    ]
    heading = (
        "case (measured, unless it says not)",
        "ours",
        "peer",
        "unit",
        "peer's name",
        "ratio",
        "",
    )
    if any(row.limit for row in rows):
        heading = (*heading[:-1], "passthrough limit")
    display.print_result(display.table([heading, *lines], right=(1, 2, 5)), plot)
