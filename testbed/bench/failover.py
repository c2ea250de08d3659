"""`bench failover`: what a standby costs the active deployment, and how far behind it is."""

import logging
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address
from pathlib import Path

import numpy as np

from controlplane.api import control_pb2 as pb
from controlplane.client import Client
from testbed.bench.deployed_workers import FLOWS, looping_ports
from testbed.bench.framing import trace_of
from testbed.bench.rows import Row, UnavailableError
from testbed.bench.workloads import NatWorkload
from testbed.frames import Column
from testbed.lab import namespaces
from testbed.lab.certificates import Authority, as_options
from testbed.lab.daemon import Daemon

log = logging.getLogger("lateen")

NAME, _ACTIVE, NEW_FLOWS_A_SECOND = "edge", "127.0.0.1:9640", 100_000
_TURN = 0.02


def run(quick: bool) -> Iterator[Row]:
    if not namespaces.can_make_namespaces() or len(cores := sorted(os.sched_getaffinity(0))) < 2:
        raise UnavailableError("this needs two cores, and root or user namespaces")
    sessions, rounds, seconds = (1 << 12, 1, 0.2) if quick else (1 << 20, 9, 0.8)
    workload = NatWorkload(sessions + round(2.5 * rounds * seconds * NEW_FLOWS_A_SECOND))
    flows = workload.flows()
    # From other hosts than those of the looping traffic.
    flows.src = flows.src | int(IPv4Address("10.128.0.0"))
    opener = _Opener(trace_of(flows))
    with namespaces.Lab() as lab:
        folder = Path(lab.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lateen-")))
        host, authority = lab.host("both"), Authority(folder)
        options = ("--listen", _ACTIVE, *as_options(authority.sign("active")))
        # The worker has a core of its own. All else, the standby included, shares the others.
        lab.cleanup.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, cores[:-1])
        active = Daemon(lab.cleanup, host, options, {"LATEEN_DPDK_CORES": str(cores[-1])}).client
        standby = Daemon(lab.cleanup, host, as_options(authority.sign("standby"))).client
        log.info("Opening %s sessions.", f"{sessions:,}")
        public = [*map(str, NatWorkload(1 << 20).public)]
        settings = {"public": public, "sessions": 1 << (workload.count + FLOWS).bit_length()}
        active.deploy("nat", NAME, settings, ports=_ports(folder))
        time.sleep(1.5)
        while opener.opened < sessions:
            opener.open(active, min(1 << 16, sessions - opener.opened))
        standby.standby(NAME, _ACTIVE, ports={})
        copying = _between(standby, "standby", "standby_ready")
        promotion = standby.promote(NAME).pause_seconds
        if _sessions_of(standby) != _sessions_of(active):
            raise AssertionError("the standby has other sessions than the active deployment")
        standby.remove(NAME)
        alone, followed, lags = [], [], list[float]()
        for _ in range(rounds):
            alone.append(opener.rate(active, seconds, None, []))
            standby.standby(NAME, _ACTIVE, ports={})
            followed.append(opener.rate(active, seconds, standby, lags))
            standby.remove(NAME)
    yield Row(f"copying {sessions:,} sessions", copying, 5, "the limit", "s", True)
    yield Row("promotion with them", promotion, 1, "the limit", "s", True)
    case, note = f"at {NEW_FLOWS_A_SECOND:,} new flows a second", f"reached {opener.reached:,.0f}"
    for which, lag in (("median", statistics.median(lags)), ("worst", max(lags))):
        yield Row(f"lag {case}, {which}", 1e3 * lag, 100, "the limit", "ms", True, note=note)
    # The host's speed keeps changing, so a round is compared with the one before it.
    pairs = sorted(zip(followed, alone, strict=True), key=lambda pair: pair[0] / pair[1])
    yield Row("forwarding meanwhile", *pairs[len(pairs) // 2], "without a standby", "Mpps")


class _Opener:
    """Opens flows through the API, beside those that loop through the ports."""

    def __init__(self, frames: Column) -> None:
        self._frames, self.opened, self.reached = frames, 0, float("inf")

    def open(self, client: Client, count: int) -> None:
        some = self._frames[self.opened : self.opened + count]
        frames = some.view(f"V{some[0].nbytes}").ravel().tolist()
        response = client._inject(
            pb.InjectRequest(deployment=NAME, frames=frames, verdicts_only=True)
        )
        if any(response.verdicts):
            raise AssertionError(
                f"a flow was not opened: {response.reasons[max(response.verdicts) - 1]}"
            )
        self.opened += count

    def rate(
        self, client: Client, seconds: float, standby: Client | None, lags: list[float]
    ) -> float:
        """Of the looping packets, in Mpps."""
        is_over = threading.Event()

        def watch() -> None:
            while standby and not is_over.wait(0.07):
                lags.extend(
                    each.standby.lag_seconds for each in standby.deployments() if each.standby
                )

        with ThreadPoolExecutor(1) as thread:
            watching, first = thread.submit(watch), self.opened
            before, started = client.counters(NAME).forwarded, time.perf_counter()
            try:
                while (elapsed := time.perf_counter() - started) < seconds:
                    due = round((elapsed + _TURN) * NEW_FLOWS_A_SECOND) - (self.opened - first)
                    self.open(client, min(due, 1 << 16))
                    time.sleep(max(elapsed + _TURN - (time.perf_counter() - started), 0))
                after, elapsed = client.counters(NAME).forwarded, time.perf_counter() - started
            finally:
                is_over.set()
            watching.result()
        self.reached = min(self.reached, (self.opened - first) / elapsed)
        return (after - before - (self.opened - first)) / elapsed / 1e6


def _ports(folder: Path) -> dict[str, str]:
    """Their flows are outbound alone, since each host has another public address."""
    trace = trace_of(NatWorkload(FLOWS).flows())
    return looping_ports(folder / NAME, (trace, trace), np.zeros((2, FLOWS)), 1)


def _between(client: Client, first: str, last: str) -> float:
    times = {event.kind: event.time for event in client.events(NAME, past=True, wait=False)}
    return (times[last] - times[first]).total_seconds()


def _sessions_of(client: Client) -> int:
    return client.table(NAME, "sessions").info().entries
