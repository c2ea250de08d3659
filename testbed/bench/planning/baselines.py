"""Ways to lay state out without a planner. Each gives all its variants, to be tuned."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dataplane.compiler.footprint import BUCKETS, Specialised
from dataplane.planner.greedy import Limits, greedy
from dataplane.planner.layout import Layout
from dataplane.planner.moves import places_for
from testbed.bench.planning.rig import DEVICE, Rig


class Setup(NamedTuple):
    layout: Layout
    policy: str


def host_only(rig: Rig, code: Specialised | None) -> Iterator[Setup]:
    layout = greedy(rig.footprint, DEVICE, Limits(), code=code)
    yield Setup(
        layout._replace(host_buckets=BUCKETS, places=((),) * len(layout.places)), "first-come"
    )


def all_in_emem(rig: Rig, code: Specialised | None) -> Iterator[Setup]:
    yield Setup(greedy(rig.footprint, DEVICE, Limits(), memories=["emem"], code=code), "first-come")


def greedy_static(rig: Rig, code: Specialised | None) -> Iterator[Setup]:
    """Whole pieces of state, by their accesses for each byte, each in the fastest room left."""
    items, rates = rig.footprint.under(code).items, rig.workload.totals.sum(axis=1)
    order = sorted(range(len(items)), key=lambda n: -rates[n] / (items[n].size * items[n].stride))
    idle = [n for n in order if not rates[n]]
    layout = greedy(rig.footprint, DEVICE, Limits(), order=order, idle=idle, code=code)
    yield Setup(layout, "first-come")


def lru_cache(rig: Rig, code: Specialised | None) -> Iterator[Setup]:
    """The same, and the busiest flow table has an LRU cache: in any memory, before EMEM or not."""
    (layout, _), *_ = greedy_static(rig, code)
    for item in [n for n in rig.workload.busy if rig.footprint.items[n].is_filled][:1]:
        for stores in places_for(item, rig.footprint, DEVICE, layout, Limits(), Counter()):
            if stores and stores[0].memory != "emem":
                yield Setup(layout.with_place(item, stores), "lru")


BASELINES: dict[str, Callable[[Rig, Specialised | None], Iterator[Setup]]] = {
    "host only": host_only,
    "all in EMEM": all_in_emem,
    "greedy static": greedy_static,
    "LRU flow cache": lru_cache,
}
