"""`lateen flows`."""

import logging
from typing import Annotated

import typer

from controlplane.cli import display, options

log = logging.getLogger("lateen")


def flows(
    captures: Annotated[
        list[str],
        typer.Argument(metavar="CAPTURE...", help="pcap or pcapng files, or - for standard input."),
    ],
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="OUT", help="A .csv or .jsonl. By default, standard output."
        ),
    ] = "-",
    form: Annotated[
        str | None,
        typer.Option("--format", metavar="F", help="csv or jsonl. By default, as OUT's name says."),
    ] = None,
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    target: options.Target = None,
    as_json: Annotated[
        bool,
        typer.Option(
            "--json", help="Print one JSON document: the counts, and without -o the flows."
        ),
    ] = False,
) -> None:
    """Write each two-way flow of a capture, with CICFlowMeter's features."""
    import io
    import json
    from contextlib import nullcontext

    from controlplane import configuration
    from controlplane.nids.export import PACKETS_AT_ONCE, FlowWriter
    from dataplane import LateenError, targets
    from dataplane.ports.capture.output import whole_file
    from nf.flowmeter import FlowMeter
    from testbed.replay import check_files, replay

    is_named_json = output.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))
    form = (form or ("jsonl" if is_named_json else "csv")).strip().lower()
    if form not in ("csv", "jsonl", "json"):
        raise LateenError(f"--format is csv or jsonl, not `{form}`")
    settings = configuration.gather(config_file, assignments or [])
    config = FlowMeter.Config.model_validate(configuration.check(FlowMeter, settings))
    meter = FlowMeter(config.model_copy(update={"records": config.flows + PACKETS_AT_ONCE}))
    size = check_files(captures, [output], read_too=config_file)
    engine = targets.start(meter, target or "soft")
    held = io.BytesIO() if as_json and output == "-" else None
    with (
        nullcontext(held) if held else whole_file(output) as file,
        display.progress_bar("flows", None if output == "-" else size) as progress,
    ):
        writer = FlowWriter(meter, engine, file, as_json=form != "csv" or bool(held))
        summary = replay(engine, captures, None, writer.process, progress=progress)
        writer.finish()
    if alone := meter.unfollowed[0].packets:
        summary.warnings.append(
            f"{alone:,} packets found no room among {config.flows:,} flows, and have a row each. "
            f"Try --set flows={4 * config.flows}."
        )
    for warning in (*summary.warnings, *engine.warnings):
        log.warning("%s", warning)
    if as_json:
        document = {"packets": summary.packets, "flows": writer.flows, "warnings": summary.warnings}
        rows = {"rows": list(map(json.loads, held.getvalue().splitlines()))} if held else {}
        display.print_json(document | rows)
    else:
        log.info("%s packets, %s flows", f"{summary.packets:,}", f"{writer.flows:,}")
