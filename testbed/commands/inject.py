"""`lateen inject`."""

import logging
from collections import deque
from contextlib import ExitStack
from dataclasses import asdict
from itertools import starmap
from typing import Annotated

import typer

from controlplane.cli import display, emulation, options, remote

log = logging.getLogger("lateen")


@remote.command
def inject(
    connect: remote.Connect,
    name: remote.Name,
    capture: Annotated[
        str | None,
        typer.Argument(metavar="CAPTURE", help="A pcap or pcapng file, or - for standard input."),
    ] = None,
    output: options.Forwarded = None,
    inputs: options.PortInputs = None,
    port_outputs: options.PortOutputs = None,
    dropped: options.Dropped = None,
    trace: options.Traced = None,
    as_json: options.Json = False,
) -> None:
    """Run a capture through a deployment. Its state changes, but no packet leaves by a port."""
    from controlplane.cli.traces import as_text
    from controlplane.runtime.playback import Passage, play
    from dataplane import LateenError
    from dataplane.output import whole_file
    from dataplane.ports.capture.annotated import check_annotated
    from testbed.files import check_files
    from testbed.outlets import Outlets
    from testbed.port_files import PortFiles
    from testbed.remote import RemoteEngine
    from testbed.watching.dropped import DroppedWriter

    by_port, others = PortFiles.of_options(inputs, port_outputs), [*filter(None, [capture])]
    if not (captures := by_port.captures(others)):
        raise LateenError("there is nothing to inject. Give a capture, or --in PORT=CAPTURE.")
    written = [*filter(None, (output, dropped)), *(file for _, file in by_port.outputs)]
    size = check_files(captures, written)
    check_annotated(dropped or "")
    with ExitStack() as stack:
        client = stack.enter_context(connect())
        progress = stack.enter_context(display.progress_bar(name, size or None))
        engine = RemoteEngine(
            client,
            name,
            wants_frames=bool(output or by_port),
            traced=trace or (),
            has_ports=bool(inputs),
        )
        ports = engine.ports if engine.ports.is_live else by_port.port_map()
        if not ports.is_live and any(ports.roles.values()):
            raise LateenError(f"`{name}` has no ports with roles, so name each by its number")
        passage: Passage = engine.passage
        if dropped:
            writer = DroppedWriter(
                passage, engine.reasons, stack.enter_context(whole_file(dropped))
            )
            passage = writer.passage
        outlets = Outlets(passage, ports, by_port.files_by_port(ports), stack, deque())
        sources, passage = by_port.sources(ports, others), outlets.passage
        summary = play(
            engine, sources, output, expected_size=size or 0, progress=progress, passage=passage
        )
        outlets.finish(summary, engine.reasons)
        summary.ports = summary.ports if by_port or engine.has_ways else {}
        if dropped:
            writer.finish()
        residency = client.deployment(name).residency
    reading = residency and residency.emulation
    if untraced := set(trace or ()).difference(engine.traces):
        summary.warnings.append(
            f"there is no packet {min(untraced):,} to trace: there were {summary.packets:,}"
        )
    for warning in summary.warnings:
        log.warning("%s", warning)
    fates = display.fates(summary.packets, summary.drops, forwarded_to=output, dropped_to=dropped)
    fates += display.departures(summary.copies, summary.dropped_copies, summary.ports)
    text = f"{name} on {engine.target}: {summary.seconds:.3f} s (measured)\n{fates}"
    if residency:
        text += f"\n  completed on the NIC: {display.share(summary.on_nic, summary.packets)}"
    text += f"\n\n{emulation.text(reading)}" if reading else ""
    document = summary.as_json() | emulation.document(reading)
    document["traces"] = [{"packet": number} | asdict(way) for number, way in engine.traces.items()]
    text = "\n\n".join([*starmap(as_text, engine.traces.items()), text])
    display.print_result(document if as_json else text, *written)
