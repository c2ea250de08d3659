"""Layouts that need no model: each piece of state, in some order, takes the fastest room left."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dataplane.compiler.footprint import FRAMES, Footprint, Item, Specialised
from dataplane.planner import layout as layouts
from dataplane.planner.device import CostModel, Device
from dataplane.planner.layout import Layout, Store, Stores
from dataplane.planner.plan import Copies


class Limits(NamedTuple):
    """What a user has fixed."""

    cores: int | None = None
    host_cores: int | None = None
    #: Of each table that packets fill.
    entries: int | None = None


def most_entries(item: Item, device: Device, limits: Limits) -> int:
    limit = item.size if limits.entries is None or not item.is_filled else limits.entries
    return min(limit, layouts.most_entries(item, device))


def room_for(item: Item, copies: Copies, free: float, islands: int) -> int:
    return max(int(free / layouts.bytes_for_each(item, copies, islands)), 0)


def frames_that_fit(
    footprint: Footprint, device: Device, wanted: Sequence[str] = FRAMES
) -> tuple[str, ...]:
    kept: list[str] = []
    for family in (each for each in wanted if each in footprint.code):
        size = layouts.code_size(footprint, device, [*kept, family])
        if not device.flow_processors or size <= device.flow_processors.code_store:
            kept.append(family)
    has_parser = device.cost_model == CostModel.FLOW_PROCESSORS
    return tuple(
        f
        for f in FRAMES[: None if has_parser else -1]
        if f in kept and device.cost_model != CostModel.HOST
    )


def greedy(
    footprint: Footprint,
    device: Device,
    limits: Limits,
    *,
    order: Sequence[int] | None = None,
    idle: Collection[int] = (),
    memories: Sequence[str] | None = None,
    taken: Counter[str] | None = None,
    code: Specialised | None = None,
) -> Layout:
    """By default the smallest first, in any memory. `taken` is what other NFs use.

    Items that are `idle` come last, and go to the largest memory.
    """
    footprint = footprint.under(code)
    items, all_memories = footprint.items, layouts.memories_of(device)
    cores = (limits.cores or layouts.cores_of(device)) if layouts.cores_of(device) else 0
    islands, names = layouts.islands_of(device, cores), memories or [*all_memories]
    free = {name: all_memories[name].size - (taken or Counter())[name] for name in names}
    places: list[Stores] = [()] * len(items)
    by_size = sorted(range(len(items)), key=lambda n: (n in idle, items[n].size * items[n].stride))
    for number in by_size if order is None else order:
        item = items[number]
        wanted = most_entries(item, device, limits)
        stores = [
            Store(name, min(wanted, room_for(item, copies, free[name], islands)), copies)
            for name in (names[-1:] if number in idle else names)
            for copies in layouts.copies_for(item, all_memories[name])
        ]
        fitting = [store for store in stores if store.entries == wanted] or stores[
            -1:
        ] * item.is_table
        if fitting and not layouts.must_stay_on_host(item, device):
            places[number] = (store := fitting[0],)
            free[store.memory] -= int(
                store.entries * layouts.bytes_for_each(item, store.copies, islands)
            )
    return Layout(
        cores, limits.host_cores or 1, 0, frames_that_fit(footprint, device), tuple(places), code
    )
