"""What the collector knows, as JSON: for its page, and for `lateen monitor`."""

import time
from collections import Counter
from dataclasses import asdict
from typing import Any

from controlplane.netmon.collector.findings import SILENT
from controlplane.netmon.collector.monitor import Monitor
from controlplane.netmon.collector.paths import KINDS, Path
from controlplane.netmon.collector.workloads import COUNTS
from controlplane.netmon.reading import VERSION

MOST_PATHS = 2000

View = dict[str, Any]


def view_of(monitor: Monitor) -> View:
    findings = [*monitor.findings.active.values(), *reversed(monitor.findings.ended)]
    return {
        "lateen": VERSION,
        "time": time.time(),
        "agents": agents_of(monitor),
        "findings": [{k: v for k, v in asdict(each).items() if k != "uid"} for each in findings],
        "paths": list(map(_path, notable_paths(monitor, MOST_PATHS))),
        "workloads": [
            pair._asdict() | dict(zip(COUNTS, counts, strict=False))
            for pair, counts in monitor.workloads.pairs.items()
        ],
    }


def agents_of(monitor: Monitor) -> dict[str, int]:
    silent = {f.component for f in monitor.findings.active.values() if f.kind == SILENT}
    states = Counter(
        SILENT if f"node/{name}" in silent else "reporting" if agent.heard else "awaited"
        for name, agent in monitor.agents.items()
    )
    return {state: states[state] for state in ("reporting", "awaited", SILENT)}


def notable_paths(monitor: Monitor, most: int) -> list[Path]:
    """The bad ones first, and then links before pods."""
    bad = {path for path in monitor.suspects if any(map(path.is_bad, KINDS))}
    return sorted(monitor.paths.values(), key=lambda p: (p not in bad, p.component))[:most]


def _path(path: Path) -> dict[str, Any]:
    delay, loss = path.slowest(), path.loss
    return {
        "component": path.component,
        "nodes": sorted(path.nodes),
        "faults": [kind for kind in KINDS if path.is_bad(kind)],
        "round_trip_ms": delay and round(1e3 * delay.latest, 3),
        "usual_ms": delay and round(1e3 * delay.usual, 3),
        "loss": round(loss.lost / loss.sent, 4) if loss.onset else 0,
        "has_baseline": any(each.learnt <= path.heard for each in path.delays.values()),
    }
