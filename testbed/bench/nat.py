"""`bench nat`: packets a second on one core, beside a NAT in C on DPDK."""

import logging
import multiprocessing
import os
import statistics
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from ipaddress import IPv4Network

import numpy as np

from dataplane import targets
from nf.nat import Nat
from testbed import frames
from testbed.bench import dpdk
from testbed.bench.ring import Processor, Ring, trace_of
from testbed.bench.rows import Row
from testbed.frames import Column, Flows
from testbed.traffic import Traffic

log = logging.getLogger("lateen")

FLOW_COUNTS = (1 << 10, 1 << 16, 1 << 20)
PUBLIC = IPv4Network("203.0.113.0/27")
TRACE_LENGTH = 1 << 21
ROUNDS = 9
#: Packets in a row that come from the same side, as a receive burst does.
RUN_LENGTH = 32


def run(quick: bool) -> Iterator[Row]:
    peer_name = f"DPDK {dpdk.version()} C"
    for count in FLOW_COUNTS[:1] if quick else FLOW_COUNTS:
        log.info("Measuring %s flows.", f"{count:,}")
        # DPDK starts once in a process, so each case has its own, shared by both contenders.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            opening, established = process.submit(measure, count, 1 if quick else ROUNDS).result()
        yield Row(f"{count:,} flows", *established, peer_name, "Mpps")
        if count == FLOW_COUNTS[-1]:
            yield Row(f"new flows, up to {count:,}", *opening, peer_name, "M flows/s")


def measure(count: int, rounds: int) -> tuple[tuple[float, float], tuple[float, float]]:
    """Lateen's and the peer's rates: on first packets, and on established flows."""
    capacity = count + count // 4
    nat = Nat(Nat.Config(public=list(PUBLIC), sessions=capacity))
    processors: list[Processor] = [targets.start(nat), dpdk.Peer("nat", capacity)]
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    inside = Traffic(packets=count, flows=count).numbered_flows(np.arange(count))
    inside = inside[np.random.default_rng(1).permutation(count)]
    ours, peer = (_Contender(processor, inside) for processor in processors)
    rates = [(ours.ring.play(ours.trace), peer.ring.play(peer.trace)) for _ in range(rounds)]
    ours.check()
    peer.check()
    our_rate, peer_rate = map(statistics.median, zip(*rates, strict=True))
    return (ours.opening_rate, peer.opening_rate), (our_rate, peer_rate)


class _Contender:
    """Opens every flow, then prepares the same two-way traffic in terms of its own ports."""

    def __init__(self, processor: Processor, inside: Flows) -> None:
        self.ring = Ring(processor)
        first_packets = trace_of(inside)
        sent = np.empty_like(first_packets)
        self.opening_rate = self.ring.play(first_packets, sent)
        public = frames.flows_of(sent)
        _check_mappings(inside, public)
        chosen = np.random.default_rng(2).integers(len(inside), size=TRACE_LENGTH)
        is_reply: Column = np.arange(TRACE_LENGTH) // RUN_LENGTH % 2 == 1
        inside, public = inside[chosen], public[chosen]
        self.trace = trace_of(inside.replaced(is_reply, public.reversed()))
        self._expected = public.replaced(is_reply, inside.reversed())

    def check(self) -> None:
        """Every output frame must equal one that is built afresh, checksums and all."""
        output = np.empty_like(self.trace)
        self.ring.play(self.trace, output)
        if not np.array_equal(output, trace_of(self._expected)):
            raise AssertionError("a frame was translated wrongly")


def _check_mappings(inside: Flows, public: Flows) -> None:
    endpoints = public.src << 24 | public.src_port << 8 | public.protocol
    pairs = inside.src << 8 | public.src & 0xFF
    if not (
        np.isin(public.src, [int(address) for address in PUBLIC]).all()
        and np.array_equal(public.dst << 16 | public.dst_port, inside.dst << 16 | inside.dst_port)
        and len(np.unique(endpoints)) == len(inside)
        and len(np.unique(pairs)) == len(np.unique(inside.src))
    ):
        raise AssertionError("the mappings are not public, distinct and paired")
