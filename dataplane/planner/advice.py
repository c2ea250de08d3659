"""What would help a plan most."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from dataplane.language.settings import Settings
from dataplane.planner import layout as layouts
from dataplane.planner.device import CostModel, Device
from dataplane.planner.greedy import Limits
from dataplane.planner.model import Tenant, predict
from dataplane.planner.moves import places_for

_WORTH_SAYING = 1.02
Part = TypeVar("Part", bound=Settings)
Change = tuple[str, Device, Sequence[Tenant]]


class Advice(NamedTuple):
    change: str
    pps: float


def advise(device: Device, tenants: Sequence[Tenant], limits: Limits) -> list[Advice]:
    """Changes to the plan or the device, the best first. Where two limits tie, it takes two."""
    now = predict(device, tenants).pps
    found = _single(device, tenants, limits, now) or [
        Advice(f"{first}, and {second.change}", second.pps)
        for first, other, changed in _of_the_links(device, tenants)
        for second in _single(other, changed, limits, now)
    ]
    return sorted(found, key=lambda advice: -advice.pps)[:3]


def _single(device: Device, tenants: Sequence[Tenant], limits: Limits, now: float) -> list[Advice]:
    best: dict[str, Advice] = {}
    for change, other, changed in (
        *_of_the_plan(device, tenants, limits),
        *_of_the_links(device, tenants),
        *_of_the_processors(device, tenants),
    ):
        # Of the places for one piece of state, only the best is worth saying.
        subject, pps = change.partition(":")[0], predict(other, changed).pps
        if pps > (best[subject].pps if subject in best else _WORTH_SAYING * now):
            best[subject] = Advice(change, pps)
    return [*best.values()]


def _of_the_plan(device: Device, tenants: Sequence[Tenant], limits: Limits) -> Iterator[Change]:
    usages = [layouts.usage(t.workload.footprint, device, t.layout) for t in tenants]
    spare = layouts.cores_of(device) - sum(tenant.layout.cores for tenant in tenants)
    for number, tenant in enumerate(tenants):
        layout, footprint = tenant.layout, tenant.workload.footprint
        owner = f" of {tenant.name}" * (len(tenants) > 1)
        taken = sum(usages[:number] + usages[number + 1 :], type(usages[0])())
        changes = [(f"{spare} more NIC cores{owner}", layout._replace(cores=layout.cores + spare))]
        for item in tenant.workload.under(layout.code).on_nic:
            for stores in places_for(item, footprint, device, layout, limits, taken):
                size = " ({:,})" * footprint.items[item].is_table
                where = " behind ".join(s.memory + size.format(s.entries) for s in stores[::-1])
                changes.append(
                    (
                        f"{footprint.items[item].name}{owner}: {where or 'host'}",
                        layout.with_place(item, stores),
                    )
                )
        for change, other in changes:
            yield change, device, [t._replace(layout=other) if t is tenant else t for t in tenants]
    cores = tenants[0].layout.host_cores
    can_share = device.cost_model != CostModel.HOST or all(
        t.workload.footprint.has_sharding_key for t in tenants
    )
    if cores < device.host.cores and can_share:
        more = [t._replace(layout=t.layout._replace(host_cores=cores + 1)) for t in tenants]
        yield "one more host core", device, more


def _of_the_links(device: Device, tenants: Sequence[Tenant]) -> Iterator[Change]:
    for name, part in (("ports", "mac"), ("PCIe", "pcie")):
        if link := getattr(device, part):
            faster = _with(link, packets=2 * link.packets, bits=2 * link.bits)
            yield f"a card with {name} twice as fast", _with(device, **{part: faster}), tenants


def _of_the_processors(device: Device, tenants: Sequence[Tenant]) -> Iterator[Change]:
    if processors := device.flow_processors:
        more = [t._replace(layout=t.layout._replace(cores=2 * t.layout.cores)) for t in tenants]
        if sum(tenant.layout.cores for tenant in tenants) == processors.cores:
            yield "a card with twice the cores, or half the instructions", device, more
        for name, memory in processors.memories.items():
            rates = {"reads": 2 * memory.reads, "atomics": 2 * memory.atomics}
            changes = {
                f"{name} twice as fast": _with(
                    memory, latency_cycles=memory.latency_cycles / 2, **rates
                )
            }
            if cache := memory.cache:
                changes[f"twice the {name} cache"] = _with(
                    memory, cache=_with(cache, size=2 * cache.size)
                )
                faster = _with(cache, transfers=2 * cache.transfers)
                changes["DRAM twice as fast"] = _with(memory, cache=faster)
            for change, other in changes.items():
                card = _with(processors, memories=processors.memories | {name: other})
                yield f"a card with {change}", _with(device, flow_processors=card), tenants


def _with(part: Part, **changes: Any) -> Part:
    return part.model_copy(update=changes)
