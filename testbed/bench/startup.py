"""`bench startup`: how long the first and later starts take, and a session's memory."""

import inspect
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from controlplane.cli.explanation import explain
from nf.nat import Nat, nat
from testbed.bench import settings
from testbed.bench.commands import LATEEN, NAT, seconds
from testbed.bench.rows import Row

ROUNDS = 5
_LARGE = (
    ("firewall", settings.firewall, 10_000, "rules"),
    ("natlb", settings.services, 1000, "services of 8 backends"),
)


def run(quick: bool) -> Iterator[Row]:
    """The peer of each row is the project's own limit."""
    rounds = range(1 if quick else ROUNDS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        capture, edited = folder / "in.pcap", folder / "edited.py"
        seconds(
            *LATEEN, "generate", "-o", capture, "--packets=5000", "--flows=100", "--replies=0.4"
        )

        def replay(*words: str | Path) -> float:
            played = capture, "--two-way", "-o", folder / "out.pcap"
            return seconds(*LATEEN, *words, *played, cache=folder / "cache")

        def again(*words: str | Path) -> float:
            return statistics.median(replay(*words) for _ in rounds)

        yield Row("first replay nat --two-way", replay(*NAT), 5, "limit", "s", True)
        yield Row("cached replay nat --two-way", again(*NAT), 1, "limit", "s", True)
        edited.write_text(inspect.getsource(nat).replace("ICMP_REDIRECT = 5", "ICMP_REDIRECT = 4"))
        yield Row("after an edit", replay("replay", edited, *NAT[2:]), 2.5, "limit", "s", True)
        for nf, write, count, what in _LARGE:
            times = []
            for size in (count // 100 if quick else count, 1):
                (folder / "settings.yaml").write_text(write(size))
                replay("replay", nf, "-c", folder / "settings.yaml")
                times.append(again("replay", nf, "-c", folder / "settings.yaml"))
            case = f"{nf}, what {count:,} {what} add"
            yield Row(case, max(times[0] - times[1], 0), 2, "limit", "s", True)
    help_time = statistics.median(seconds(*LATEEN, "--help") for _ in rounds)
    yield Row("--help", help_time, 0.3, "limit", "s", lower_is_better=True)
    for filtering in ("endpoint-independent", "address-dependent"):
        config = Nat.Config.model_validate({"public": "203.0.113.1", "filtering": filtering})
        each = explain(Nat(config)).memory_bytes / config.sessions
        yield Row(f"a session, {filtering}", each, 160, "limit", "bytes", lower_is_better=True)
