"""`bench wire`: a deployed `nat` on DPDK ports, driven from another process."""

import logging
import os
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from testbed.bench.forwarding import FLOW_COUNTS, TRACE_LENGTH, Contender
from testbed.bench.framing import Framing, Imix
from testbed.bench.rows import Row, UnavailableError
from testbed.bench.wire_peers import Devices, running
from testbed.bench.workloads import NatWorkload, Workload
from testbed.frames import Column
from testbed.lab import namespaces
from testbed.lab.generator import Generator, Link, Outcome
from testbed.lab.namespaces import Lab

log = logging.getLogger("lateen")

_PEERS = {"open_vswitch": "Open vSwitch", "dpdk_c": "DPDK C", "testpmd": "testpmd, no NAT"}
_ROUNDS, _SECONDS = 7, 0.3
#: Of the search for the highest rate without loss: its steps, and the length of a trial.
_STEPS, _TRIAL = 6, 0.5


class Rig:
    """The generator on one core, and the devices under test in turn on another."""

    def __init__(self, lab: Lab, workload: Workload, length: int = TRACE_LENGTH) -> None:
        if (
            not namespaces.can_make_namespaces()
            or len(cores := sorted(os.sched_getaffinity(0))) < 2
        ):
            raise UnavailableError("this needs two cores, and root or user namespaces")
        folder = Path(lab.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lateen-")))
        self._workload, self._flows, self._length = workload, workload.flows(), length
        self.devices = Devices(lab, folder, cores[-1], workload)
        self._generator = Generator(lab, folder, cores[-2])
        self._trace: Column
        self.pids: dict[str, int] = {}
        self.links: dict[str, Link] = {}

    def add(self, name: str) -> None:
        """Start it, open every flow through it, and check each frame of the trace."""
        link = self.connect(name, getattr(self.devices, name)(name))
        with running(self.pids[name]):
            if name == "testpmd":
                link.load(self._trace)
                return
            contender = Contender(link, self._workload, self._flows)
            contender.open()
            contender.prepare(is_strict=name != "open_vswitch", length=self._length)
            contender.check()
            self._trace = contender.trace

    def connect(self, name: str, pid: int) -> Link:
        with running(pid):
            self.pids[name], self.links[name] = pid, self._generator.connect(name)
        return self.links[name]

    def flood(self, name: str, seconds: float) -> Outcome:
        with running(self.pids[name]):
            # Its tables come back into the caches.
            self.links[name].flood(seconds / 3)
            return self.links[name].flood(seconds)

    def lossless(self, name: str, most: float, steps: int, seconds: float) -> float:
        """By binary search. The host's own pauses lose frames too, so a rate has three trials."""
        link, low, high, best = self.links[name], 0.0, most, 0.0
        with running(self.pids[name]):
            for _ in range(steps):
                rate = (low + high) / 2
                trials = (link.pace(1e6 * rate, seconds).result() for _ in range(3))
                if passed := next((each for each in trials if each.is_lossless), None):
                    low, best = rate, passed.rate
                else:
                    high = rate
        return best

    def delays(self, name: str, rate: float, seconds: float) -> dict[str, float]:
        """In microseconds, from the generator and back."""
        with running(self.pids[name]):
            delays = self.links[name].pace(1e6 * rate, seconds, "delays").result().frames
        assert delays is not None
        # A lost frame's is still the time at which it was sent.
        median, high = np.quantile(delays[delays < 10**9], [0.5, 0.99]) / 1000
        return {"median": float(median), "99th percentile": float(high)}


def run(quick: bool) -> Iterator[Row]:
    rounds, seconds = (1, 0.05) if quick else (_ROUNDS, _SECONDS)
    cases = [(count, framing) for framing in (Framing(), Imix()) for count in FLOW_COUNTS]
    for workload in (NatWorkload(*case) for case in cases[: 1 if quick else None]):
        log.info("Measuring nat with %s.", workload.case)
        with Lab() as lab:
            rig = Rig(lab, workload, TRACE_LENGTH >> 5 * quick)
            for name in ("lateen", *_PEERS):
                rig.add(name)
            turns = [{name: rig.flood(name, seconds) for name in rig.links} for _ in range(rounds)]
            rates = {name: statistics.median(t[name].rate for t in turns) for name in rig.links}
            for name, title in _PEERS.items():
                bound = [
                    who
                    for who, key in (("ours", "lateen"), ("the peer's", name))
                    if 2 * sum(turn[key].is_generator_bound for turn in turns) > rounds
                ]
                note = f"the generator limits {' and '.join(bound)}" * bool(bound)
                details = {"generator_limits": bound}
                yield Row(
                    workload.case,
                    rates["lateen"],
                    rates[name],
                    title,
                    "Mpps",
                    note=note,
                    details=details,
                )
            if not workload.framing.name:
                yield from _without_loss(rig, workload, rates, quick)


def _without_loss(
    rig: Rig, workload: NatWorkload, rates: dict[str, float], quick: bool
) -> Iterator[Row]:
    steps, seconds, names = 4 if quick else _STEPS, 0.02 if quick else _TRIAL, ("lateen", "dpdk_c")
    ours, peer = (rig.lossless(name, rates[name], steps, seconds) for name in names)
    yield Row(f"{workload.case}, without loss", ours, peer, _PEERS["dpdk_c"], "Mpps")
    delays = [rig.delays(name, max(ours, 0.02) / 2, seconds) for name in names]
    for which in delays[0]:
        case = f"{workload.case}, latency at half of our rate, {which}"
        yield Row(case, delays[0][which], delays[1][which], _PEERS["dpdk_c"], "µs", True)


def demonstrate(lab: Lab, seconds: float) -> dict[str, Any]:
    """For `lateen lab nat --dpdk`."""
    rig = Rig(lab, workload := NatWorkload(FLOW_COUNTS[1]), TRACE_LENGTH // 4)
    log.info("Deploying nat between two vhost-user ports. The first time, that compiles it.")
    rig.add("lateen")
    log.info("Sending %s both ways.", workload.case)
    outcome = rig.flood("lateen", seconds)
    lossless = rig.lossless("lateen", outcome.rate, _STEPS - 1, _TRIAL / 2)
    delays = rig.delays("lateen", max(lossless, 0.02) / 2, _TRIAL)
    with running(rig.pids["lateen"]):
        counters = asdict(rig.devices.client.counters("lateen"))
    return {
        "nf": "nat",
        "flows": workload.count,
        "mpps": round(outcome.rate, 2),
        "generator_is_the_limit": outcome.is_generator_bound,
        "lossless_mpps": round(lossless, 2),
        "median_latency_us": round(delays["median"], 1),
        "p99_latency_us": round(delays["99th percentile"], 1),
        "counters": counters,
    }
