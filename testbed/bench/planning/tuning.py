"""Giving each baseline its best variant, and its best split between NIC and host."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from dataplane.compiler.footprint import BUCKETS, Specialised
from dataplane.planner.layout import Layout
from dataplane.targets.tier import Reading
from testbed.bench.planning.baselines import BASELINES, Setup
from testbed.bench.planning.rig import DEVICE, Rig

ALL_CORES = DEVICE.host.cores
#: The rate to reach, as a share of the most that the strongest baseline reaches.
OF_THE_MOST = 0.98
#: Of a baseline's variants, so many that the model likes best are tuned by emulation.
_SHORTLIST = 3
#: One is not tuned if the model gives it so many times the host cores of the best so far.
_HOPELESS = 1.5

Shortlists = dict[str, list[Setup]]


class Cost(NamedTuple):
    cores: float
    name: str


def shortlists(rig: Rig, host_cores: int, code: Specialised | None = None) -> Shortlists:
    return {name: _shortlist(rig, each(rig, code), host_cores) for name, each in BASELINES.items()}


def cheapest(rig: Rig, baselines: Shortlists, rate: float) -> Cost:
    best = Cost(math.inf, "")
    hopes = [
        (start_for(rig, s.layout, rate), name, s) for name, each in baselines.items() for s in each
    ]
    for (hope, _), name, setup in sorted(hopes, key=lambda each: each[:2]):
        if hope < _HOPELESS * best.cores:
            best = min(best, Cost(cores_for(rig, setup, rate), name))
    return best


def _shortlist(rig: Rig, setups: Iterable[Setup], host_cores: int) -> list[Setup]:
    """Each has the split at which the model finds it fastest."""

    def speed(layout: Layout) -> float:
        return round(rig.predict(layout).pps, -4)

    tuned = []
    for layout, policy in setups:
        splits = range(layout.host_buckets, BUCKETS + 1)
        options = (layout._replace(host_cores=host_cores, host_buckets=n) for n in splits)
        tuned.append(Setup(max(options, key=speed), policy))
    tuned.sort(key=lambda setup: (-speed(setup.layout), rig.predict(setup.layout).host_seconds))
    return tuned[:_SHORTLIST]


def most(rig: Rig, setup: Setup) -> float:
    near = {min(max(setup.layout.host_buckets + step, 0), BUCKETS) for step in (-4, -2, 0, 2)}
    return max(emulate(rig, setup, buckets).pps for buckets in near)


def start_for(rig: Rig, layout: Layout, rate: float) -> tuple[float, int]:
    """By the model: the host's work at this rate, and the least split that reaches it."""
    predictions = [rig.predict(layout._replace(host_buckets=n)) for n in range(BUCKETS + 1)]
    reached = min(rate, 0.999 * max(prediction.pps for prediction in predictions))
    buckets = next(n for n, prediction in enumerate(predictions) if prediction.pps >= reached)
    return rate * predictions[buckets].host_seconds, buckets


def cores_for(rig: Rig, setup: Setup, rate: float) -> float:
    """The same by emulation: steps that double until they pass the least split, then halve."""
    readings: dict[int, Reading] = {}

    def reaches(buckets: int) -> bool:
        readings[buckets] = emulate(rig, setup, buckets)
        return readings[buckets].pps >= rate

    low, high, step = -1, start_for(rig, setup.layout, rate)[1], 1
    while not reaches(high):
        if high == BUCKETS:
            return math.inf
        low, high, step = high, min(high + step, BUCKETS), 2 * step
    while high - low > 1:
        tried = max(high - step, (low + high) // 2)
        low, high, step = (low, tried, 2 * step) if reaches(tried) else (tried, high, step)
    return rate * readings[high].host_seconds


def emulate(rig: Rig, setup: Setup, buckets: int | None = None) -> Reading:
    layout = setup.layout if buckets is None else setup.layout._replace(host_buckets=buckets)
    return rig.emulate(layout, setup.policy)
