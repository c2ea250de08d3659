"""Checks of what pods rely on: the pod network, at two sizes; Services; and cluster DNS."""

import random
from collections import deque
from dataclasses import dataclass, field

from controlplane.api import netmon_pb2 as pb
from controlplane.netmon.agent import check_probes
from controlplane.netmon.agent.check_probes import Probe, Resolver
from controlplane.netmon.agent.probing import TICKS_A_SECOND, Prober
from dataplane.ports.kernel.rtnetlink import family_of, interface_to

#: In ticks: between probes, and between those of a check that is in doubt.
_USUAL, _HURRIED = TICKS_A_SECOND, 2
#: A probe that is overdue raises doubt. A new pod or node gets time for its routes to spread.
_OVERDUE, _TIMEOUT, _GRACE = 3, 15, 20 * TICKS_A_SECOND
#: So many failures among the latest probes make a check down, until so many in a row work.
_FAILURES, _LATEST, _RECOVERY = 6, 20, 10

#: A kind, a target, an address and port, and whether the probes are full-sized.
Key = tuple[pb.Check.Kind, str, str, int, bool]


@dataclass(slots=True)
class Check:
    kind: pb.Check.Kind
    target: str
    address: str
    port: int
    is_full_size: bool
    node_address: str
    #: Ticks.
    began: int
    latest: int
    #: With the tick of its sending, oldest first.
    pending: list[tuple[Probe, int]] = field(default_factory=list)
    #: Since a failure: whether each probe has worked.
    outcomes: deque[bool] = field(default_factory=lambda: deque(maxlen=_LATEST))
    has_worked: bool = False
    is_down: bool = False
    size: int = 0

    def note(self, has_worked: bool) -> None:
        self.has_worked |= has_worked
        if self.outcomes or not has_worked:
            self.outcomes.append(has_worked)
            self.is_down |= self.outcomes.count(False) >= _FAILURES
            if sum([*self.outcomes][-_RECOVERY:]) == _RECOVERY:
                self.outcomes.clear()
                self.is_down = False

    def is_in_doubt(self, tick: int) -> bool:
        if self.is_down:
            return self.outcomes[-1]
        return bool(self.outcomes or (self.pending and tick - self.pending[0][1] >= _OVERDUE))


class Checker:
    """It sends by the prober's sockets, so its tick comes after the prober's."""

    def __init__(self, prober: Prober, resolver: Resolver | None) -> None:
        self._prober, self._resolver = prober, resolver
        self._checks: dict[Key, Check] = {}
        self._tick, self._own_pod = 0, ""

    def aim_at(self, plan: pb.Targets) -> None:
        self._own_pod = next((each.address for each in plan.targets if not each.is_node), "")
        old, self._checks = self._checks, {}
        for each in plan.checks:
            is_dns = each.kind == pb.Check.DNS
            for address in (self._resolver or ())[:1] if is_dns else each.addresses:
                for is_full_size in (False, True)[: 1 + (each.kind == pb.Check.POD)]:
                    key = each.kind, each.target, address, each.port, is_full_size
                    # At different ticks, so that no burst takes several.
                    latest = self._tick - random.randrange(_USUAL)
                    new = Check(*key, each.node_address, self._tick, latest)
                    self._checks[key] = old.pop(key, new)
        for probe, _ in (sent for check in old.values() for sent in check.pending):
            probe.close()

    def tick(self) -> None:
        self._tick += 1
        for check in self._checks.values():
            if check.pending:
                self._hear(check)
            waited = self._tick - check.latest
            if waited >= _USUAL or (waited >= _HURRIED and check.is_in_doubt(self._tick)):
                check.latest = self._tick
                try:
                    check.pending.append((self._probe(check), self._tick))
                except OSError:
                    check.note(False)

    def tell(self, report: pb.Report) -> None:
        for check in self._checks.values():
            # Without a route there is no size, and the small probes tell of that.
            if not check.outcomes or (check.is_full_size and not check.size):
                continue
            failure = report.failures.add(
                kind=check.kind,
                target=check.target,
                address=check.address,
                full_size=check.size,
                sent=len(check.outcomes),
                failed=check.outcomes.count(False),
                is_down=check.is_down and (check.has_worked or self._tick > check.began + _GRACE),
            )
            if check.kind == pb.Check.POD:
                # A tunnel's own packets take the way to the other node.
                failure.interface = interface_to(check.address)
                failure.is_tunnelled = failure.interface not in (
                    "",
                    interface_to(check.node_address),
                )

    def _hear(self, check: Check) -> None:
        waiting, check.pending = check.pending, []
        for probe, sent in waiting:
            if (outcome := probe.outcome()) is None and self._tick - sent < _TIMEOUT:
                check.pending.append((probe, sent))
            else:
                probe.close()
                check.note(bool(outcome))

    def _probe(self, check: Check) -> Probe:
        if check.kind == pb.Check.SERVICE:
            return check_probes.Connection(check.address, check.port)
        if self._resolver and check.kind == pb.Check.DNS:
            return check_probes.Query(self._resolver)
        if (tcp := self._prober.tcp.get(family_of(check.address))) is None:
            raise OSError("this node has no IPv6")
        if check.is_full_size:
            # Pods may have a smaller MTU than their node.
            check.size = min(map(check_probes.mtu_to, filter(None, (check.address, self._own_pod))))
        return check_probes.Syn(tcp, self._prober.unclaimed, check.address, check.size)
