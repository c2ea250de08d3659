"""`lateen backend`."""

import logging
import time
from typing import TYPE_CHECKING, Annotated

import typer

from controlplane.cli import display, options, remote

if TYPE_CHECKING:
    from controlplane.client import Client
    from nf.balancing.editing import Verb

log = logging.getLogger("lateen")
app = typer.Typer(help="Add, drain or remove a load balancer's backend.", no_args_is_help=True)

Backend = Annotated[str, typer.Argument(metavar="BACKEND", help="ADDRESS, or ADDRESS:PORT.")]
Service = Annotated[
    str | None,
    typer.Option(
        "--service",
        metavar="VIP:PORT",
        help="With /udp or the like if need be. By default, those that have the backend.",
    ),
]
Wait = Annotated[bool, typer.Option("--wait", help="Return once it has no open connection.")]
_ATTEMPTS, _POLLING = 100, 0.5
_DONE = {"add": "active", "drain": "draining", "remove": "removed"}


@app.command("add")
@remote.command
def add(
    connect: remote.Connect,
    name: remote.Name,
    backend: Backend,
    service: Service = None,
    weight: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Its share.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Give a backend new connections. One that is draining becomes active again."""
    with connect() as client:
        _show(client, name, _change(client, name, "add", backend, service, weight), "add", as_json)


@app.command("drain")
@remote.command
def drain(
    connect: remote.Connect,
    name: remote.Name,
    backend: Backend,
    service: Service = None,
    wait: Wait = False,
    as_json: options.Json = False,
) -> None:
    """Give a backend no new connections. It keeps those that it has."""
    with connect() as client:
        names = _change(client, name, "drain", backend, service)
        _show(client, name, names, "drain", as_json, wait=wait)


@app.command("remove")
@remote.command
def remove(
    connect: remote.Connect,
    name: remote.Name,
    backend: Backend,
    service: Service = None,
    wait: Wait = False,
    as_json: options.Json = False,
) -> None:
    """Take a backend out of the settings. Its TCP connections go on, and its UDP flows move."""
    with connect() as client:
        names = _change(client, name, "remove", backend, service)
        _show(client, name, names, "remove", as_json, wait=wait)


def _change(
    client: "Client",
    name: str,
    verb: "Verb",
    backend: str,
    service: str | None,
    weight: int | None = None,
) -> list[tuple[str, str]]:
    """It tries again if someone else has changed the settings meanwhile."""
    from controlplane.client import ControlError
    from nf.balancing.editing import edited

    attempts = 0
    while True:
        deployment, attempts = client.deployment(name), attempts + 1
        settings, names = edited(deployment.settings or {}, verb, backend, service, weight)
        try:
            change = client.update(name, settings=settings, if_revision=deployment.revision)
        except ControlError as error:
            if error.code.name != "ABORTED" or attempts == _ATTEMPTS:
                raise
        else:
            for warning in change.warnings:
                log.warning("%s", warning)
            return names


def _show(
    client: "Client",
    name: str,
    names: list[tuple[str, str]],
    verb: str,
    as_json: bool,
    *,
    wait: bool = False,
) -> None:
    while True:
        report = client.report(name).items()
        found = {
            (row["service"], row["backend"]): row
            for title, rows in report
            if title.endswith("backends")
            for row in rows
        }
        blank = {"status": _DONE[verb], "open": 0}
        rows = [
            {"service": pair[0], "backend": pair[1]} | {k: found.get(pair, blank)[k] for k in blank}
            for pair in names
        ]
        if not (wait and any(row["open"] for row in rows)):
            break
        time.sleep(_POLLING)
    display.print_result({"backends": rows} if as_json else display.records(rows, most=len(rows)))
