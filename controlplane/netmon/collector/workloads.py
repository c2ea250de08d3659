"""The traffic between each pair of workloads, as the pods' own interfaces saw it."""

from collections import OrderedDict
from itertools import repeat
from operator import add, attrgetter
from typing import NamedTuple

from controlplane.api import netmon_pb2 as pb
from controlplane.kubernetes.inventory import Inventory, Member

COUNTS = tuple(field.name for field in pb.Traffic.DESCRIPTOR.fields)[2:]
_counts_of = attrgetter(*COUNTS)
MOST_PAIRS = 2000
#: Seconds after which a pair gives its place up, and for which retransmissions are evidence.
_IDLE, _LATELY = 3600, 10
_NO_ROOM = bytes(16)


class Pair(NamedTuple):
    namespace: str
    workload: str
    #: workload, service or node; outside; or other, for those that had no room.
    peer_kind: str
    peer_namespace: str = ""
    peer: str = ""


class Workloads:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        #: The least recently heard of first. Each has the `COUNTS`, and then when that was.
        self.pairs: OrderedDict[Pair, list[float]] = OrderedDict()
        self._repeats: dict[str, tuple[int, float]] = {}

    def see(self, node: str, row: pb.Traffic, now: float) -> None:
        pod, peer = self._inventory.owner_of(row.pod), self._inventory.owner_of(row.peer)
        if pod is None or pod.kind != "pod" or pod.node != node:
            pod, own = None, ("", "unknown")
        else:
            own = pod.namespace, pod.workload
        pair = Pair(*own, "other") if row.peer == _NO_ROOM else Pair(*own, *_name_of(peer))
        if pair not in self.pairs and len(self.pairs) >= MOST_PAIRS:
            pair = Pair("", "other", "other")
        self.pairs[pair] = [*map(add, self.pairs.pop(pair, repeat(0)), _counts_of(row)), now]
        if pod and row.retransmissions:
            for component in _crossed(pod, peer):
                count = self.retransmissions(component, now) + row.retransmissions
                self._repeats[component] = count, now

    def retransmissions(self, component: str, now: float) -> int:
        """Since they were last absent for a while."""
        count, latest = self._repeats.get(component, (0, 0))
        return count if now - latest < _LATELY else 0

    def tidy(self, now: float) -> None:
        while self.pairs and now - next(iter(self.pairs.values()))[-1] > _IDLE:
            self.pairs.popitem(last=False)
        self._repeats = {
            key: seen for key, seen in self._repeats.items() if now - seen[1] < _LATELY
        }


def link_between(first: str, second: str) -> str:
    return f"link/{min(first, second)}/{max(first, second)}"


def _name_of(peer: Member | None) -> tuple[str, ...]:
    if peer is None:
        return ("outside",)
    if peer.kind == "pod":
        return "workload", peer.namespace, peer.workload
    return peer.kind, peer.namespace, peer.name


def _crossed(pod: Member, peer: Member | None) -> set[str]:
    found = {pod.component, f"node/{pod.node}"}
    if peer and peer.node:
        found |= {peer.component, f"node/{peer.node}", link_between(pod.node, peer.node)}
    return found
