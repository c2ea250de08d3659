"""A plan, checked against an NF and a device. The model and the emulator both start from it."""

from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from dataplane.compiler.footprint import BUCKETS, FRAMES, Footprint, Item, Specialised
from dataplane.errors import LateenError, did_you_mean
from dataplane.planner.device import CostModel, Device, Memory
from dataplane.planner.plan import HOST, OTHERS, Copies, Place, Plan, Spot

#: The most entries that XDP holds of a table.
MOST_IN_A_MAP = 1 << 21
#: The bytes of a table's index, for each entry.
INDEX = 16

_MAP = Memory.model_construct(scope="chip", size=511 << 20)
#: A switch's limit is one of flows, not of bytes.
_RULES = Memory.model_construct(scope="chip", size=1 << 40)


class Store(NamedTuple):
    memory: str
    entries: int
    copies: Copies = "single"


#: Where a piece of state is on the NIC, its cache first. With none, it is on the host alone.
Stores = tuple[Store, ...]


class Layout(NamedTuple):
    cores: int
    host_cores: int
    #: The last so many buckets go straight to the host.
    host_buckets: int
    frames: tuple[str, ...]
    #: For each of the NF's items.
    places: tuple[Stores, ...]
    #: Without it, the NIC has all of the NF's code.
    code: Specialised | None = None

    def with_place(self, item: int, stores: Stores) -> "Layout":
        return self._replace(places=(*self.places[:item], stores, *self.places[item + 1 :]))

    @property
    def is_steered(self) -> bool:
        return any(store.copies == "sharded" for stores in self.places for store in stores)

    def island_of(self, bucket: int, islands: int) -> int:
        """Each core has as many buckets as another, and the islands take the cores in turn."""
        return bucket * self.cores // (BUCKETS - self.host_buckets) % islands


def memories_of(device: Device) -> dict[str, Memory]:
    if device.cost_model == CostModel.FLOW_PROCESSORS and device.flow_processors:
        return device.flow_processors.memories
    if device.switch:
        return {"switch": _RULES}
    return {"map": _MAP} if device.cost_model == CostModel.KERNEL else {}


def cores_of(device: Device) -> int:
    return device.flow_processors.cores if device.flow_processors else 0


def islands_of(device: Device, cores: int) -> int:
    return min(cores, device.flow_processors.islands) if device.flow_processors else 1


def copies_for(item: Item, memory: Memory) -> list[Copies]:
    """The ways in which a memory can hold an item, the quickest first."""
    if memory.scope == "chip":
        return ["single"]
    if memory.scope == "core":
        return ["replicated"] * (item.can_replicate and not item.is_filled)
    ways: dict[Copies, bool] = {"replicated": item.can_replicate, "sharded": item.can_shard}
    return [*(way for way, is_allowed in ways.items() if is_allowed), "single"]


def must_stay_on_host(item: Item, device: Device) -> str | None:
    if item.follows_expiry and not item.is_table:
        return "the host changes it when entries expire"
    if device.cost_model != CostModel.FLOW_PROCESSORS and not (item.is_table or item.can_replicate):
        return f"packets both read and change it, which {device.target} leaves to the host"
    return None


def most_entries(item: Item, device: Device) -> int:
    if device.switch and item.is_filled:
        return min(item.size, device.switch.flows)
    return (
        min(item.size, MOST_IN_A_MAP)
        if device.cost_model == CostModel.KERNEL and item.is_table
        else item.size
    )


def bytes_for_each(item: Item, copies: Copies, islands: int) -> float:
    """What an entry or an element takes of each instance of a memory."""
    return (item.stride + INDEX * item.is_table) / (islands if copies == "sharded" else 1)


def code_size(footprint: Footprint, device: Device, frames: Iterable[str]) -> int:
    """Most instructions take a cycle, so cycles stand for instructions."""
    cycles = device.flow_processors.cycles if device.flow_processors else []
    works = (footprint.code.get(family, ()) for family in frames)
    return round(sum(n * c for work in works for n, c in zip(work, cycles, strict=False)))


