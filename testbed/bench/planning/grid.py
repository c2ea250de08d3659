"""`bench grid`: host cores at equal throughput, by the number of flows, their skew and churn.

It is the model's prediction: to warm the emulator up for 32 million flows would take hours.
"""

import logging
import math
from collections.abc import Iterator
from itertools import product

from dataplane.planner.greedy import Limits
from dataplane.planner.layout import Layout, cores_of
from testbed.bench.planning import tuning
from testbed.bench.planning.loads import FUNCTIONS, Load
from testbed.bench.planning.rig import DEVICE, Rig
from testbed.bench.planning.tuning import ALL_CORES, OF_THE_MOST
from testbed.bench.rows import Row

log = logging.getLogger("lateen")

_NFS, _FLOWS = ("natlb", "firewall", "limiter"), (1 << 10, 1 << 15, 1 << 20, 1 << 23, 1 << 25)
_SKEWS, _CHURNS, _PACKETS = (0, 1.0), (0.002, 0.02), 200_000


def run(quick: bool) -> Iterator[Row]:
    rigs = {name: Rig(FUNCTIONS[name]()) for name in (_NFS[-1:] if quick else _NFS)}
    loads = [(0, 0.002)] if quick else product(_SKEWS, _CHURNS)
    for (zipf, churn), (name, rig) in product(loads, rigs.items()):
        panel = f"{name}, {f'Zipf {zipf}' if zipf else 'uniform'}, {churn:.1%} new"
        log.info("Planning for %s.", panel)
        for flows in _FLOWS[-1:] if quick else _FLOWS:
            rig.sample(Load(flows, zipf, newcomers=churn), _PACKETS // (10 if quick else 1))
            yield from _rows(rig, panel, flows)


def _rows(rig: Rig, panel: str, flows: int) -> Iterator[Row]:
    layouts = [s.layout for each in tuning.shortlists(rig, ALL_CORES).values() for s in each]
    rate = OF_THE_MOST * max(rig.predict(layout).pps for layout in layouts)
    best = min(_cores_for(rig, layout, rate) for layout in layouts)
    for curve, may in (("planned", True), ("not specialised", False)):
        layout = rig.plan(Limits(cores_of(DEVICE), ALL_CORES), rate, may_specialise=may)
        yield Row(
            f"{panel}, {flows:,} flows, {curve}, at {rate / 1e6:.1f} Mpps",
            _cores_for(rig, layout._replace(host_cores=ALL_CORES), rate),
            best,
            "best baseline",
            "host cores",
            True,
            kind="predicted",
            details={"panel": panel, "curve": curve, "flows": flows},
        )


def _cores_for(rig: Rig, layout: Layout, rate: float) -> float:
    cores, buckets = tuning.start_for(rig, layout, rate)
    is_reached = rig.predict(layout._replace(host_buckets=buckets)).pps >= 0.999 * rate
    return cores if is_reached else math.inf
