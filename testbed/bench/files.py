"""`bench file`: a capture through the NAT to another, beside tcprewrite and a plain copy."""

import logging
import os
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dataplane import LateenError, ip
from testbed import frames
from testbed.bench.commands import LATEEN, NAT, seconds
from testbed.bench.rows import Row

log = logging.getLogger("lateen")

PACKETS, FLOWS, ROUNDS = 20_000_000, 65_536, 3
_RECORD_SIZE = 16 + 64


def run(quick: bool) -> Iterator[Row]:
    if not shutil.which("tcprewrite"):
        raise LateenError(
            "this benchmark's peer is tcprewrite. On Debian: apt-get install tcpreplay"
        )
    packets = 100_000 if quick else PACKETS
    if shutil.disk_usage(tempfile.gettempdir()).free < 2.2 * packets * _RECORD_SIZE:
        raise LateenError(f"this benchmark needs 3.5 GB in {tempfile.gettempdir()}; set TMPDIR")
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.pcap"), Path(folder, "out.pcap")
        log.info("Generating %s packets.", f"{packets:,}")
        seconds(*LATEEN, "generate", "-o", source, f"--packets={packets}", f"--flows={FLOWS}")
        commands: dict[str, tuple[str | Path, ...]] = {
            "lateen": (*LATEEN, *NAT, source, "-o", output),
            "tcprewrite --pnat": (
                *("tcprewrite", "--pnat=10.0.0.0/8:203.0.113.1/32"),
                *("-i", source, "-o", output),
            ),
            "cp": ("cp", "--reflink=never", source, output),
        }
        # This fills the compiler's cache, and the kernel's for the input.
        seconds(*commands["lateen"])
        times: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(1 if quick else ROUNDS):
            for name, command in commands.items():
                log.info("Timing %s.", name)
                output.unlink()
                os.sync()
                times[name].append(seconds(*command))
                _check(output, packets, translated=name != "cp")
    ours = statistics.median(times.pop("lateen"))
    for name, measured in times.items():
        case = f"{packets:,} packets, file to file" + (": the limit" if name == "cp" else "")
        yield Row(case, ours, statistics.median(measured), name, "s", lower_is_better=True)


def _check(output: Path, packets: int, *, translated: bool) -> None:
    records = np.memmap(output, np.uint8, "r", offset=24).reshape(-1, _RECORD_SIZE)
    is_public = frames.field(records, 16 + 26, 4) == ip("203.0.113.1")
    if len(records) != packets or is_public.all() != translated:
        raise AssertionError("the output is not what the command should have written")
