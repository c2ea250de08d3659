"""`bench meter`: packets in memory, and a capture to CSV beside NFStream."""

import importlib.util
import logging
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dataplane import targets
from nf.flowmeter import FlowMeter
from testbed.bench.commands import LATEEN, seconds
from testbed.bench.framing import trace_of
from testbed.bench.ring import Ring
from testbed.bench.rows import Row, UnavailableError
from testbed.traffic import Traffic

log = logging.getLogger("lateen")

PACKETS, FLOWS, ROUNDS = 4_000_000, 65_536, 3
# With its statistics, as we have ours, and without the deep inspection that we lack.
_NFSTREAM = """
import sys, nfstream
nfstream.NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0).to_csv(sys.argv[2])
"""


def run(quick: bool) -> Iterator[Row]:
    if not importlib.util.find_spec("nfstream"):
        raise UnavailableError("this benchmark's peer is NFStream: pip install nfstream")
    packets, flows, rounds = (20_000, 1024, 1) if quick else (PACKETS, FLOWS, ROUNDS)
    yield _in_memory(packets, flows, rounds)
    yield _to_csv(packets, flows, rounds)


def _in_memory(packets: int, count: int, rounds: int) -> Row:
    random, meter = np.random.default_rng(1), FlowMeter(FlowMeter.Config())
    flows = Traffic(packets=count, flows=count).numbered_flows(np.arange(count))
    drawn = flows[random.integers(count, size=packets)]
    trace = trace_of(drawn.replaced(random.random(packets) < 0.5, drawn.reversed()))
    ring = Ring(targets.start(meter))
    ring.play(trace_of(flows))
    rate = statistics.median(ring.play(trace) for _ in range(rounds))
    counted = sum(each.forward.packets + each.backward.packets for _, each in meter.flows.items())
    if counted != count + rounds * packets:
        raise AssertionError("the meter has missed packets")
    return Row(f"{count:,} flows, in memory, on one core", rate, 5, "the aim", "Mpps")


def _to_csv(packets: int, flows: int, rounds: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.pcap"), Path(folder, "out.csv")
        traffic = f"--packets={packets}", f"--flows={flows}", "--replies=0.5", "--size=imix"
        seconds(*LATEEN, "generate", "-o", source, *traffic)
        commands: dict[str, tuple[str | Path, ...]] = {
            "lateen": (*LATEEN, "flows", source, "-o", output),
            "NFStream": (sys.executable, "-c", _NFSTREAM, source, output),
        }
        # This fills the compiler's cache, and the kernel's for the input.
        seconds(*commands["lateen"])
        times: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(rounds):
            for name, command in commands.items():
                log.info("Timing %s.", name)
                output.unlink()
                times[name].append(seconds(*command))
                if output.read_bytes().count(b"\n") != 1 + flows:
                    raise AssertionError(f"{name} has not written a row for each flow")
    ours, peer = map(statistics.median, times.values())
    case = f"{packets:,} packets of {flows:,} flows, file to CSV"
    return Row(case, ours, peer, "NFStream", "s", lower_is_better=True)
