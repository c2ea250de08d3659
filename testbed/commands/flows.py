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
            "--output",
            "-o",
            metavar="OUT",
            help="A .csv, .jsonl or .ipfix. By default, standard output.",
        ),
    ] = "-",
    form: Annotated[
        str | None,
        typer.Option(
            "--format", metavar="F", help="csv, jsonl or ipfix. By default, by OUT's name."
        ),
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
    from dataplane.loading import configuration
    from dataplane.output import is_standard_output
    from testbed import flows as meter
    from testbed.files import check_files

    settings = configuration.gather(config_file, assignments or [])
    check_files([], [output], [config_file])
    is_streamed = is_standard_output(output)
    result = meter.flows(
        captures,
        settings,
        None if as_json and is_streamed else output,
        target,
        format=form,
        progress=lambda size: display.progress_bar("flows", None if is_streamed else size),
    )
    for warning in result.warnings:
        log.warning("%s", warning)
    if as_json:
        display.print_json({key: value for key, value in vars(result).items() if value is not None})
    else:
        log.info("%s packets, %s flows", f"{result.packets:,}", f"{result.flows:,}")
