"""The layouts that are one decision away from a given one."""

from collections import Counter
from collections.abc import Iterator

from dataplane.compiler.footprint import Footprint
from dataplane.planner import layout as layouts
from dataplane.planner.device import Device
from dataplane.planner.greedy import Limits, most_entries, room_for
from dataplane.planner.layout import Layout, Store, Stores

#: A table is also tried with these fractions of the entries that there is room for.
_FRACTIONS = (1, 4, 16)
_FEWEST_ENTRIES = 8


def places_for(
    number: int,
    footprint: Footprint,
    device: Device,
    layout: Layout,
    limits: Limits,
    taken: Counter[str],
) -> Iterator[Stores]:
    """Everywhere that an item fits, beside the rest of the layout and what other NFs have taken."""
    item, memories = footprint.under(layout.code).items[number], layouts.memories_of(device)
    yield ()
    if layouts.must_stay_on_host(item, device):
        return
    used = taken + layouts.usage(footprint, device, layout.with_place(number, ()))
    islands, most = layouts.islands_of(device, layout.cores), most_entries(item, device, limits)
    faster: list[Store] = []
    for name, memory in memories.items():
        largest = [
            Store(
                name, min(most, room_for(item, copies, memory.size - used[name], islands)), copies
            )
            for copies in layouts.copies_for(item, memory)
        ]
        if not item.is_table:
            yield from ((store,) for store in largest if store.entries == item.size)
            continue
        for store in largest:
            for each in _fractions(store):
                yield (each,)
            if memory.scope == "chip":
                for cache in faster:
                    smaller = cache._replace(entries=min(cache.entries, store.entries // 2))
                    yield from ((each, store) for each in _fractions(smaller)[:2] if each.entries)
        faster += largest


def _fractions(store: Store) -> list[Store]:
    sizes = (store.entries // part for part in _FRACTIONS)
    return [store._replace(entries=n) for n in sizes if n == store.entries or n >= _FEWEST_ENTRIES]
