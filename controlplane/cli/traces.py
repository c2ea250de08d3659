"""`lateen trace`, and a packet's trace as text."""

import logging
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from controlplane.cli import display, options, remote

if TYPE_CHECKING:
    from controlplane.client import Trace

log = logging.getLogger("lateen")


@remote.command
def trace(
    connect: remote.Connect,
    name: remote.Name,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Only to or from it. It may be a prefix.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Only to or from it.")
    ] = None,
    protocol: Annotated[str | None, typer.Option(metavar="P", help="A name or a number.")] = None,
    dropped: Annotated[bool, typer.Option("--dropped", help="Only what is dropped.")] = False,
    count: Annotated[
        int, typer.Option(metavar="N", min=1, max=100, help="Stop after so many.")
    ] = 5,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", min=0, max=10**6, help="Stop after so long.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show the way of the next few packets through a deployment."""
    documents = []
    with connect() as client:
        traces = client.trace(
            name,
            host=host,
            port=port,
            protocol=protocol,
            dropped=dropped,
            count=count,
            seconds=seconds,
        )
        log.info("Tracing.")
        for number, way in enumerate(traces, 1):
            documents.append({"packet": number} | asdict(way))
            if not as_json:
                print(as_text(number, way), end="\n\n", flush=True)
    if as_json:
        display.print_json({"traces": documents})
    elif not documents:
        print("No such packet came.")


def as_text(number: int, way: "Trace") -> str:
    from dataplane import SECOND
    from dataplane.language.showing import show_fields

    seconds, nanoseconds = divmod(way.time, SECOND)
    when = f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}.{nanoseconds:09} UTC"
    headers = [(f"    {name}", show_fields(fields)) for name, fields in way.headers.items()]
    origin = "" if way.ingress_port is None else f" from port {way.ingress_port}"
    lines = [f"Packet {number:,}: {way.length:,} bytes{origin} at {when}", "  headers"]
    lines += [display.table(headers) or "    none that the parser knows", "  state"]
    place = None
    for step in way.steps:
        lines += [f"    {step.at}: {step.source}"] * (step.at != place)
        lines.append(f"      {step.state}: {step.what}")
        place = step.at
    lines += ["    no table was used"] * (not way.steps)
    if way.reason is None:
        changes = [(f"    {name}", _change(*values)) for name, values in way.changes.items()]
        lines += ["  changed fields", display.table(changes) or "    none"]
    lines.append(f"  verdict: {way.verdict}{_fate(way.egress_port, way.reason)}")
    lines += [f"    {way.at}: {way.source}"] * bool(way.at)
    lines += [f"    because {way.cause}"] * bool(way.cause)
    lines += (
        f"  {'mirrored' if copy['is_mirrored'] else 'copy'}: {copy['length']:,} bytes"
        + _fate(copy["port"], copy["reason"] and f"dropped: {copy['reason']}")
        for copy in way.copies
    )
    lines += [
        "  It was traced just after it had passed, so its steps may show its own effects."
    ] * way.is_late
    return "\n".join(lines)


def _fate(port: int | None, reason: str | None) -> str:
    return f" by port {port}" * (port is not None) + f" ({reason})" * bool(reason)


def _change(old: str | None, new: str | None) -> str:
    return "removed" if new is None else f"added: {new}" if old is None else f"{old} -> {new}"
