"""`bench churn`: the longest that a burst takes while flows keep opening and expiring."""

import logging
import time
from collections.abc import Iterator

import numpy as np

from dataplane import targets
from dataplane.state.arena import BURST
from dataplane.targets.engine import Engine
from testbed.bench.rows import Row
from testbed.bench.workloads import NatLbWorkload, NatWorkload, Workload
from testbed.frames import Column
from testbed.traffic import Traffic

log = logging.getLogger("lateen")

LIMIT_MICROSECONDS = 100
RATE, CHURN, SECONDS, TIMEOUT = 10_000_000, 1_000_000, 2, 0.75
REPEATS = 3


def run(quick: bool) -> Iterator[Row]:
    scale = 1000 if quick else 1
    for kind in (NatLbWorkload,) if quick else (NatWorkload, NatLbWorkload):
        workload = kind((1 << 20) // scale)
        log.info("Measuring %s under churn.", workload.name)
        times = np.array([_burst_times(workload, scale) for _ in range(REPEATS)])
        # The same burst does the same work in every run, while the machine's pauses fall at random.
        for name, microseconds in (
            (f"slowest burst, best of {REPEATS} runs for each", times.min(axis=0).max()),
            ("99.9th percentile of all bursts", np.quantile(times, 0.999)),
        ):
            case = f"{workload.name}, {name}"
            yield Row(case, float(microseconds), LIMIT_MICROSECONDS, "the limit", "µs", True)


def _burst_times(workload: Workload, scale: int) -> Column:
    timeouts = ("udp_timeout", "tcp_established_timeout", "tcp_transitory_timeout")
    engine = targets.start(workload.make(workload.count, **dict.fromkeys(timeouts, TIMEOUT)))
    engine.claim_memory()
    traffic = Traffic(
        packets=SECONDS * RATE // scale,
        rate=RATE // scale,
        churn=CHURN // scale,
        flows=workload.count // 8,
        dst=workload.servers,
    )
    times = []
    # All are made first, since making one would push the NF out of the processor's caches.
    for batch in list(traffic.batches()):
        for start in range(0, batch.count, BURST):
            burst = batch.part(start, min(start + BURST, batch.count))
            started = time.perf_counter_ns()
            engine.process(burst)
            times.append(time.perf_counter_ns() - started)
    _check(engine, opened=SECONDS * traffic.churn)
    return np.asarray(np.divide(times, 1000))


def _check(engine: Engine, opened: int) -> None:
    live = max(map(len, engine.program.tables))
    if engine.drops() or not opened / 4 < live < opened / 2:
        raise AssertionError(f"flows did not come and go: {live:,} are live; {engine.drops()}")
