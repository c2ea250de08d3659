"""`bench model`: the model beside the emulator, and beside timings on this machine."""

import logging
from collections.abc import Iterator, Mapping
from itertools import product
from random import Random

from dataplane.planner.device import Costs
from testbed.bench.planning import chance
from testbed.bench.planning.loads import FUNCTIONS, Load
from testbed.bench.planning.rig import Rig
from testbed.bench.rows import Row, error_rows
from testbed.calibration import calibrating, samples
from testbed.calibration.calibrating import LIBRARY
from testbed.calibration.fitting import Timing

log = logging.getLogger("lateen")

_SEEDS, _SOFT_LOADS = range(11, 18), (Load(2000), Load(100_000), Load(400_000, zipf=0.9))
_LOADS, _LAYOUTS, _PACKETS = 4, 5, 250_000


def against_the_emulator(quick: bool) -> Iterator[Row]:
    makers = {name: FUNCTIONS[name] for name in LIBRARY} | calibrating.mixtures(_SEEDS)
    rows = []
    for name in ("limiter",) if quick else makers:
        log.info("Emulating random layouts of %s.", name)
        rig, random = Rig(makers[name]()), Random(name)
        for _ in range(1 if quick else _LOADS):
            rig.offer(load := chance.load(random), _PACKETS // (5 if quick else 1))
            for _ in range(_LAYOUTS):
                layout = chance.layout(random, rig.footprint)
                rates = rig.predict(layout).pps / 1e6, rig.emulate(layout).pps / 1e6
                rows.append(Row(f"{name}, {load}", *rates, "emulator", "Mpps", kind="predicted"))
    yield from rows
    yield from error_rows(f"{len(rows)} cases", rows, mean=5)


def against_this_host(quick: bool) -> Iterator[Row]:
    """The cases that set the costs, and those that are predicted, are timed in the same rounds."""
    known, unknown = calibrating.SOFT_CASES, [*product(LIBRARY, _SOFT_LOADS)]
    if quick:
        known, unknown = [("mixture 2", Load(1000))], [("mixture 2", Load(2000))]
    cases, rounds = sorted([*known, *unknown]), 1 if quick else calibrating.ROUNDS
    timings = samples.on_soft(cases, calibrating.SOFT_NFS, rounds)
    costs = calibrating.soft_costs({case: timings[case] for case in known})
    timings = {case: timings[case] for case in unknown}
    yield from (rows := [*_rows(timings, costs)])
    yield from error_rows("new loads", rows, mean=15)
    general = costs.model_copy(update={"own_ns": {}})
    yield from error_rows("new loads and new NFs", [*_rows(timings, general)], mean=15)


def _rows(timings: Mapping[samples.Case, Timing], costs: Costs) -> Iterator[Row]:
    for (name, load), (split, tier, nanoseconds) in timings.items():
        rates = 1e-6 / split.seconds(costs, tier), 1e3 / nanoseconds
        yield Row(f"{name}, {load}", *rates, "soft, measured", "Mpps", kind="predicted")
