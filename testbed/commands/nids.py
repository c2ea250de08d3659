"""`lateen nids`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from controlplane.cli import display, options, remote

if TYPE_CHECKING:
    from controlplane.client import Rule

log = logging.getLogger("lateen")

app = typer.Typer(help="Train, run and oversee the DDoS mitigation.", no_args_is_help=True)


@app.command()
@remote.command
def alerts(connect: remote.Connect, name: remote.Name, as_json: options.Json = False) -> None:
    """List a deployment's latest alerts."""
    with connect() as client:
        found = client.mitigation(name).alerts
    if as_json:
        dated = [
            asdict(a) | {"start": a.start.isoformat(), "last": a.last.isoformat()} for a in found
        ]
        display.print_json({"alerts": dated})
        return
    from nf.nids.wording import top_features_text

    rows = [
        {
            "start": f"{a.start.astimezone():%Y-%m-%d %H:%M:%S}",
            "state": "over" if a.is_over else "on",
        }
        | {"attack": a.kind, "victim": a.victim, "sources": a.sources, "dropped": a.dropped}
        | {"stood out": top_features_text(a.top_features)}
        for a in found
    ]
    print(display.records(rows, most=len(rows)) if rows else "There are no alerts.")


@app.command()
@remote.command
def rules(connect: remote.Connect, name: remote.Name, as_json: options.Json = False) -> None:
    """List a deployment's rules."""
    with connect() as client:
        _show("rules", client.mitigation(name).rules, as_json)


@app.command()
@remote.command
def lift(
    connect: remote.Connect,
    name: remote.Name,
    which: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RULE...]", help="A rule's id, or a victim's address or prefix."),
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
    kafka_config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="librdkafka's properties, as for TLS or SASL."),
    ] = None,
) -> None:
    """Run a detector, for deployments and replays whose `detector` is this address."""
    import os
    import signal

    from dataplane.signals import ending_signals

    # Before any thread starts, so that none of them takes these.
    signal.pthread_sigmask(signal.SIG_BLOCK, endings := ending_signals())
    from controlplane.api.addresses import Tls
    from nf.nids.detectors import serving
    from nf.nids.model import Model

    os.umask(0o077)
    with serving(Model.read(model), listen, Tls.of(tls_cert, tls_key, tls_ca), kafka_config):
        log.info("Listening on %s.", listen)
        signal.sigwait(endings)


@app.command()
def train(
    captures: Annotated[
        list[str],
        typer.Argument(metavar="CAPTURE...", help="Benign traffic: a minute or more, both ways."),
    ],
    output: Annotated[str, typer.Option("--output", "-o", metavar="MODEL", help="A JSON file.")],
    false_alarms: Annotated[
        str, typer.Option(metavar="SHARE", help="Of benign windows, those that may raise an alarm.")
    ] = "0.1%",
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Learn what benign traffic looks like."""
    from dataplane.output import whole_file
    from nf.nids import training
    from testbed.files import check_files
    from testbed.training import training_set_of

    budget, size = (
        options.share_in(false_alarms, "--false-alarms", 0.5),
        check_files(captures, [output]),
    )
    training_set, summary = training_set_of(captures, lambda _: display.progress_bar("train", size))
    model = training.train(training_set, budget, seed)
    with whole_file(output) as file:
        file.write(model.encoded())
    warnings = summary.warnings + training.doubts(training_set)
    for warning in warnings:
        log.warning("%s", warning)
    document = {"model": output, "packets": summary.packets, "windows": model.windows}
    document |= {"false_alarms": budget, "threshold": model.forest.destinations.threshold}
    text = f"{output}: learnt from {summary.packets:,} packets, in {model.windows:,} windows"
    display.print_result(document | {"warnings": warnings} if as_json else text, output)


def _show(title: str, found: list["Rule"], as_json: bool) -> None:
    rows = list(map(asdict, found))
    # An id is typed as it is shown, so it has no comma.
    shown = [row | {"id": str(row["id"])} for row in rows]
    text = f"{title}\n{display.records(shown, most=len(rows))}" if rows else "There are no rules."
    display.print_result({title: rows} if as_json else text)
