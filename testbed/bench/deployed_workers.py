"""A deployed `nat` with two workers beside one, on DPDK devices that need no generator.

Each queue of `net_pcap` plays its file again and again, and what is sent is freed.
"""

import logging
import statistics
import struct
import time
from collections.abc import Iterator
from contextlib import ExitStack
from ipaddress import IPv4Address
from pathlib import Path

import numpy as np

from controlplane.client import Client
from dataplane import Link
from testbed.bench.framing import FRAME_SIZE, trace_of
from testbed.bench.rows import Row
from testbed.bench.wire_peers import running
from testbed.bench.workloads import NatWorkload
from testbed.frames import Column
from testbed.lab.daemon import Daemon
from testbed.lab.scenarios import PUBLIC

log = logging.getLogger("lateen")

FLOWS = 1 << 14
#: The seconds for which a deployment may shed before a round.
_SETTLING = 60
_CASES = {
    "shared": "spread as by RSS",
    "split": "spread as by RSS, state split",
    "sorted": "sorted by their workers, state split",
}


def run(quick: bool) -> Iterator[Row]:
    log.info("Measuring a deployed nat on one worker and on two.")
    requests, random = NatWorkload(FLOWS).flows(), np.random.default_rng(1)
    # Each flow has a port of its own, so it keeps that, and its replies can be made beforehand.
    requests.src_port = 1024 + random.permutation(FLOWS)
    replies = requests.reversed()
    replies.dst = np.full(FLOWS, int(IPv4Address(PUBLIC)))
    traces = trace_of(requests), trace_of(replies)
    hashed, owners = random.integers(2, size=(2, FLOWS)), np.stack([requests.src_port // 2 % 2] * 2)
    setups = {"one": hashed, "shared": hashed, "split": hashed, "sorted": owners}
    rounds, seconds = (1, 0.1) if quick else (7, 0.5)
    with ExitStack() as cleanup:
        daemon, pids = Daemon(cleanup), {}
        for name, queues in setups.items():
            workers, options = (
                1 + (name != "one"),
                {"split_state": True} if name in ("split", "sorted") else {},
            )
            ports = looping_ports(daemon.folder / name, traces, queues, 2)
            change = daemon.client.deploy(
                "nat", name, {"public": PUBLIC}, ports=ports, workers=workers, options=options
            )
            with running(change.deployment.pid):
                pids[name] = change.deployment.pid
                # Opening all the flows at once is an overload.
                time.sleep(1.5)
        turns = [
            {name: _rate(daemon.client, name, pid, seconds) for name, pid in pids.items()}
            for _ in range(rounds)
        ]
    rates = {name: statistics.median(turn[name] for turn in turns) for name in pids}
    for name, case in _CASES.items():
        yield Row(f"nat deployed, {case}", rates[name], rates["one"], "1 worker", "Mpps")


def looping_ports(
    stem: Path, traces: tuple[Column, Column], queues: Column, count: int
) -> dict[str, str]:
    """Each receives its trace again and again. `queues` has each frame's, of `count`."""
    return {
        role: _device(Path(f"{stem}-{role}"), number, traces[number], queues[number], count)
        for number, role in enumerate(("inside", "outside"))
    }


def _device(stem: Path, number: int, trace: Column, queues: Column, count: int) -> str:
    header = struct.pack("IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, FRAME_SIZE, Link.ETHERNET)
    record = struct.pack("4I", 0, 0, FRAME_SIZE, FRAME_SIZE)
    paths = [stem.with_suffix(f".{queue}.pcap") for queue in range(count)]
    for queue, path in enumerate(paths):
        path.write_bytes(
            header + b"".join(record + row.tobytes() for row in trace[queues == queue])
        )
    return ",".join((f"dpdk:net_pcap{number}", *(f"rx_pcap={p}" for p in paths), "infinite_rx=1"))


def _rate(client: Client, name: str, pid: int, seconds: float) -> float:
    """The source never runs dry, so any stall of the machine begins an overload. That must end."""
    with running(pid):
        deadline = time.monotonic() + _SETTLING
        while True:
            time.sleep(0.2)
            before, started = client.counters(name), time.perf_counter()
            time.sleep(seconds)
            after, elapsed = client.counters(name), time.perf_counter() - started
            if after.dropped == before.dropped:
                return (after.forwarded - before.forwarded) / elapsed / 1e6
            if time.monotonic() > deadline:
                raise AssertionError(f"established flows go on being dropped: {after.drops}")
            log.info("%s is shedding, so it is measured again.", name)
