"""`lateen capture`."""

import logging
import signal
import threading
from itertools import islice
from typing import Annotated

import typer

from controlplane.cli import display, hooks, options, remote

log = logging.getLogger("lateen")


@remote.command
def capture(
    connect: remote.Connect,
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="OUT", help="A .pcapng, or - for standard output."),
    ],
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A deployment; or give -i or --hook.")
    ] = None,
    interface: hooks.Interface = None,
    at: hooks.At = None,
    hook: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Take the samples of a hook that is attached."),
    ] = None,
    every: Annotated[int | None, typer.Option(metavar="N", help="One packet in so many.")] = None,
    host: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Only to or from it.")] = None,
    port: Annotated[int | None, typer.Option(metavar="N", help="Only to or from it.")] = None,
    dropped: Annotated[
        bool, typer.Option("--dropped", help="Only what the deployment drops.")
    ] = False,
    count: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Stop after so many.")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", min=0, max=10**6, help="Stop after so long.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write sampled packets as pcapng, until Ctrl-C. A drop's reason is its comment."""
    from dataplane import LateenError
    from dataplane.output import is_standard_output, whole_file
    from dataplane.ports.batch import Frame
    from dataplane.ports.capture.annotated import (
        INBOUND,
        OUTBOUND,
        AnnotatedWriter,
        check_annotated,
    )
    from dataplane.signals import ending_signals

    given = {"every": every, "host": host, "port": port, "dropped": dropped or None}
    settings = {key: value for key, value in given.items() if value is not None}
    if sum(map(bool, (name, interface, hook))) != 1:
        raise LateenError("give one of: a deployment's name, -i INTERFACE, or --hook NAME")
    if hook and (settings or at):
        raise LateenError("with --hook, the hook itself chooses the packets")
    if dropped and interface:
        raise LateenError("--dropped is for a deployment")
    check_annotated(output)
    place, written = hooks.place_of(name, interface, at), 0
    is_streamed = is_standard_output(output)
    with (
        connect() as client,
        whole_file(output) as file,
        client.hooks.capture(hook, settings, **place) as samples,
    ):
        for number in ending_signals():
            signal.signal(number, lambda *_: threading.Thread(target=samples.close).start())
        if seconds is not None:
            signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001))
        log.info("Capturing.")
        writer = AnnotatedWriter(file)
        for each in islice(samples, count):
            direction = 0 if name else OUTBOUND if each.outgoing else INBOUND
            writer.write(
                Frame(each.frame, each.time_ns, wire=each.wire_length), each.reason, direction
            )
            written += 1
            if is_streamed:
                file.flush()
        writer.finish()
    text = f"{written:,} packets written to {output}; {samples.lost:,} lost"
    result = {"packets": written, "lost": samples.lost}
    display.print_result(dict(result) if as_json else text, output)
