"""`lateen replay`."""

import logging
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Annotated, Any

import typer

from controlplane.cli import display, options

if TYPE_CHECKING:
    from testbed.replay import Summary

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
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="OUT", help="A .pcap or .pcapng of what is forwarded."
        ),
    ] = None,
    target: options.Target = "soft",
    two_way: Annotated[
        bool, typer.Option("--two-way", help="Address each reply to what the NF sent.")
    ] = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Run captures through an NF, and count what becomes of each packet."""
    from controlplane import catalog, configuration
    from dataplane import targets
    from dataplane.ports.capture import kernels
    from testbed import replay as player
    from testbed.two_way import MAX_FLOWS, TwoWay

    function = catalog.find(name)
    config = configuration.check(function, configuration.gather(config_file, assignments or []))
    captures = captures or (["-"] if _input_is_piped() else [])
    size = player.check_files(captures, output)
    nf = catalog.instantiate(function, config)
    wrapper = TwoWay(nf) if two_way else None
    with ThreadPoolExecutor(1) as background:
        # On a first run, the reader is compiled while the NF is.
        background.submit(kernels.library)
        engine = targets.start(wrapper or nf, target, seed)
    with display.progress_bar(name, size or None) as progress:
        sources = captures or [_sample()]
        summary = player.replay(engine, sources, output, expected_size=size or 0, progress=progress)
    if wrapper and wrapper.forgotten[0].packets:
        summary.warnings.append(
            f"--two-way follows {MAX_FLOWS:,} flows; other replies were left alone"
        )
    for warning in summary.warnings:
        log.warning("%s", warning)
    result = _document(summary) if as_json else _text(name, target, summary, output)
    display.print_result(result, stdout_is_taken=output == "-")


def _input_is_piped() -> bool:
    mode = os.fstat(sys.stdin.fileno()).st_mode if sys.stdin else 0
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


def _sample() -> Any:
    from testbed.traffic import SAMPLE

    log.info("No capture was given, so this replays a generated sample.")
    return SAMPLE.batches()


def _document(summary: "Summary") -> dict[str, Any]:
    return {
        "packets": summary.packets,
        "forwarded": summary.forwarded,
        "dropped": summary.dropped,
        "drops": summary.drops,
        "tiers": {"nic": 0, "host": summary.packets},
        "seconds": round(summary.seconds, 6),
        "warnings": summary.warnings,
    }


def _text(name: str, target: str, summary: "Summary", output: str | None) -> str:
    rate = summary.packets / summary.seconds / 1e6
    rows = [
        ("  packets", f"{summary.packets:,}", ""),
        ("  forwarded", f"{summary.forwarded:,}", f"to {output}" if output else ""),
        ("  dropped", f"{summary.dropped:,}", ""),
        *((f"    {reason}", f"{count:,}", "") for reason, count in summary.drops.items()),
    ]
    heading = (
        f"{name} on {target}: {summary.seconds:.3f} s, {rate:.3g} million packets/s (measured)"
    )
    return f"{heading}\n{display.table(rows, right=[1])}"
