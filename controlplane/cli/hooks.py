"""`lateen hook`."""

from dataclasses import asdict
from typing import Annotated

import typer

from controlplane.cli import display, options, remote

app = typer.Typer(help="Watch an interface or a deployment with eBPF.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The hook.")]
Deployment = Annotated[
    str | None, typer.Option("--deployment", "-d", metavar="NAME", help="Watch this deployment.")
]
Interface = Annotated[
    str | None, typer.Option("--interface", "-i", metavar="NAME", help="Watch this interface.")
]
At = Annotated[
    str | None,
    typer.Option("--at", metavar="POINT", help="On an interface: tc, the default, or xdp."),
]
_PREVIEW = 20


def place_of(deployment: str | None, interface: str | None, at: str | None) -> dict[str, str]:
    given = {"deployment": deployment, "interface": interface, "at": at}
    return {key: value for key, value in given.items() if value}


@app.command("add")
@remote.command
def add(
    connect: remote.Connect,
    program: Annotated[
        str, typer.Argument(metavar="PROGRAM", help="flows, drops, sample, or file.py[:Class].")
    ],
    deployment: Deployment = None,
    interface: Interface = None,
    at: At = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="By default, the program's.")
    ] = None,
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Attach a hook."""
    from dataplane.loading import configuration

    settings = configuration.gather(config_file, assignments or [])
    name = name or options.default_name(program)
    with connect() as client, display.waiting(f"Compiling {program}"):
        hook = client.hooks.attach(program, name, settings, **place_of(deployment, interface, at))
    display.print_result(asdict(hook) if as_json else f"{name} attached")


@app.command("list")
@remote.command
def list_hooks(connect: remote.Connect, as_json: options.Json = False) -> None:
    """List the hooks, with the packets that they have seen and the events that they have lost."""
    with connect() as client:
        hooks = list(map(asdict, client.hooks))
    text = display.records(hooks, most=len(hooks)) if hooks else "There are no hooks."
    display.print_result({"hooks": hooks} if as_json else text)


@app.command("show")
@remote.command
def show(
    connect: remote.Connect,
    name: Name,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=1 << 26, help="The most entries of each table."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show what a hook has counted."""
    with connect() as client:
        tables = client.hooks.read(name, limit or (None if as_json else _PREVIEW))
        counts = next((asdict(hook) for hook in client.hooks if hook.name == name), {})
    if as_json:
        display.print_json(counts | {"tables": {k: asdict(table) for k, table in tables.items()}})
        return
    lost = counts.get("lost_entries", 0) + counts.get("lost_samples", 0)
    print(f"{name}: {counts.get('packets', 0):,} packets seen, {lost:,} events lost")
    for title, table in tables.items():
        print(f"\n{title}: {len(table.entries):,} of {table.total:,} entries")
        if table.entries:
            print(display.records(table.entries, most=len(table.entries)))


@app.command("remove")
@remote.command
def remove(connect: remote.Connect, name: Name, as_json: options.Json = False) -> None:
    """Detach a hook, and delete its state."""
    with connect() as client:
        client.hooks.detach(name)
    display.print_result({"name": name, "action": "removed"} if as_json else f"{name} removed")
