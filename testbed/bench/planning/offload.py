"""`bench offload`: host cores at equal throughput, and throughput at equal cores."""

import logging
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dataplane.compiler.footprint import BUCKETS
from dataplane.planner.greedy import Limits
from dataplane.planner.layout import Layout, cores_of
from dataplane.targets.nfp import structs
from dataplane.targets.tier import Reading
from testbed.bench.planning.baselines import BASELINES, Setup
from testbed.bench.planning.bluefield import arm_cores
from testbed.bench.planning.loads import FUNCTIONS, Load
from testbed.bench.planning.rig import DEVICE, Rig
from testbed.bench.rows import Row

log = logging.getLogger("lateen")

NFS = ("natlb", "firewall", "limiter", "sketch")
_FLOWS, _NEWCOMERS, PACKETS = 1 << 19, 0.002, 400_000
LOADS = {
    "skewed": Load(_FLOWS, 1.0, newcomers=_NEWCOMERS),
    "shifting": Load(_FLOWS, 1.0, shift=PACKETS // 2, newcomers=_NEWCOMERS),
    "uniform": Load(_FLOWS, newcomers=_NEWCOMERS),
}
_FLOOD, _FLOOD_ENTRIES = Load(_FLOWS // 4, 1.0, newcomers=0.3), 1 << 14
_ALL_CORES, _EQUAL_CORES = DEVICE.host.cores, 1
#: The rate to reach, as a share of the most that the strongest baseline reaches.
_OF_THE_MOST = 0.98
#: Of a baseline's variants, so many that the model likes best are tuned by emulation.
_SHORTLIST = 3
#: One is not tuned if the model gives it so many times the host cores of the best so far.
_HOPELESS = 1.5


class Cost(NamedTuple):
    cores: float
    name: str


def run(quick: bool) -> Iterator[Row]:
    for name in ("limiter",) if quick else NFS:
        rig = Rig(FUNCTIONS[name]())
        for title, load in [("skewed", Load(20_000, 1.0))] if quick else LOADS.items():
            log.info("Emulating %s on %s traffic.", name, title)
            rig.offer(load, PACKETS // (25 if quick else 1))
            yield from _at_equal_throughput(rig, f"{name}, {title}")
            yield arm_cores(f"{name}, {title}", FUNCTIONS[name], rig.workload)
            if name == "natlb":
                yield _at_equal_cores(rig, f"{name}, {title}")
        if name == "natlb":
            yield _under_a_flood(rig)


def _at_equal_throughput(rig: Rig, case: str) -> Iterator[Row]:
    shortlists = {name: _shortlist(rig, each(rig), _ALL_CORES) for name, each in BASELINES.items()}
    fastest = (_emulate(rig, setups[0]).pps for setups in shortlists.values() if setups)
    rate = _OF_THE_MOST * max(fastest)
    best = Cost(math.inf, "")
    hopes = [(_start_for(rig, s, rate), name, s) for name, each in shortlists.items() for s in each]
    for (hope, _), name, setup in sorted(hopes):
        if hope < _HOPELESS * best.cores:
            best = min(best, Cost(_cores_for(rig, setup, rate), name))
    planned = rig.plan(Limits(cores_of(DEVICE), _ALL_CORES), rate)
    planned = planned._replace(host_cores=_ALL_CORES)
    for title, policy in (
        (f"at {rate / 1e6:.1f} Mpps", "benefit"),
        ("without residency", "first-come"),
    ):
        cores = _cores_for(rig, Setup(planned, policy), rate)
        yield Row(
            f"{case}, {title}", cores, best.cores, best.name, "host cores", True, kind="emulated"
        )


def _at_equal_cores(rig: Rig, case: str) -> Row:
    best, name = max(
        (_most(rig, setup), name)
        for name, each in BASELINES.items()
        for setup in _shortlist(rig, each(rig), _EQUAL_CORES)
    )
    ours = _emulate(rig, Setup(rig.plan(Limits(host_cores=_EQUAL_CORES)), "benefit")).pps
    return Row(
        f"{case}, {_EQUAL_CORES} host core", ours / 1e6, best / 1e6, name, "Mpps", kind="emulated"
    )


def _under_a_flood(rig: Rig) -> Row:
    """Established flows' packets that get through, when the NIC has room for only some flows."""
    rig.offer(_FLOOD, PACKETS)
    layout = rig.plan(Limits(entries=_FLOOD_ENTRIES))
    shed, dropped = (
        rig.emulate(layout, when_full=way) for way in (structs.SHED, structs.TAIL_DROP)
    )
    rates = shed.established_pps / 1e6, dropped.established_pps / 1e6
    return Row("natlb, flooded, with shedding", *rates, "tail drop", "Mpps", kind="emulated")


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


def _most(rig: Rig, setup: Setup) -> float:
    near = {min(max(setup.layout.host_buckets + step, 0), BUCKETS) for step in (-4, -2, 0, 2)}
    return max(_emulate(rig, setup, buckets).pps for buckets in near)


def _start_for(rig: Rig, setup: Setup, rate: float) -> tuple[float, int]:
    """By the model: the host's work at this rate, and the least split that reaches it."""
    predictions = [rig.predict(setup.layout._replace(host_buckets=n)) for n in range(BUCKETS + 1)]
    reached = min(rate, 0.999 * max(prediction.pps for prediction in predictions))
    buckets = next(n for n, prediction in enumerate(predictions) if prediction.pps >= reached)
    return rate * predictions[buckets].host_seconds, buckets


def _cores_for(rig: Rig, setup: Setup, rate: float) -> float:
    """The same by emulation: steps that double until they pass the least split, then halve."""
    readings: dict[int, Reading] = {}

    def reaches(buckets: int) -> bool:
        readings[buckets] = _emulate(rig, setup, buckets)
        return readings[buckets].pps >= rate

    low, high, step = -1, _start_for(rig, setup, rate)[1], 1
    while not reaches(high):
        if high == BUCKETS:
            return math.inf
        low, high, step = high, min(high + step, BUCKETS), 2 * step
    while high - low > 1:
        tried = max(high - step, (low + high) // 2)
        low, high, step = (low, tried, 2 * step) if reaches(tried) else (tried, high, step)
    return rate * readings[high].host_seconds


def _emulate(rig: Rig, setup: Setup, buckets: int | None = None) -> Reading:
    layout = setup.layout if buckets is None else setup.layout._replace(host_buckets=buckets)
    return rig.emulate(layout, setup.policy)
