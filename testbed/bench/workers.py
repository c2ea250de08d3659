"""`bench workers`: two workers beside one, on established flows."""

import logging
import statistics
import time
from collections.abc import Callable, Iterator

import numpy as np

from dataplane import TcpFlag, targets
from dataplane.ports.batch import Batch
from dataplane.targets.soft.workers import WorkersEngine
from testbed import frames
from testbed.bench import deployed_workers
from testbed.bench.forwarding import ROUNDS, RUN_LENGTH, USUAL_LOAD, Contender, check_frames
from testbed.bench.framing import FRAME_SIZE, trace_of
from testbed.bench.ring import Ring
from testbed.bench.rows import Row
from testbed.bench.workloads import NatLbWorkload, NatWorkload, Workload
from testbed.frames import Column, Flows

log = logging.getLogger("lateen")

FLOWS = 1 << 16


def run(quick: bool) -> Iterator[Row]:
    yield from deployed_workers.run(quick)
    for workload in [NatLbWorkload(1024)] if quick else [NatWorkload(FLOWS), NatLbWorkload(FLOWS)]:
        log.info("Measuring %s on one worker and on two.", workload.name)
        one, queued, steered = _measure(workload, 1 if quick else 3 * ROUNDS)
        yield Row(f"{workload.name} from memory, a queue each", queued, one, "1 worker", "Mpps")
        yield Row(f"{workload.name} in a replay", steered, one, "1 worker", "Mpps")


def _measure(workload: Workload, rounds: int) -> Iterator[float]:
    capacity, flows = round(workload.count / USUAL_LOAD), workload.flows()
    single, pair = (targets.start(workload.make(capacity), workers=count) for count in (1, 2))
    assert isinstance(pair, WorkersEngine)
    alone, together = (
        Contender(Ring(engine, workload.framing.sizes), workload, flows)
        for engine in (single, pair)
    )
    for each in (alone, together):
        each.open()
        each.prepare()
    whole = _Queue(alone.trace, alone.expected)
    shared = _Queue(together.trace, together.expected)
    choices = pair.steer(shared.batch)
    picks = (_in_runs(np.flatnonzero(choices == worker)) for worker in (0, 1))
    halves = [_Queue(together.trace[rows], together.expected[rows]) for rows in picks]
    ways = [
        ([whole], lambda: single.process(whole.batch)),
        (halves, lambda: pair.process_queues([half.batch for half in halves])),
        ([shared], lambda: pair.process(shared.batch)),
    ]
    rates = [[_rate(queues, process) for queues, process in ways] for _ in range(rounds)]
    if sum(half.batch.count for half in halves) != whole.batch.count:
        raise AssertionError("some packets were steered to neither worker")
    for queue in (whole, shared, *halves):
        check_frames(frames.frame_array(queue.batch), trace_of(queue.expected))
    return map(statistics.median, zip(*rates, strict=True))


def _in_runs(rows: Column) -> Column:
    """A worker polls its own queues, so it too gets a whole run from one side at a time."""
    is_reply = rows // RUN_LENGTH % 2
    place = np.where(is_reply, np.cumsum(is_reply), np.cumsum(1 - is_reply)) - 1
    return np.asarray(rows[np.argsort(2 * (place // RUN_LENGTH) + is_reply, kind="stable")])


class _Queue:
    """A whole trace as one batch, so that no Python runs while the clock does."""

    def __init__(self, trace: Column, expected: Flows) -> None:
        sizes = np.full(len(trace), FRAME_SIZE)
        self.batch: Batch = frames.build(frames.flows_of(trace), sizes, 0 * sizes, TcpFlag.ACK)
        self.trace = trace
        self.expected = expected


def _rate(queues: list[_Queue], process: Callable[[], None]) -> float:
    for queue in queues:
        frames.frame_array(queue.batch)[:] = queue.trace
    started = time.perf_counter_ns()
    process()
    return 1e3 * sum(queue.batch.count for queue in queues) / (time.perf_counter_ns() - started)
