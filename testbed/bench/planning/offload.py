"""`bench offload`: host cores at equal throughput, and throughput at equal cores."""

import logging
from collections.abc import Iterator
from functools import cache

from dataplane.planner.greedy import Limits
from dataplane.planner.layout import cores_of
from dataplane.targets.nfp import structs
from testbed.bench.planning import tuning
from testbed.bench.planning.baselines import Setup
from testbed.bench.planning.bluefield import arm_cores
from testbed.bench.planning.loads import FUNCTIONS, Load
from testbed.bench.planning.rig import DEVICE, Rig
from testbed.bench.planning.tuning import ALL_CORES, OF_THE_MOST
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
_EQUAL_CORES = 1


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
    """The first row is what users get. The others show where its saving comes from."""
    baselines = tuning.shortlists(rig, ALL_CORES)
    fastest = (tuning.emulate(rig, setups[0]).pps for setups in baselines.values() if setups)
    rate = OF_THE_MOST * max(fastest)
    best = like_for_like = tuning.cheapest(rig, baselines, rate)
    planned, general = (
        rig.plan(Limits(cores_of(DEVICE), ALL_CORES), rate, may_specialise=may)._replace(
            host_cores=ALL_CORES
        )
        for may in (True, False)
    )
    if planned.code:
        like_for_like = tuning.cheapest(rig, tuning.shortlists(rig, ALL_CORES, planned.code), rate)
    cores = cache(lambda layout, policy: tuning.cores_for(rig, Setup(layout, policy), rate))
    for title, ours, peer in (
        (f"at {rate / 1e6:.1f} Mpps", cores(planned, "benefit"), best),
        ("neither specialised", cores(general, "benefit"), best),
        ("both specialised", cores(planned, "benefit"), like_for_like),
        ("without residency", cores(planned, "first-come"), best),
    ):
        yield Row(f"{case}, {title}", ours, *peer, "host cores", True, kind="emulated")


def _at_equal_cores(rig: Rig, case: str) -> Row:
    best, name = max(
        (tuning.most(rig, setup), name)
        for name, setups in tuning.shortlists(rig, _EQUAL_CORES).items()
        for setup in setups
    )
    ours = rig.emulate(rig.plan(Limits(host_cores=_EQUAL_CORES))).pps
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
