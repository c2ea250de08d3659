"""What one agent is to probe and to check, and the message that tells it."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from controlplane.api import netmon_pb2 as pb
from controlplane.kubernetes.inventory import Inventory, Member

MOST_SERVICES = 32


class Assignment(NamedTuple):
    #: Addresses, by the uids of their pods and nodes.
    targets: dict[str, str]
    #: Pods and services, by the kinds and targets of their checks. DNS has neither.
    checks: dict[tuple[pb.Check.Kind, str], Member | None]

    @classmethod
    def of(
        cls, inventory: Inventory, node: str, peers: Iterable[str], *, with_servers: bool
    ) -> Self:
        own = cls({}, {})
        members = [pod for pod in inventory.pods_on[node].values() if pod.is_running]
        for peer in peers:
            members.append(inventory.nodes[peer])
            if responder := inventory.responders.get(peer):
                own.checks[pb.Check.POD, peer] = responder
        own.targets.update((each.uid, each.addresses[0]) for each in members if each.addresses)
        if with_servers:
            own.checks[pb.Check.DNS, ""] = None
            for name in sorted(inventory.probed)[:MOST_SERVICES]:
                own.checks[pb.Check.SERVICE, name] = inventory.probed[name]
        return own

    def message(self, inventory: Inventory, node: str) -> pb.Targets:
        message = pb.Targets()
        for uid, address in self.targets.items():
            is_node = inventory.members[uid].kind == "node"
            message.targets.add(id=uid, address=address, is_node=is_node)
        for (kind, target), member in self.checks.items():
            check = message.checks.add(kind=kind, target=target)
            if member and kind == pb.Check.POD:
                check.addresses[:] = member.addresses
                check.node_address = inventory.nodes[target].addresses[0]
            elif member:
                check.addresses[:] = _usable(member, inventory.responders.get(node))
                check.port = member.probed_port
        return message


def _usable(service: Member, pod: Member | None) -> list[str]:
    """A Service can have a ClusterIP of a family that pods lack."""
    families = {":" in each for each in (pod.addresses if pod else service.addresses[:1])}
    return [each for each in service.addresses if (":" in each) in families]
