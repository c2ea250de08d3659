"""The checks that agents report as failing, and the faults that they are put down to."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from controlplane.api import netmon_pb2 as pb

LAYERS = OVERLAY, ROUTE, MTU, SERVICE, DNS = "overlay", "route", "mtu", "service", "dns"
CLUSTER = "cluster"
#: Seconds by which an explanation outlasts its cause, since checks recover one by one.
_LINGERING = 5

#: By node, the kinds and targets of its checks.
Plans = Mapping[str, Collection[tuple[pb.Check.Kind, str]]]


@dataclass(eq=False, slots=True)
class Failing:
    """A check of one node's."""

    node: str
    told: pb.Failure
    #: Copied from `told`, whose fields are slow to read.
    target: str
    down_since: float | None = None
    explained_until: float = 0

    @property
    def ends(self) -> tuple[str, str]:
        return self.node, self.target


@dataclass
class Fault:
    kind: str
    checks: list[Failing]
    #: Of the links or nodes that could have shown it, those that are well.
    well: int
    #: A service's.
    uid: str = ""

    @property
    def evidence(self) -> str:
        # One that lacks its route says more than those that only need it for their answers.
        first = min(self.checks, key=lambda c: (c.told.is_tunnelled, c.node, c.told.address))
        told = first.told
        if told.kind != pb.Check.POD:
            what, cause = "queries" if told.kind == pb.Check.DNS else "connections", ""
            whose = told.target and f", {told.target},"
            count, among = len({check.node for check in self.checks}), "nodes"
        else:
            what, cause = "probes", f" by {told.interface}" if told.interface else " with no route"
            cause += ", though the nodes reach each other"
            if told.full_size:
                what = f"probes of {told.full_size:,} bytes"
                cause = " with no ICMP error, though small ones work"
            whose = f", a pod on {told.target},"
            count, among = len({frozenset(check.ends) for check in self.checks}), "links"
        families = sorted({"IPv6" if ":" in c.told.address else "IPv4" for c in self.checks})
        spread = f", on {count} of {count + self.well} {among}" * (count + self.well > 1)
        return (
            f"{told.failed} of {told.sent} {what} from {first.node} to {told.address}{whose} "
            f"failed{cause}; {' and '.join(families)}{spread}"
        )


def unexplained(
    checks: Iterable[Failing], is_explained: Callable[[Failing], bool], now: float
) -> list[Failing]:
    """Those that are down, and that no lower layer's fault accounts for."""
    for check in filter(is_explained, checks):
        check.explained_until = now + _LINGERING
    return [check for check in checks if check.down_since and now > check.explained_until]
