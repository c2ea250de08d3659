"""`bench startup`: how long the first and later starts take, and a session's memory."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from controlplane.cli.explanation import explain
from nf.nat import Nat
from testbed.bench.commands import LATEEN, NAT, seconds
from testbed.bench.rows import Row

ROUNDS = 5


def run(quick: bool) -> Iterator[Row]:
    """The peer of each row is the project's own limit."""
    rounds = range(1 if quick else ROUNDS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        capture = folder / "in.pcap"
        seconds(
            *LATEEN, "generate", "-o", capture, "--packets=5000", "--flows=100", "--replies=0.4"
        )
        replay = (*LATEEN, *NAT, capture, "--two-way", "-o", folder / "out.pcap")
        first = seconds(*replay, cache=folder / "cache")
        cached = statistics.median(seconds(*replay, cache=folder / "cache") for _ in rounds)
    help_time = statistics.median(seconds(*LATEEN, "--help") for _ in rounds)
    yield Row("first replay nat --two-way", first, 15, "limit", "s", lower_is_better=True)
    yield Row("cached replay nat --two-way", cached, 1.5, "limit", "s", lower_is_better=True)
    yield Row("--help", help_time, 0.3, "limit", "s", lower_is_better=True)
    for filtering in ("endpoint-independent", "address-dependent"):
        config = Nat.Config.model_validate({"public": "203.0.113.1", "filtering": filtering})
        size = explain(Nat(config)).memory_bytes / config.sessions
        yield Row(f"a session, {filtering}", size, 160, "limit", "bytes", lower_is_better=True)
