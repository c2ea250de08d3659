"""`lateen events`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from controlplane.cli import display, options, remote


@remote.command
def events(
    connect: remote.Connect,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="One deployment.")] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Wait for more. With --json, one to a line.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show what has happened to the deployments."""
    documents = []
    with connect() as client:
        for event in client.events(name, past=True, wait=follow):
            document = asdict(event) | {"time": event.time.isoformat()}
            if as_json and not follow:
                documents.append(document)
                continue
            missed = f"({event.missed:,} events were missed)\n" * bool(event.missed)
            text = f"{missed}{event.time.astimezone():%F %T}  {event.deployment}: {event.message}"
            text += f" (by {event.caller})" * bool(event.caller)
            print(json.dumps(document) if as_json else text, flush=True)
    if as_json and not follow:
        display.print_json({"events": documents})
