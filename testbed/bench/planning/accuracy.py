"""`bench model`: the model beside the emulator."""

import logging
from collections.abc import Iterator
from random import Random

from testbed.bench.planning import chance
from testbed.bench.planning.loads import FUNCTIONS
from testbed.bench.planning.rig import Rig
from testbed.bench.rows import Row, error_rows
from testbed.calibration import calibrating
from testbed.calibration.calibrating import LIBRARY

log = logging.getLogger("lateen")

_SEEDS = range(11, 18)
_DRAWS = "", " afresh"
_LOADS, _LAYOUTS, _PACKETS = 4, 5, 250_000


def run(quick: bool) -> Iterator[Row]:
    rows = [row for salt in _DRAWS[: 1 if quick else None] for row in _draw(salt, quick)]
    yield from rows
    yield from error_rows(f"{len(rows)} cases", rows, mean=5, worst=25)


def _draw(salt: str, quick: bool) -> Iterator[Row]:
    makers = {name: FUNCTIONS[name] for name in LIBRARY} | calibrating.mixtures(_SEEDS)
    for name in ("limiter",) if quick else makers:
        log.info("Emulating random layouts of %s.", name)
        rig, random = Rig(makers[name]()), Random(name + salt)
        for _ in range(1 if quick else _LOADS):
            rig.offer(load := chance.load(random), _PACKETS // (5 if quick else 1))
            for _ in range(_LAYOUTS):
                layout = chance.layout(random, rig.footprint)
                rates = rig.predict(layout).pps / 1e6, rig.emulate(layout).pps / 1e6
                yield Row(f"{name}, {load}", *rates, "emulator", "Mpps", kind="predicted")
