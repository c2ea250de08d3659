"""`bench gtpu`: the manual's GTP-U example, an NF that the compiler was not tuned for."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dataplane import Protocol, targets
from dataplane.loading.configured import ConfiguredNf
from nf.passthrough import Passthrough
from testbed import frames
from testbed.bench.deployed import Deployed
from testbed.bench.forwarding import FLOW_COUNTS, ROUNDS, TRACE_LENGTH
from testbed.bench.framing import RING_SIZE
from testbed.bench.ring import Ring
from testbed.bench.rows import Row
from testbed.frames import Column, Flows

_EXAMPLE = Path(__file__).parents[1] / "examples" / "gtpu.py"
_SIZE, _GTPU_PORT = 128, 2152
#: Where the GTP-U header and the subscriber's datagram begin.
_GTP, _INNER = 42, 50


def run(quick: bool) -> Iterator[Row]:
    """The peer is `passthrough`, which shows the cost of the loop alone."""
    for count in FLOW_COUNTS[:1] if quick else FLOW_COUNTS:
        example = ConfiguredNf(_EXAMPLE, {"bytes_per_second": 10**9, "subscribers": 1 << 20})
        engines = Deployed(example.build()), targets.start(example.build())
        idle = targets.start(Passthrough(Passthrough.Config()))
        rings = [Ring(each, np.full(RING_SIZE, _SIZE)) for each in (*engines, idle)]
        trace = _trace_of(np.random.default_rng(1).integers(count, size=TRACE_LENGTH))
        rates = [[ring.play(trace) for ring in rings] for _ in range(1 if quick else ROUNDS)]
        *ours, limit = map(statistics.median, zip(*rates, strict=True))
        if not all(len(each.program.tables[0]) for each in (engines[0].engine, engines[1])):
            raise AssertionError("no tunnel was metered")
        for path, rate in zip(("", ", replay"), ours, strict=True):
            yield Row(f"{count:,} subscribers{path}", rate, limit, "passthrough", "Mpps")


def _trace_of(subscribers: Column) -> Column:
    same = np.ones_like(subscribers)
    trace = np.zeros((len(subscribers), _SIZE), np.uint8)
    udp, ports = Protocol.UDP * same, _GTPU_PORT * same
    inner = Flows(0x0A000000 + subscribers, 0xC6336407 * same, 5000 * same, 443 * same, udp)
    frames.write_headers(trace[:, _INNER - 14 :], inner, (_SIZE - _INNER + 14) * same, 0)
    datagrams = trace[:, _INNER:].copy()
    outer = Flows(0xC0000201 * same, 0xC0000202 * same, ports, ports, udp)
    frames.write_headers(trace, outer, _SIZE * same, 0)
    # The outer checksum is left out, as is usual in a tunnel.
    frames.field(trace, _GTP - 2, 2)[:] = 0
    frames.field(trace, _GTP, 8)[:] = (0x30FF << 48 | _SIZE - _INNER << 32) + subscribers
    trace[:, _INNER:] = datagrams
    return trace
