"""The costs that best explain some timings."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dataplane.planner.device import Costs, Level, Ports
from dataplane.planner.split import Load, Split
from testbed.frames import Column

_PLAIN = (
    "packet_ns",
    "operation_ns",
    "multiply_ns",
    "access_ns",
    "lookup_ns",
    "word_ns",
    "insert_ns",
    "doubt_ns",
    "clock_ns",
)
_SWEEPS, _REWEIGHTINGS, _LEAST_FOR_A_PACKET, _RAREST = 5000, 5, 0.1, 0.1
#: Where the kernel does not say.
_USUAL_CACHE = 1 << 20
#: Of the core's second cache: its first, and sizes beyond, since others share the last.
_MULTIPLES = (1 / 32, 1 / 4, 1, 4, 16)


class Timing(NamedTuple):
    split: Split
    load: Load
    nanoseconds: float


def fit(timings: Sequence[Timing]) -> Costs:
    """By least squares of relative errors. No cost is negative."""
    sizes = [round(_own_cache() * multiple) for multiple in _MULTIPLES]
    nothing = Costs(packet_ns=1, operation_ns=0, lookup_ns=0).model_copy(update={"packet_ns": 0})
    units = [nothing.model_copy(update={name: 1}) for name in _PLAIN]
    rows = [
        [1e9 * split.seconds(unit, load) for unit in units]
        + [count for size in sizes for count in split.misses(load, size)]
        for split, load, _ in timings
    ]
    # What hardly occurs would be given any cost at all.
    counts = np.array(rows) * (np.max(rows, axis=0) >= _RAREST)
    expected = measured = np.array([timing.nanoseconds for timing in timings])
    # Errors relative to the measured times would favour predictions that are too quick.
    for _ in range(_REWEIGHTINGS):
        costs = _non_negative(counts / expected[:, None], measured / expected)
        expected = counts @ costs
    figures = [round(float(f"{cost:.3g}"), 4) for cost in costs]
    figures[0] = max(figures[0], _LEAST_FOR_A_PACKET)
    misses = figures[len(_PLAIN) :]
    caches = [
        Level(size=size, table_miss_ns=table, register_miss_ns=register)
        for size, table, register in zip(sizes, misses[::2], misses[1::2], strict=True)
    ]
    return Costs.model_validate(dict(zip(_PLAIN, figures, strict=False)) | {"caches": caches})


def with_own_costs(costs: Costs, timings: Sequence[Timing]) -> Costs:
    """IR cannot tell how much of an NF the optimiser will fold away, but timing it can."""
    left: dict[str, list[float]] = {}
    for split, load, nanoseconds in timings:
        unexplained = nanoseconds - 1e9 * split.seconds(costs, load)
        left.setdefault(split.workload.footprint.name, []).append(unexplained)
    own = {name: round(float(np.mean(each)), 1) for name, each in left.items()}
    return costs.model_copy(update={"own_ns": own})


def fit_ports(costs: Costs, timings: Sequence[Timing]) -> Ports:
    """From what deployments take beyond their NFs, with frames of different sizes."""
    left = [ns - 1e9 * split.seconds(costs, load) for split, load, ns in timings]
    rows = np.array([[1, split.workload.profile.mean_size] for split, _, _ in timings])
    packet, byte = _non_negative(rows, np.array(left))
    return Ports(packet_ns=round(packet, 1), byte_ns=round(byte, 4))


def _non_negative(rows: Column, wanted: Column) -> Column:
    """The weights that bring the rows' sums nearest to those wanted, by coordinate descent."""
    products, sums, weights = rows.T @ rows, wanted @ rows, np.zeros(rows.shape[1])
    for _ in range(_SWEEPS):
        for place in np.flatnonzero(products.diagonal()):
            step = (sums[place] - products[place] @ weights) / products[place, place]
            weights[place] = max(weights[place] + step, 0)
    return weights


def _own_cache() -> int:
    path = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
    return 1024 * int(path.read_text().strip().removesuffix("K")) if path.exists() else _USUAL_CACHE
