"""`lateen flush`."""

from typing import Annotated

import typer

from controlplane.cli import display, options, remote
from controlplane.cli.state import read_entry


@remote.command
def flush(
    connect: remote.Connect,
    name: remote.Name,
    wanted: Annotated[
        list[str],
        typer.Argument(
            metavar="FIELD=VALUE...",
            help="A value, prefix or range. `host` is any address of a flow, and `port` any port.",
        ),
    ],
    table: Annotated[
        str, typer.Option("--table", metavar="TABLE", help="By default, every table of flows.")
    ] = "",
    as_json: options.Json = False,
) -> None:
    """End the flows that a filter matches."""
    fields = read_entry(" ".join(wanted))
    with connect() as client:
        flushed = client.flush(name, table, **fields)
    lines = (f"{table}: {count:,} flushed" for table, count in flushed.items())
    display.print_result({"flushed": flushed} if as_json else "\n".join(lines))