def install_ns(device: Device, layout: Layout) -> float:
    assert device.pcie is not None
    precomputing = layout.code.at_install if layout.code else 0
    return device.pcie.install_ns + precomputing * device.host.operation_ns


def usage(footprint: Footprint, device: Device, layout: Layout) -> Counter[str]:
    """In bytes, of each memory's fullest instance."""
    used: Counter[str] = Counter()
    islands = islands_of(device, layout.cores)
    for item, stores in zip(footprint.under(layout.code).items, layout.places, strict=True):
        for memory, entries, copies in stores:
            used[memory] += int(entries * bytes_for_each(item, copies, islands))
    return used


def overflows(device: Device, tenants: Iterable[tuple[Footprint, Layout]]) -> list[str]:
    """What does not fit, and by how much."""
    used: Counter[str] = Counter()
    found, cores, processors = [], 0, device.flow_processors
    for footprint, layout in tenants:
        used += usage(footprint, device, layout)
        cores += layout.cores
        size = code_size(footprint.under(layout.code), device, layout.frames)
        if processors and size > processors.code_store:
            found.append(_excess("the code store", size, processors.code_store, "instructions"))
        if layout.host_cores > device.host.cores:
            found.append(_excess("the host", layout.host_cores, device.host.cores, "cores"))
    if cores > cores_of(device):
        found.append(_excess("the NIC", cores, cores_of(device), "cores"))
    for name, memory in memories_of(device).items():
        if used[name] > memory.size:
            found.append(_excess(f"`{name}`", used[name], memory.size, "bytes"))
    return found


def layout_of(plan: Plan, footprint: Footprint, device: Device) -> Layout:
    """Raises `LateenError` unless the plan suits the NF, and fits."""
    try:
        return _layout_of(plan, footprint, device)
    except LateenError as error:
        # It may be an earlier version's. What has been reshaped since then goes with the others.
        kept = {
            name: place
            for name, place in plan.placement.items()
            if not any(fnmatchcase(name, pattern) for pattern in footprint.reshaped)
        }
        with suppress(LateenError):
            return _layout_of(plan.model_copy(update={"placement": kept}), footprint, device)
        raise error


def _layout_of(plan: Plan, footprint: Footprint, device: Device) -> Layout:
    names = [item.name for item in footprint.items]
    for name in plan.placement:
        if name not in (*names, OTHERS):
            raise LateenError(
                f"the plan places `{name}`, which {footprint.name} does not use. "
                + did_you_mean(name, names)
            )
    if (
        plan.host_cores > 1
        and not footprint.has_sharding_key
        and device.cost_model == CostModel.HOST
    ):
        raise LateenError(f"{footprint.name} has no sharding key, so `host_cores` must be 1")
    layout = Layout(
        (plan.cores or cores_of(device)) if cores_of(device) else 0,
        plan.host_cores,
        round(plan.host_share * BUCKETS),
        tuple(family for family in FRAMES if family in plan.frames),
        tuple(_stores_of(plan, item, device) for item in footprint.items),
        _room_for_paths(plan, footprint, device),
    )
    if problems := overflows(device, [(footprint, layout)]):
        raise LateenError(f"the plan does not fit {device.name}: {'; '.join(problems)}")
    return layout


def plan_of(
    layout: Layout, footprint: Footprint, device: Device, named: str, shown: Collection[int]
) -> Plan:
    """Only the items that are `shown`, or are not in the largest memory, are named."""
    usual = Place(memory=[HOST, *memories_of(device)][-1])
    rest = Plan(device=named, placement={OTHERS: usual})
    code = layout.code
    strides = code.strides if code else {}
    placement = {
        item.name: _place_of(item, stores, strides.get(number))
        for number, (item, stores) in enumerate(zip(footprint.items, layout.places, strict=True))
        if number in shown or number in strides or stores != _stores_of(rest, item, device)
    }
    paths = {"paths": len(code.paths) or 1, "precompute": code.precomputes} if code else {}
    cores = {"cores": layout.cores or None, "host_cores": layout.host_cores}
    split = {"host_share": layout.host_buckets / BUCKETS, "frames": list(layout.frames)}
    return rest.model_copy(
        update=cores | split | paths | {"placement": placement | {OTHERS: usual}}
    )


