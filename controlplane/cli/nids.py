"""`lateen nids`, but for `train`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from controlplane.cli import display, options, remote

if TYPE_CHECKING:
    from controlplane.client import Rule

log = logging.getLogger("lateen")

app = typer.Typer(help="Train, run and oversee the DDoS defence.", no_args_is_help=True)


@app.command()
@remote.command
def alerts(connect: remote.Connect, name: remote.Name, as_json: options.Json = False) -> None:
    """List a deployment's latest alerts."""
    with connect() as client:
        found = client.defence(name).alerts
    if as_json:
        dated = [
            asdict(a) | {"start": a.start.isoformat(), "last": a.last.isoformat()} for a in found
        ]
        display.print_json({"alerts": dated})
        return
    from controlplane.nids.wording import standouts_text

    rows = [
        {
            "start": f"{a.start.astimezone():%Y-%m-%d %H:%M:%S}",
            "state": "over" if a.is_over else "on",
        }
        | {"attack": a.kind, "victim": a.victim, "sources": a.sources, "dropped": a.dropped}
        | {"stood out": standouts_text(a.standouts)}
        for a in found
    ]
    print(display.records(rows, most=len(rows)) if rows else "There are no alerts.")


@app.command()
@remote.command
def rules(connect: remote.Connect, name: remote.Name, as_json: options.Json = False) -> None:
    """List a deployment's rules."""
    with connect() as client:
        _show("rules", client.defence(name).rules, as_json)


@app.command()
@remote.command
def lift(
    connect: remote.Connect,
    name: remote.Name,
    which: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RULE...]", help="A rule's id, or a victim's address."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Lift every rule.")] = False,
    as_json: options.Json = False,
) -> None:
    """End rules. Their victims get no new ones until their attacks are over."""
    from dataplane import LateenError

    if bool(which) == everything:
        raise LateenError("name some rules or victims, or give --all")
    chosen = [int(each) if each.isdecimal() else each for each in which or ()]
    with connect() as client:
        _show("lifted", client.lift_rules(name, None if everything else chosen), as_json)


@app.command()
def serve(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From `lateen nids train`.")],
    listen: Annotated[
        str, typer.Option(metavar="ADDRESS", help="unix:PATH, HOST:PORT or kafka://BROKER,...")
    ],
    tls_cert: remote.TlsCert = None,
    tls_key: remote.TlsKey = None,
    tls_ca: remote.TlsCa = None,
) -> None:
    """Run a detector, for deployments and replays whose `detector` is this address."""
    import os
    import signal

    # Before any thread starts, so that none of them takes these.
    signal.pthread_sigmask(signal.SIG_BLOCK, endings := {signal.SIGINT, signal.SIGTERM})
    from controlplane.addresses import Tls
    from controlplane.nids.judges import serving
    from controlplane.nids.model import Model

    os.umask(0o077)
    with serving(Model.read(model), listen, Tls.of(tls_cert, tls_key, tls_ca)):
        log.info("Listening on %s.", listen)
        signal.sigwait(endings)


def _show(title: str, found: list["Rule"], as_json: bool) -> None:
    rows = list(map(asdict, found))
    # An id is typed as it is shown, so it has no comma.
    shown = [row | {"id": str(row["id"])} for row in rows]
    text = f"{title}\n{display.records(shown, most=len(rows))}" if rows else "There are no rules."
    display.print_result({title: rows} if as_json else text)
