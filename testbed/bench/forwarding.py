"""`bench nat`, `natlb` and `scale`: packets a second on one core, beside C on DPDK."""

import logging
import multiprocessing
import os
import statistics
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np

from dataplane import targets
from nf.passthrough import Passthrough
from testbed import frames
from testbed.bench import dpdk
from testbed.bench.ring import Processor, Ring, trace_of
from testbed.bench.rows import Row
from testbed.bench.workloads import NatLbWorkload, NatWorkload, Workload
from testbed.frames import Column, Flows

log = logging.getLogger("lateen")

FLOW_COUNTS = (1 << 10, 1 << 16, 1 << 20)
MANY_FLOWS, MANY_FLOWS_MEMORY = 10_000_000, 12 * 10**9
USUAL_LOAD, HIGH_LOAD = 0.8, 0.95
TRACE_LENGTH = 1 << 21
ROUNDS = 9
#: Packets in a row that come from the same side, as a receive burst does.
RUN_LENGTH = 32


def nat(quick: bool) -> Iterator[Row]:
    return _by_flow_count(NatWorkload, quick)


def natlb(quick: bool) -> Iterator[Row]:
    return _by_flow_count(NatLbWorkload, quick)


def scale(quick: bool) -> Iterator[Row]:
    cases = [(MANY_FLOWS, USUAL_LOAD), (FLOW_COUNTS[-1], HIGH_LOAD)]
    if not quick and os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") < MANY_FLOWS_MEMORY:
        log.warning("%s flows need 12 GB of memory, and are left out.", f"{MANY_FLOWS:,}")
        del cases[0]
    for kind in (NatLbWorkload,) if quick else (NatWorkload, NatLbWorkload):
        for count, load in [(FLOW_COUNTS[0], USUAL_LOAD)] if quick else cases:
            row, _ = _measure_apart(kind(count), load, quick)
            yield replace(row, case=f"{kind.name}, {row.case}, table {load:.0%} full")


def _by_flow_count(kind: type[Workload], quick: bool) -> Iterator[Row]:
    for count in FLOW_COUNTS[:1] if quick else FLOW_COUNTS:
        established, opening = _measure_apart(kind(count), USUAL_LOAD, quick)
        yield established
        if count == FLOW_COUNTS[-1]:
            yield opening


def _measure_apart(workload: Workload, load: float, quick: bool) -> tuple[Row, Row]:
    """DPDK starts once in a process, so each case has its own, shared by both contenders."""
    peer_name = f"DPDK {dpdk.version()} C"
    log.info("Measuring %s with %s flows.", workload.name, f"{workload.count:,}")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, workload, load, 1 if quick else ROUNDS, peer_name).result()


def measure(workload: Workload, load: float, rounds: int, peer_name: str) -> tuple[Row, Row]:
    """The rates on established flows, and on first packets."""
    capacity, count = round(workload.count / load), workload.count
    idle = Ring(targets.start(Passthrough(Passthrough.Config())))
    engine = targets.start(workload.make(capacity))
    engine.claim_memory()
    rival = dpdk.Peer(workload.name, capacity, workload.constants())
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    flows = workload.flows()
    ours, peer = (Contender(processor, workload, flows) for processor in (engine, rival))
    rates = [
        (ours.ring.play(ours.trace), peer.ring.play(peer.trace), idle.play(ours.trace))
        for _ in range(rounds)
    ]
    ours.check()
    peer.check()
    our_rate, peer_rate, limit = map(statistics.median, zip(*rates, strict=True))
    opening = ours.opening_rate, peer.opening_rate
    return (
        Row(f"{count:,} flows", our_rate, peer_rate, peer_name, "Mpps", limit=limit),
        Row(f"new flows, up to {count:,}", *opening, peer_name, "M flows/s"),
    )


class Contender:
    """Opens every flow, then prepares the same two-way traffic in terms of its own ports."""

    def __init__(self, processor: Processor, workload: Workload, requests: Flows) -> None:
        self.ring = Ring(processor)
        first_packets = trace_of(requests)
        self.opening_rate = self.ring.play(first_packets, first_packets)
        sent = frames.flows_of(first_packets)
        workload.check(requests, sent)
        chosen = np.random.default_rng(2).integers(len(requests), size=TRACE_LENGTH)
        is_reply: Column = np.arange(TRACE_LENGTH) // RUN_LENGTH % 2 == 1
        requests, sent = requests[chosen], sent[chosen]
        self.trace = trace_of(requests.replaced(is_reply, sent.reversed()))
        self.expected = sent.replaced(is_reply, requests.reversed())

    def check(self) -> None:
        """Every output frame must equal one that is built afresh, checksums and all."""
        output = np.empty_like(self.trace)
        self.ring.play(self.trace, output)
        check_frames(output, self.expected)


def check_frames(output: Column, expected: Flows) -> None:
    if not np.array_equal(output, trace_of(expected)):
        raise AssertionError("a frame was translated wrongly")
