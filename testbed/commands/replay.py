"""`lateen replay`."""

import logging
import os
import stat
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from controlplane.cli import display, emulation, options

if TYPE_CHECKING:
    from testbed.session import Outcome, Outputs

log = logging.getLogger("lateen")


def replay(
    name: options.Function,
    captures: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[CAPTURE...]",
            help="pcap or pcapng files, or - for standard input. "
            "With none: what is piped in, or else a generated sample.",
        ),
    ] = None,
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    output: options.Forwarded = None,
    dropped: Annotated[
        str | None,
        typer.Option(metavar="OUT", help="A .pcapng of what is dropped, with reasons as comments."),
    ] = None,
    report: Annotated[
        str | None,
        typer.Option(metavar="OUT", help="An HTML page of rates, drops, tables and top flows."),
    ] = None,
    trace: Annotated[
        list[int] | None,
        typer.Option(metavar="N", min=1, help="Show the way of packet N, counting from 1."),
    ] = None,
    target: options.Target = None,
    workers: options.Workers = 1,
    nic_entries: options.NicEntries = None,
    cores: options.NicCores = None,
    plan: options.PlanFile = None,
    policy: Annotated[
        str | None,
        typer.Option(metavar="P", help="What the NIC holds: benefit, lru or first-come."),
    ] = None,
    hardware_meters: options.HardwareMeters = False,
    two_way: options.TwoWay = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Run captures through an NF, and count what becomes of each packet."""
    from controlplane import configuration
    from controlplane.planning.nic import NicChoice
    from controlplane.recipes import Recipe
    from dataplane import LateenError
    from testbed.replay import check_files
    from testbed.session import Outputs, Session

    recipe = Recipe(name, configuration.gather(config_file, assignments or []))
    if dropped and dropped.lower().removesuffix(".gz").endswith((".pcap", ".cap")):
        raise LateenError(f"{dropped}: pcap cannot hold the reasons. Name it .pcapng instead.")
    captures = captures or (["-"] if _input_is_piped() else [])
    written = [file for file in (output, dropped, report) if file]
    size = check_files(captures, written, read_too=config_file)
    nic = NicChoice.of(target, plan, nic_entries, cores, hardware_meters=hardware_meters)
    session = Session(recipe.build, nic, seed, workers, two_way=two_way, policy=policy)
    if size is not None:
        session.plan_for(captures or [_sample()])
    if not captures:
        log.info("No capture was given, so this replays a generated sample.")
    outputs = Outputs(output, dropped, report, trace or ())
    with display.progress_bar(name, size or None) as progress:
        outcome = session.play(name, captures or [_sample()], outputs, size or 0, progress)
    for warning in outcome.summary.warnings:
        log.warning("%s", warning)
    workers = session.engine.workers
    title = f"{name} on {nic.target}" + f", {workers} workers" * (workers > 1)
    result = _document(outcome, workers) if as_json else _text(title, outcome, outputs)
    display.print_result(result, stdout_is_taken="-" in written)


def _input_is_piped() -> bool:
    mode = os.fstat(sys.stdin.fileno()).st_mode if sys.stdin else 0
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


def _sample() -> Any:
    from testbed.traffic import SAMPLE

    return SAMPLE.batches()


def _document(outcome: "Outcome", workers: int) -> dict[str, Any]:
    return outcome.summary.as_json() | {
        "workers": workers,
        "residency": outcome.shelves,
        **emulation.document(outcome.reading),
        "report": outcome.report,
        "traces": [{"packet": number} | asdict(way) for number, way in outcome.traces.items()],
    }


def _text(title: str, outcome: "Outcome", outputs: "Outputs") -> str:
    summary, parts = outcome.summary, []
    for number, way in outcome.traces.items():
        from testbed.watching.traces import as_text

        parts.append(as_text(number, way))
    rate = summary.packets / summary.seconds / 1e6
    fates = display.fates(
        summary.packets, summary.drops, forwarded_to=outputs.forwarded, dropped_to=outputs.dropped
    )
    heading = f"{title}: {summary.seconds:.3f} s, {rate:.3g} million packets/s (measured)"
    parts.append(f"{heading}\n{fates}")
    if outcome.shelves is not None:
        held = [shelf for shelf in outcome.shelves if shelf["installs"] or shelf["resident"]]
        on_nic = f"completed on the NIC: {display.share(summary.on_nic, summary.packets)}"
        on_nic += " (emulated: a model of DOCA Flow)" * title.endswith(" on doca")
        parts.append(f"{on_nic}\n{display.records(held)}" if held else on_nic)
    parts += [emulation.text(outcome.reading)] if outcome.reading else []
    parts += (f"{name}\n{display.records(rows)}" for name, rows in outcome.report.items() if rows)
    parts += [f"The report is in {outputs.page}"] * bool(outputs.page)
    return "\n\n".join(parts)
