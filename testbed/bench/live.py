"""A NAT between veth pairs: Lateen's beside nftables'."""

import os
import time
from collections.abc import Iterator
from statistics import median

import numpy as np

from testbed.bench.rows import Row
from testbed.bench.veths import Wire, rate_during
from testbed.lab.namespaces import Lab

_PEER = "nftables"


def run(quick: bool) -> Iterator[Row]:
    rounds, seconds, probes = (1, 0.2, 100) if quick else (5, 1, 2000)
    with Lab() as lab:
        wires = Wire(lab, nftables=False), Wire(lab, nftables=True)
        for senders in range(min(len(os.sched_getaffinity(0)), 2), 0, -1):
            wires[0].client.update("nat", workers=senders)
            rates = [[_rate(wire, senders, seconds) for wire in wires] for _ in range(rounds)]
            ours, peer = map(median, zip(*rates, strict=True))
            case = f"live nat, {senders} of each: senders and workers"
            yield Row(case, ours, peer, _PEER, "Mpps")
        for load, gap in (("back to back", 0), ("1 ms apart", 0.001)):
            delays = [wire.latencies(probes, gap) for wire in wires]
            for name, share in (("median", 0.5), ("99th percentile", 0.99)):
                ours, peer = (float(np.quantile(each, share)) for each in delays)
                yield Row(f"latency, {load}, {name}", ours, peer, _PEER, "µs", lower_is_better=True)


def _rate(wire: Wire, senders: int, seconds: float) -> float:
    with wire.flooded(senders):
        return rate_during(wire.delivered, lambda: time.sleep(seconds))
