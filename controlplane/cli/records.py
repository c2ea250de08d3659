"""`lateen records`."""

import json
import logging
from itertools import islice
from typing import Annotated

import typer

from controlplane.cli import remote

log = logging.getLogger("lateen")


@remote.command
def records(
    connect: remote.Connect,
    name: remote.Name,
    queue: Annotated[str, typer.Argument(metavar="[QUEUE]", help="By default, all.")] = "",
    count: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Stop after so many.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object to a line.")] = False,
) -> None:
    """Show the records that an NF emits, until Ctrl-C."""
    with connect() as client:
        emitted = client.records(name, queue)
        log.info("Watching.")
        for each in islice(emitted, count):
            if each.missed:
                log.warning("%s records were missed", f"{each.missed:,}")
            words = (f"{key}={value}" for key, value in each.fields.items() if key != "time")
            text = " ".join((each.fields["time"], each.queue, *words))
            print(
                json.dumps({"queue": each.queue, "fields": each.fields}) if as_json else text,
                flush=True,
            )
