"""`lateen call`."""

from typing import Annotated

import typer

from controlplane.cli import display, options, remote


@remote.command
def call(
    connect: remote.Connect,
    name: remote.Name,
    command: Annotated[str, typer.Argument(metavar="COMMAND", help="One of its controller's.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE...]")] = None,
    as_json: options.Json = False,
) -> None:
    """Run a command of a deployment's controller."""
    from dataplane.loading import configuration

    given = configuration.gather(None, arguments or [], "a command")
    with connect() as client:
        result = client.call(name, command, **given)
    if isinstance(result, str) and not as_json:
        print(result)
    elif as_json or result is not None:
        display.print_json(result)
