"""`bench offload`: host cores at equal throughput, and throughput at equal cores."""

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dataplane.compiler.anatomy import BUCKETS
from dataplane.planner.greedy import Limits
from dataplane.planner.layout import Layout, cores_of
from dataplane.targets.nfp import books
from dataplane.targets.nfp.reading import Reading
from testbed.bench.planning.baselines import BASELINES, Setup
from testbed.bench.planning.loads import FUNCTIONS, Load
from testbed.bench.planning.rig import DEVICE, Rig
from testbed.bench.rows import Row

log = logging.getLogger("lateen")

NFS = ("natlb", "firewall", "limiter", "sketch")
_FLOWS, _NEWCOMERS, PACKETS = 1 << 19, 0.002, 500_000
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
            if name == "natlb":
                yield _at_equal_cores(rig, f"{name}, {title}")
        if name == "natlb":
            yield _under_a_flood(rig)


def _at_equal_throughput(rig: Rig, case: str) -> Iterator[Row]:
    shortlists = {name: _shortlist(rig, each(rig), _ALL_CORES) for name, each in BASELINES.items()}
    fastest = (_emulate(rig, setups[0]).pps for setups in shortlists.values() if setups)
    rate = _OF_THE_MOST * max(fastest)
    best = min(
        Cost(_cores_for(rig, setup, rate), name)
        for name, setups in shortlists.items()
        for setup in setups
    )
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
    shed, dropped = (rig.emulate(layout, when_full=way) for way in (books.SHED, books.TAIL_DROP))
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


def _cores_for(rig: Rig, setup: Setup, rate: float) -> float:
    """The host's work at this rate, with the least split that reaches it."""
    splits = range(BUCKETS + 1)
    predicted = [rig.predict(setup.layout._replace(host_buckets=n)).pps for n in splits]
    buckets = next((n for n in splits if predicted[n] >= rate), predicted.index(max(predicted)))
    step = -1 if (reading := _emulate(rig, setup, buckets)).pps >= rate else 1
    misses = 0
    while 0 <= buckets + step <= BUCKETS and misses < 3:
        buckets += step
        other = _emulate(rig, setup, buckets)
        if step < 0 and other.pps < rate:
            break
        misses += step > 0 and other.pps <= reading.pps
        reading = other
        if step > 0 and other.pps >= rate:
            break
    return rate * reading.host_seconds if reading.pps >= rate else float("inf")


def _emulate(rig: Rig, setup: Setup, buckets: int | None = None) -> Reading:
    layout = setup.layout if buckets is None else setup.layout._replace(host_buckets=buckets)
    return rig.emulate(layout, setup.policy)
