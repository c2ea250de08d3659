"""`lateen replay`."""

import logging
import os
import stat
import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from controlplane.cli import display, emulation, options

if TYPE_CHECKING:
    from testbed.replay import Outcome, Outputs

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
    entries: options.Entries = None,
    output: options.Forwarded = None,
    inputs: options.PortInputs = None,
    port_outputs: options.PortOutputs = None,
    dropped: options.Dropped = None,
    report: Annotated[
        str | None,
        typer.Option(metavar="OUT", help="An HTML page of rates, drops, tables and top flows."),
    ] = None,
    trace: options.Traced = None,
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
    more: options.TargetOptions = None,
    two_way: options.TwoWay = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Run captures through an NF, and count what becomes of each packet."""
    from dataplane.loading.configured import ConfiguredNf
    from dataplane.targets.choice import TargetChoice
    from testbed.port_files import PortFiles
    from testbed.replay import Outputs, Session

    by_port = PortFiles.of_options(inputs, port_outputs)
    settings = options.settings(config_file, assignments, entries)
    configured = ConfiguredNf(name, settings, ports=by_port.port_map())
    captures = captures or (["-"] if not inputs and _input_is_piped() else [])
    outputs = Outputs(output, dropped, report, trace or (), by_port)
    size = outputs.check(captures, configured, config_file, plan)
    flags = {"nic_entries": nic_entries, "cores": cores, "hardware_meters": hardware_meters}
    choice = TargetChoice.of(target, options.of_target(more, **flags), plan)
    session = Session(
        configured.build, choice, seed, workers, two_way=two_way, policy=policy, size=size
    )
    if not (sources := by_port.sources(configured.ports, captures)):
        log.info("No capture was given, so this replays a generated sample.")
    outcome = session.play(name, sources, outputs, size, partial(display.progress_bar, name))
    for warning in outcome.summary.warnings:
        log.warning("%s", warning)
    title = f"{name} on {choice.name}" + f", {outcome.workers} workers" * (outcome.workers > 1)
    text = partial(_text, title, outcome, outputs, choice.kind.emulated_by)
    display.print_result(vars(outcome.result()) if as_json else text(), *outputs.files)


def _input_is_piped() -> bool:
    mode = os.fstat(sys.stdin.fileno()).st_mode if sys.stdin else 0
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


def _text(title: str, outcome: "Outcome", outputs: "Outputs", emulated_by: str) -> str:
    summary, parts = outcome.summary, []
    for number, way in outcome.traces.items():
        from controlplane.cli.traces import as_text

        parts.append(as_text(number, way))
    rate = summary.packets / summary.seconds / 1e6
    fates = display.fates(
        summary.packets, summary.drops, forwarded_to=outputs.forwarded, dropped_to=outputs.dropped
    )
    fates += display.departures(summary.copies, summary.dropped_copies, summary.ports)
    heading = f"{title}: {summary.seconds:.3f} s, {rate:.3g} million packets/s (measured)"
    parts.append(f"{heading}\n{fates}")
    if outcome.offload_tables is not None:
        held = [table for table in outcome.offload_tables if table["installs"] or table["resident"]]
        on_nic = f"completed on the NIC: {display.share(summary.on_nic, summary.packets)}"
        on_nic += f" (emulated: {emulated_by})" * bool(emulated_by)
        parts.append(f"{on_nic}\n{display.records(held)}" if held else on_nic)
    parts += [emulation.text(outcome.reading)] if outcome.reading else []
    parts += (f"{name}\n{display.records(rows)}" for name, rows in outcome.report.items() if rows)
    parts += [f"The report is in {outputs.page}"] * bool(outputs.page)
    return "\n\n".join(parts)