def _room_for_paths(plan: Plan, footprint: Footprint, device: Device) -> Specialised | None:
    """It has none of them yet: `paths.with_paths` chooses them for some traffic."""
    if not plan.paths:
        return None
    if device.cost_model != CostModel.FLOW_PROCESSORS:
        raise LateenError(f"a plan's `paths` is for nfp, not {device.target}")
    strides = {}
    for number, item in enumerate(footprint.items):
        place = plan.placement.get(item.name) or plan.placement[OTHERS]
        if place.entry_bytes and item.is_filled:
            strides[number] = place.entry_bytes
        elif place.entry_bytes and item.name in plan.placement:
            raise LateenError(
                f"packets add no entries to `{item.name}`, so it has no `entry_bytes`"
            )
    return Specialised({}, bool(plan.precompute), {}, strides)


def _place_of(item: Item, stores: Stores, stride: int | None) -> Place:
    spots = [
        {"memory": memory, "entries": entries if item.is_table else None, "copies": copies}
        for memory, entries, copies in stores
    ] or [{"memory": HOST}]
    cache = spots[0] if spots[1:] else None
    return Place.model_validate(spots[-1] | {"cache": cache, "entry_bytes": stride})


def _stores_of(plan: Plan, item: Item, device: Device) -> Stores:
    place = plan.placement.get(item.name) or plan.placement.get(OTHERS)
    if place is None:
        raise LateenError(f'the plan has no place for `{item.name}`. Add it, or "{OTHERS}".')
    obstacle = must_stay_on_host(item, device)
    if place.memory.strip().lower() == HOST or (obstacle and item.name not in plan.placement):
        if place.cache:
            raise LateenError(f"`{item.name}` is on the host, so it has no `cache`")
        return ()
    if obstacle:
        raise LateenError(f"`{item.name}` must be on the host: {obstacle}")
    if not item.is_table and item.name in plan.placement and (place.cache or place.entries):
        raise LateenError(f"`{item.name}` is a register: it has no `entries`, and no `cache`")
    stores = tuple(_store_of(spot, item, device) for spot in _spots(place, item))
    if len(stores) > 1 and (
        device.cost_model != CostModel.FLOW_PROCESSORS or stores[0].entries > stores[1].entries
    ):
        raise LateenError(f"`{item.name}`: a `cache` is for nfp, and has fewer `entries`")
    return stores


def _spots(place: Place, item: Item) -> list[Spot]:
    return [place.cache, place] if place.cache and item.is_table else [place]


def _store_of(spot: Spot, item: Item, device: Device) -> Store:
    name, memories = spot.memory.strip().lower(), memories_of(device)
    if name not in memories:
        hint = did_you_mean(name, [*memories, HOST])
        raise LateenError(f"`{item.name}`: {device.name} has no memory `{name}`. {hint}")
    ways = copies_for(item, memories[name])
    if not ways:
        raise LateenError(f"packets change `{item.name}`, so each core's `{name}` cannot hold it")
    if spot.copies not in (None, *ways):
        raise LateenError(f"in `{name}`, `{item.name}` is {' or '.join(ways)}, not {spot.copies}")
    entries = item.size if spot.entries is None or not item.is_table else spot.entries
    return Store(name, min(entries, most_entries(item, device)), spot.copies or ways[0])


def _excess(what: str, needed: int, room: int, unit: str) -> str:
    return f"{what} overflows by {needed - room:,} {unit} ({needed:,} of {room:,})"
