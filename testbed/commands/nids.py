"""`lateen nids train`."""

import logging
from typing import Annotated

import typer

from controlplane.cli import display, options
from controlplane.cli.nids import app

__all__ = ["app"]

log = logging.getLogger("lateen")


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
    from controlplane.nids import training
    from dataplane.ports.capture.output import whole_file
    from testbed.replay import check_files
    from testbed.training import lessons_in

    budget, size = (
        options.share_in(false_alarms, "--false-alarms", 0.5),
        check_files(captures, [output]),
    )
    with display.progress_bar("train", size) as progress:
        lessons, summary = lessons_in(captures, progress)
        model = training.train(lessons, budget, seed)
    with whole_file(output) as file:
        file.write(model.encoded())
    warnings = summary.warnings + training.doubts(lessons)
    for warning in warnings:
        log.warning("%s", warning)
    document = {"model": output, "packets": summary.packets, "windows": model.windows}
    document |= {"false_alarms": budget, "threshold": model.forest.destinations.threshold}
    text = f"{output}: learnt from {summary.packets:,} packets, in {model.windows:,} windows"
    display.print_result(
        document | {"warnings": warnings} if as_json else text, stdout_is_taken=output == "-"
    )
