"""`bench planner`: the chosen plan beside the best that emulating every candidate finds."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial

from dataplane.compiler.footprint import BUCKETS, Specialised
from dataplane.planner.greedy import Limits, greedy
from dataplane.planner.layout import Layout
from dataplane.planner.moves import places_for
from testbed.bench.planning.chance import Mixture
from testbed.bench.planning.loads import FUNCTIONS, Load
from testbed.bench.planning.rig import DEVICE, Rig
from testbed.bench.rows import Row

log = logging.getLogger("lateen")

_CASES = (
    ("limiter", FUNCTIONS["limiter"], Load(5000, zipf=1.1), Limits(30, 1)),
    ("firewall", FUNCTIONS["firewall"], Load(10_000, zipf=0.9), Limits(20, 1)),
    ("natlb", FUNCTIONS["natlb"], Load(10_000, newcomers=0.01), Limits(50, 1)),
    ("mixture 3", partial(Mixture, 3), Load(5000, zipf=1.0), Limits(25, 1)),
    ("mixture 1", partial(Mixture, 1), Load(30_000), Limits(40, 1)),
)
_PACKETS, _HOST_BUCKETS = 60_000, (0, 15, 30, 45, 65)
#: The candidates are every placement of so many of the largest pieces of state in use.
_VARIED = 2


def run(quick: bool) -> Iterator[Row]:
    for name, make, load, limits in _CASES[:1] if quick else _CASES:
        rig = Rig(make())
        rig.offer(load, _PACKETS // (10 if quick else 1))
        started = time.perf_counter()
        chosen = rig.plan(limits)
        seconds, candidates = (
            time.perf_counter() - started,
            [*_candidates(rig, limits, chosen.code)],
        )
        candidates = candidates[:: 50 if quick else 1]
        log.info("Emulating %s layouts of %s.", len(candidates), name)
        best = max(rig.emulate(layout).pps for layout in candidates)
        rates, peer = (rig.emulate(chosen).pps / 1e6, best / 1e6), f"best of {len(candidates)}"
        yield Row(f"{name}, {load}", *rates, peer, "Mpps", kind="emulated")
        yield Row(f"{name}: time to plan", seconds, 1, "the limit", "s", lower_is_better=True)


def _candidates(rig: Rig, limits: Limits, code: Specialised | None) -> Iterator[Layout]:
    """They have the chosen plan's code."""
    items, used = rig.footprint.items, rig.workload.under(code).on_nic
    large = [n for n in used if items[n].size * items[n].stride > 4096]
    varied = sorted(large, key=lambda n: -rig.workload.totals[n].sum())[:_VARIED]
    varied = varied[:1] if any(items[n].is_table for n in varied[:1]) else varied
    idle = [n for n in range(len(items)) if n in varied or n not in used]
    layouts = [greedy(rig.footprint, DEVICE, limits, idle=idle, code=code)]
    for item in varied:
        layouts = [
            layout.with_place(item, stores)
            for layout in layouts
            for stores in places_for(item, rig.footprint, DEVICE, layout, limits, Counter())
        ]
    yield layouts[0]._replace(host_buckets=BUCKETS, places=((),) * len(items))
    yield from (layout._replace(host_buckets=n) for layout in layouts for n in _HOST_BUCKETS)
