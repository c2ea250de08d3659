"""`lateen inject`."""

import logging
from typing import Annotated

import typer

from controlplane.cli import display, emulation, options, remote

log = logging.getLogger("lateen")


@remote.command
def inject(
    connect: remote.Connect,
    name: remote.Name,
    capture: Annotated[
        str,
        typer.Argument(metavar="CAPTURE", help="A pcap or pcapng file, or - for standard input."),
    ],
    output: options.Forwarded = None,
    as_json: options.Json = False,
) -> None:
    """Run a capture through a deployment. Its state changes, but no packet leaves by a port."""
    from controlplane.runtime.playback import play
    from testbed.files import check_files
    from testbed.remote import RemoteEngine

    size = check_files([capture], [output] if output else [])
    with connect() as client, display.progress_bar(name, size or None) as progress:
        engine = RemoteEngine(client, name, wants_frames=bool(output))
        summary = play(engine, [capture], output, expected_size=size or 0, progress=progress)
        residency = client.deployment(name).residency
    reading = residency and residency.emulation
    for warning in summary.warnings:
        log.warning("%s", warning)
    fates = display.fates(summary.packets, summary.drops, forwarded_to=output)
    text = f"{name} on {engine.target}: {summary.seconds:.3f} s (measured)\n{fates}"
    if residency:
        text += f"\n  completed on the NIC: {display.share(summary.on_nic, summary.packets)}"
    text += f"\n\n{emulation.text(reading)}" if reading else ""
    document = summary.as_json() | emulation.document(reading)
    display.print_result(document if as_json else text, output)
