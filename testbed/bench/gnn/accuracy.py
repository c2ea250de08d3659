"""Each exchange's accuracy, as it is allowed fewer and fewer bytes."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import product
from statistics import mean
from typing import Any

from testbed.bench.data import shared
from testbed.bench.gnn.generating import generated, scattered
from testbed.bench.gnn.runs import MODES, Runs
from testbed.bench.rows import Row
from testbed.gnn import Graph, launching
from testbed.lab.daemon import Daemon

log = logging.getLogger("lateen")

_SHARES, _SEEDS = (0.25, 0.08, 0.03, 0.008), 3


def run(quick: bool) -> Iterator[Row]:
    launching.prepare()
    with ExitStack() as cleanup:
        for runs in _cases(Daemon(cleanup).address, quick):
            seeds = 1 if quick else _SEEDS
            most, exact = _means(runs, seeds, exchange="exact")
            for mode, share in [("stale", 0.25)] if quick else product(MODES, _SHARES):
                sent, accuracy = _means(runs, seeds, exchange=mode, share=share)
                point = {"panel": runs.name, "curve": mode, "% of the bytes": 100 * sent / most}
                case = f"{runs.name}, {mode}, {sent / most:.1%} of the bytes"
                yield Row(case, accuracy, exact, "exact", "test accuracy", details=point)


def _cases(daemon: str, quick: bool) -> Iterator[Runs]:
    if quick:
        yield Runs("communities", generated(2000, 20_000), daemon, 8, epochs=10)
        return
    for name in ("Cora", "Citeseer"):
        if (file := shared("graphs") / f"{name.lower()}.npz").exists():
            yield Runs(name, Graph.read(file), daemon)
        else:
            log.warning("%s is left out: set LATEEN_SHARED to the folder that has graphs/.", name)
    yield Runs("scattered", scattered(8000, 80_000), daemon)


def _means(runs: Runs, seeds: int, **given: Any) -> tuple[float, float]:
    results = [runs.train(seed=seed, **given) for seed in range(seeds)]
    return mean(r.bytes_sent for r in results), mean(r.test_accuracy for r in results)
