"""`bench xdp`: the time that a resident flow's packet takes, beside XDP in C."""

import logging
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dataplane import NetworkFunction, TcpFlag, ip
from dataplane.admission.policy import OverloadPolicy
from dataplane.bpf.maps import Hashed, PerCpu
from dataplane.bpf.programs import Action, Program
from dataplane.ports.counts import FORWARDED
from dataplane.targets.nic import DEFAULT_NIC_ENTRIES
from nf.lb import Lb
from nf.nat import Nat
from testbed import frames
from testbed.bench import efficiency
from testbed.bench.feeder import Feeder
from testbed.bench.framing import FRAME_SIZE, trace_of
from testbed.bench.rows import Row, needing_bpf
from testbed.frames import Flows
from testbed.lab import programs
from testbed.traffic import START, Traffic
from testbed.virtual import VirtualNode

log = logging.getLogger("lateen")

FLOW_COUNTS = (1 << 10, 1 << 15)
_OURS = "203.0.113.1"
_RUN_LENGTH, _ROUNDS, _REPEATS = 32, 201, 1 << 17


def run(quick: bool) -> Iterator[Row]:
    programs.require("clang")
    needing_bpf()
    for name in ("nat",) if quick else ("nat", "lb"):
        for count in FLOW_COUNTS[:1] if quick else FLOW_COUNTS:
            log.info("Measuring %s with %s flows.", name, f"{count:,}")
            yield _measure(name, count, 1 if quick else _ROUNDS)
    yield from efficiency.run(quick)


def _measure(name: str, count: int, rounds: int) -> Row:
    network = {"dst": f"{_OURS}/32"} if name == "lb" else {}
    traffic = Traffic.model_validate({"packets": 0, "flows": count} | network)
    node, requests, sent = resident(_make(name), traffic.numbered_flows(np.arange(count)))
    assert node.nic is not None
    chosen = np.random.default_rng(2).integers(len(requests), size=4 * count)
    is_reply = np.arange(4 * count) // _RUN_LENGTH % 2 == 1
    trace = trace_of(requests[chosen].replaced(is_reply, sent[chosen].reversed()))
    expected = trace_of(sent[chosen].replaced(is_reply, requests[chosen].reversed()))
    contenders = node.nic.program, _peer(requests, sent)
    for program in contenders:
        for frame, wanted in zip(trace[:4096].copy(), expected, strict=False):
            action = program.run_at(frame.ctypes.data, FRAME_SIZE)
            if action != Action.REDIRECT or not np.array_equal(frame, wanted):
                raise AssertionError("a frame was translated wrongly")
    feeder, cores = Feeder(trace), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    times = [
        [feeder.feed(program, _REPEATS) for program in (*contenders, None)] for _ in range(rounds)
    ]
    os.sched_setaffinity(0, cores)
    if node.nic_counts()[FORWARDED] < rounds * _REPEATS:
        raise AssertionError("some packets left the fast path")
    # Other guests only ever add time, so the quickest tenth is the steadiest figure.
    ours, peer, idle = np.quantile(times, 0.1, axis=0).tolist()
    return Row(f"{name}, {count:,} flows", ours - idle, peer - idle, "XDP C", "ns", True)


def _make(name: str) -> NetworkFunction:
    if name == "nat":
        return Nat(Nat.Config.model_validate({"public": _OURS}))
    backends = [f"172.16.0.{host}:8080" for host in range(16, 32)]
    service = {"vip": _OURS, "port": 80, "backends": backends}
    services = [service | {"protocol": protocol} for protocol in ("tcp", "udp")]
    return Lb(Lb.Config.model_validate({"services": services}))


def resident(
    nf: NetworkFunction, requests: Flows, *, two_way: bool = True
) -> tuple[VirtualNode, Flows, Flows]:
    """Open and install the flows. Return those that the NIC completes, and what they become."""
    node = VirtualNode(nf, 1e9, OverloadPolicy(), DEFAULT_NIC_ENTRIES)
    assert node.nic is not None and node.residency is not None

    def send(flows: Flows) -> Flows:
        count = len(flows)
        batch = frames.build(flows, np.full(count, FRAME_SIZE), np.full(count, START), TcpFlag.ACK)
        node.play(batch)
        node.rest(START)
        return frames.flows_of(frames.frame_array(batch))

    sent = send(requests)
    for manager in node.residency.managers.values():
        manager.install(np.arange(1, len(requests) + 1).clip(max=manager.table.size))
    # A few installs fail, and one checksum in 65,536 looks unfinished.
    both = [trace_of(requests), *[trace_of(sent.reversed())] * two_way]
    run_at = node.nic.program.run_at
    stay = [[run_at(f.ctypes.data, FRAME_SIZE) == Action.REDIRECT for f in each] for each in both]
    node.admission.state.drained[0] = node.admission.state.handed[0]
    node.admission.state.clock[0] = 0
    kept = np.flatnonzero(np.all(stay, axis=0))
    return node, requests[kept], sent[kept]


def _peer(requests: Flows, sent: Flows) -> Program:
    source = Path(__file__).with_name("peers") / "translator.bpf.c"
    command = ["clang", "-O2", "-target", "bpf", "-mcpu=v3", f"-DOURS={ip(_OURS)}u", "-c", "-o-"]
    elf = subprocess.run([*command, source], check=True, stdout=subprocess.PIPE).stdout
    flows = Hashed.create("flows", 16, 16, 2 * DEFAULT_NIC_ENTRIES)
    for before, after in ((requests, sent), (sent.reversed(), requests.reversed())):
        for old, new in zip(map(bytes, trace_of(before)), map(bytes, trace_of(after)), strict=True):
            end = new[30:34] + new[36:38] if old[26:30] == new[26:30] else new[26:30] + new[34:36]
            flows.put(old[26:38] + old[23:24] + bytes(3), bytes(8) + end + bytes(2))
    return Program.load("peer", elf, {"flows": flows, "counts": PerCpu.create("counts", 2)})
