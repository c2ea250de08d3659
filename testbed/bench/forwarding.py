"""`bench nat`, `natlb` and `scale`: packets a second on one core, beside C on DPDK."""

import logging
import multiprocessing
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from dataplane import targets
from dataplane.ports.dpdk import toolchain
from nf.passthrough import Passthrough
from testbed.bench import dpdk
from testbed.bench.deployed import Deployed
from testbed.bench.framing import Framing, Imix, Ipv6, Mixture
from testbed.bench.ring import Ring
from testbed.bench.rows import Row
from testbed.bench.workloads import NatLbWorkload, NatWorkload, Workload
from testbed.frames import Column, Flows

log = logging.getLogger("lateen")

FLOW_COUNTS = (1 << 10, 1 << 16, 1 << 20)
MANY_FLOWS, MANY_FLOWS_MEMORY = 10_000_000, 12 * 10**9
USUAL_LOAD, HIGH_LOAD = 0.8, 0.95
TRACE_LENGTH = 1 << 21
ROUNDS = 9
#: The contenders take turns after so many packets, since a shared machine's speed keeps changing.
_TURN = 1 << 18
#: Packets in a row that come from the same side, as a receive burst does.
RUN_LENGTH = 32
_PATHS = "", ", replay"


def nat(quick: bool) -> Iterator[Row]:
    return _rows(NatWorkload, [Imix(), Mixture()], quick)


def natlb(quick: bool) -> Iterator[Row]:
    return _rows(NatLbWorkload, [Imix(), Mixture(), Ipv6()], quick)


def scale(quick: bool) -> Iterator[Row]:
    cases = [(MANY_FLOWS, USUAL_LOAD), (FLOW_COUNTS[-1], HIGH_LOAD)]
    if not quick and os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") < MANY_FLOWS_MEMORY:
        log.warning("%s flows need 12 GB of memory, and are left out.", f"{MANY_FLOWS:,}")
        del cases[0]
    for kind in (NatLbWorkload,) if quick else (NatWorkload, NatLbWorkload):
        for count, load in [(FLOW_COUNTS[0], USUAL_LOAD)] if quick else cases:
            (row, _), _ = _measure_apart(kind(count), load, quick)
            yield replace(row, case=f"{kind.name}, {row.case}, table {load:.0%} full")


def _rows(kind: type[Workload], framings: list[Framing], quick: bool) -> Iterator[Row]:
    for count in FLOW_COUNTS[:1] if quick else FLOW_COUNTS:
        established, opening = _measure_apart(kind(count), USUAL_LOAD, quick)
        yield from established
        if count == FLOW_COUNTS[-1]:
            yield from opening
    for framing in framings[-1:] if quick else framings:
        yield from _measure_apart(kind(FLOW_COUNTS[not quick], framing), USUAL_LOAD, quick)[0]


def _measure_apart(workload: Workload, load: float, quick: bool) -> tuple[list[Row], list[Row]]:
    """DPDK starts once in a process, so each case has its own, shared by all contenders."""
    peer_name = f"DPDK {toolchain.version()} C"
    log.info("Measuring %s with %s.", workload.name, workload.case)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, workload, load, 1 if quick else ROUNDS, peer_name).result()


def measure(
    workload: Workload, load: float, rounds: int, peer_name: str
) -> tuple[list[Row], list[Row]]:
    """The rates on established flows, and on first packets: as deployed, and in a replay."""
    capacity, count = round(workload.count / load), workload.count
    idle = Ring(targets.start(Passthrough(Passthrough.Config())), workload.framing.sizes)
    deployed, replaying = Deployed(workload.make(capacity)), targets.start(workload.make(capacity))
    replaying.claim_memory()
    rival = dpdk.Peer(workload.name, capacity, workload.constants())
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    flows = workload.flows()
    rings = [Ring(each, workload.framing.sizes) for each in (deployed, replaying, rival)]
    contenders = [Contender(ring, workload, flows) for ring in rings]
    opening = _in_turns([each.open for each in contenders], count)
    for each in contenders:
        each.prepare()
    traces = [each.trace for each in (*contenders, contenders[0])]
    plays = [partial(_play, *pair) for pair in zip((*rings, idle), traces, strict=True)]
    rates = [_in_turns(plays, TRACE_LENGTH) for _ in range(rounds)]
    for each in contenders:
        each.check()
    *ours, peer, limit = map(statistics.median, zip(*rates, strict=True))
    return (
        [
            Row(f"{workload.case}{path}", rate, peer, peer_name, "Mpps", limit=limit)
            for path, rate in zip(_PATHS, ours, strict=True)
        ],
        [
            Row(f"new flows, up to {count:,}{path}", rate, opening[-1], peer_name, "M flows/s")
            for path, rate in zip(_PATHS, opening[:-1], strict=True)
        ],
    )


def _in_turns(plays: Sequence[Callable[[slice], float]], count: int) -> list[float]:
    """Each one's rate over all of `count` packets."""
    parts = [slice(first, min(first + _TURN, count)) for first in range(0, count, _TURN)]
    times = [[(part.stop - part.start) / play(part) for play in plays] for part in parts]
    return [count / sum(column) for column in zip(*times, strict=True)]


def _play(ring: Ring, trace: Column, part: slice) -> float:
    return ring.play(trace[part])


class Player(Protocol):
    def play(self, trace: Column, output: Column) -> float: ...


class Contender:
    """It opens every flow, then plays the same two-way traffic in terms of its own ports."""

    def __init__(self, ring: Player, workload: Workload, requests: Flows) -> None:
        self.ring = ring
        self._workload, self._requests = workload, requests
        self._first_packets = workload.framing.trace_of(requests)

    def open(self, part: slice = slice(None)) -> float:
        return self.ring.play(self._first_packets[part], self._first_packets[part])

    def prepare(self, *, is_strict: bool = True, length: int = TRACE_LENGTH) -> None:
        """Unless it `is_strict`, flows may be mapped in any way."""
        framing, requests = self._workload.framing, self._requests
        sent = framing.flows_of(self._first_packets)
        if is_strict:
            self._workload.check(requests, sent)
        chosen = np.random.default_rng(2).integers(len(requests), size=length)
        is_reply: Column = np.arange(length) // RUN_LENGTH % 2 == 1
        requests, sent = requests[chosen], sent[chosen]
        self.trace = framing.trace_of(requests.replaced(is_reply, sent.reversed()))
        self.expected = sent.replaced(is_reply, requests.reversed())

    def check(self) -> None:
        """Every output frame must equal one that is built afresh, checksums and all."""
        output = np.empty_like(self.trace)
        self.ring.play(self.trace, output)
        check_frames(output, self._workload.framing.trace_of(self.expected))


def check_frames(output: Column, expected: Column) -> None:
    if not np.array_equal(output, expected):
        raise AssertionError("a frame was translated wrongly")
