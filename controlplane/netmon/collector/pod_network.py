"""Where the pod network is at fault: in the whole cluster, at a node, or on one link."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from controlplane.api import netmon_pb2 as pb
from controlplane.netmon.collector.failures import (
    CLUSTER,
    MTU,
    OVERLAY,
    ROUTE,
    Failing,
    Fault,
    Plans,
)
from controlplane.netmon.collector.workloads import link_between


def faults(
    down: list[Failing], failing: list[Failing], plans: Plans, known: Mapping[str, str]
) -> Iterator[tuple[str, Fault]]:
    """The checks are of one size. A component with a finding keeps its own as they recover."""
    if not down:
        return
    kinds = (MTU,) if down[0].told.full_size else (OVERLAY, ROUTE)
    planned = {(n, to) for n, plan in plans.items() for kind, to in plan if kind == pb.Check.POD}
    well, bad = planned - {check.ends for check in failing}, {check.ends for check in down}
    well_links = {*map(frozenset, well)} - {*map(frozenset, bad)}

    def fault(component: str, checks: list[Failing], others: int) -> tuple[str, Fault]:
        # A missing route also fails the tunnelled probes whose answers need it.
        kind = kinds[0] if all(check.told.is_tunnelled for check in checks) else kinds[-1]
        kind = known[component] if known.get(component) in kinds else kind
        return component, Fault(kind, checks, others)

    has_common_node = set.intersection(*map(set, bad))
    if known.get(CLUSTER) in kinds or (len(bad) >= 3 * len(well) and not has_common_node):
        yield fault(CLUSTER, down, len(well_links))
        return
    by_node, by_link, blamed = defaultdict(list), defaultdict(list), set[str]()
    for check in down:
        for node in check.ends:
            by_node[node].append(check)
    well_sides = Counter(side for ends in well for side in enumerate(ends))
    well_at = Counter(node for link in well_links for node in link)
    has_finding = {node for node in by_node if known.get(f"node/{node}") in kinds}
    for node in sorted(by_node, key=lambda n: (n not in has_finding, -len(by_node[n]), n)):
        own = [check for check in by_node[node] if blamed.isdisjoint(check.ends)]
        # By direction: a node's pods may be out of reach while it reaches all the others.
        sides = Counter(ends.index(node) for ends in {check.ends for check in own})
        is_at_fault = any(count > max(well_sides[side, node], 1) for side, count in sides.items())
        if own and (is_at_fault or node in has_finding):
            blamed.add(node)
            yield fault(f"node/{node}", own, well_at[node])
    for check in down:
        if blamed.isdisjoint(check.ends):
            by_link[link_between(*check.ends)].append(check)
    yield from (fault(link, checks, 0) for link, checks in by_link.items())
