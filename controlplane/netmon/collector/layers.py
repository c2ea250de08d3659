"""From failing checks to the layer at fault.

The layers, lowest first, are the nodes' own network, the pod network, Services and DNS. A failure
is put down to the lowest layer that can explain it, so that one fault makes one finding.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from controlplane.api import netmon_pb2 as pb
from controlplane.kubernetes.inventory import Inventory, Member, packed
from controlplane.netmon.collector import pod_network
from controlplane.netmon.collector.failures import (
    CLUSTER,
    DNS,
    SERVICE,
    Failing,
    Fault,
    Plans,
    unexplained,
)
from controlplane.netmon.collector.workloads import link_between

#: Seconds that a check is down before it is blamed, so that the other nodes have reported: for the
#: pod network, and for the layers above it.
_SETTLING, _SETTLING_ABOVE = 2.4, 3.4


class Layers:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        #: By node, and then by kind, target, address and size.
        self.failing: dict[str, dict[tuple[pb.Check.Kind, str, str, bool], Failing]] = {}

    def hear(self, node: str, failures: Iterable[pb.Failure], now: float) -> None:
        old = self.failing.pop(node, {})
        for told in failures:
            key = told.kind, told.target, told.address, told.full_size > 0
            check = old.get(key) or Failing(node, told, told.target)
            check.told, check.down_since = told, (check.down_since or now) if told.is_down else None
            self.failing.setdefault(node, {})[key] = check

    def faults(
        self,
        plans: Plans,
        lossy: Collection[str],
        is_joined: Callable[[str, str], bool],
        known: Mapping[str, str],
        now: float,
    ) -> dict[str, Fault]:
        """By component.

        `plans` are those of the agents that are reporting. Of the nodes' own network, `lossy` has
        the components that lose probes, and `is_joined` says whether two nodes reach each other.
        `known` has the kinds of the findings that there are.
        """
        self.failing = {node: own for node, own in self.failing.items() if node in plans}
        every, troubled = defaultdict(list), set(lossy)
        for node, own in self.failing.items():
            for (kind, target, _, is_full_size), check in own.items():
                if (kind, target) in plans[node]:
                    every[kind, is_full_size].append(check)

        def is_cut(check: Failing) -> bool:
            pod = self._inventory.responders.get(check.target)
            if not pod or _is_troubled(check.node, troubled) or _is_beyond_reach(pod, troubled):
                return True
            return link_between(*check.ends) in troubled or not is_joined(*check.ends)

        def settled(faults: Iterable[tuple[str, Fault]], seconds: float) -> dict[str, Fault]:
            return {
                component: fault
                for component, fault in faults
                if known.get(component) == fault.kind
                or any(now - (check.down_since or now) >= seconds for check in fault.checks)
            }

        def of_pod_network(checks: list[Failing]) -> dict[str, Fault]:
            down = unexplained(checks, is_cut, now)
            return settled(pod_network.faults(down, checks, plans, known), _SETTLING)

        found = of_pod_network(small := every[pb.Check.POD, False])
        troubled |= found.keys() | {link_between(*c.ends) for c in small if c.told.failed > 1}
        found = of_pod_network(every[pb.Check.POD, True]) | found
        for kind in (pb.Check.SERVICE, pb.Check.DNS):
            faults = [*self._of_servers(every[kind, False], plans, troubled, known, now)]
            found = settled(faults, _SETTLING_ABOVE) | found
            troubled |= {component for component, _ in faults if component.startswith("node/")}
        return found

    def _of_servers(
        self,
        checks: list[Failing],
        plans: Plans,
        troubled: set[str],
        known: Mapping[str, str],
        now: float,
    ) -> Iterator[tuple[str, Fault]]:
        """A Service, or DNS, is at fault if it fails for most nodes. Otherwise those nodes are."""
        by_target, on_nodes = defaultdict(list), dict[str, Fault]()
        for check in checks:
            by_target[check.told.kind, check.target].append(check)
        for target, own in by_target.items():
            kind, service = SERVICE, self._inventory.probed.get(target[1])
            if target[0] == pb.Check.DNS:
                kind, service = DNS, self._service_at(own[0].told.address)
            down = unexplained(own, self._explainer(service, troubled), now)
            failing, down_on = ({check.node for check in each} for each in (own, down))
            well = sum(target in plan and node not in failing for node, plan in plans.items())
            component = service.component if service else CLUSTER
            is_new = any(known.get(f"node/{node}") != kind for node in down_on)
            if down and (known.get(component) == kind or (is_new and len(down_on) > well)):
                yield component, Fault(kind, down, well, service.uid if service else "")
                continue
            for check in down:
                on_nodes.setdefault(f"node/{check.node}", Fault(kind, [], well)).checks += [check]
        yield from on_nodes.items()

    def _explainer(self, service: Member | None, troubled: set[str]) -> Callable[[Failing], bool]:
        """Whether enough of the Service's pods are out of a node's reach to account for a check."""
        pods = self._inventory.pods_of(service) if service and troubled else []
        in_reach = Counter(pod.node for pod in pods if not _is_beyond_reach(pod, troubled))
        cut_from = defaultdict(list)
        for _, one, other in (each.split("/") for each in troubled if each.startswith("link/")):
            cut_from[one].append(other)
            cut_from[other].append(one)
        cut_from_all = len(pods) - in_reach.total()

        def is_explained(check: Failing) -> bool:
            # A server whose pods are unknown may be beyond any link.
            if _is_troubled(check.node, troubled) or (not pods and cut_from[check.node]):
                return True
            cut = cut_from_all + sum(in_reach[other] for other in cut_from[check.node])
            # With room for chance, since a proxy picks among the pods at random.
            return cut > 0 and 3 * cut * check.told.sent >= len(pods) * check.told.failed

        return is_explained

    def _service_at(self, address: str) -> Member | None:
        try:
            owner = self._inventory.owner_of(packed(address))
        except ValueError:
            return None
        return owner if owner and owner.kind == "service" else None


def _is_troubled(node: str, troubled: set[str]) -> bool:
    return CLUSTER in troubled or f"node/{node}" in troubled


def _is_beyond_reach(pod: Member, troubled: set[str]) -> bool:
    return pod.component in troubled or _is_troubled(pod.node, troubled)
