"""A load balancer's controller: it follows health checks, and backends that are draining."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from lateen import SECOND, Controller, Metric
from nf.balancing.balancing import Balancer, LoadBalancer
from nf.balancing.members import Member, Status

if TYPE_CHECKING:
    from nf.balancing.health import HealthChecker

#: What the checks have concluded, by service and backend.
Results = dict[tuple[str, str], Status]
#: Connections are counted every second, or at this rate if that is slower.
_COUNTED_EACH_SECOND = 1 << 19


class BackendController(Controller[LoadBalancer]):
    interval = None

    def __init__(self, nf: LoadBalancer, logger: Controller[Any] | None) -> None:
        super().__init__(nf)
        self._logger = logger or Controller(nf)

    def start(self, state: Results | None) -> None:
        self._logger.runtime = self.runtime
        self._logger.start(None)
        self._checker: HealthChecker | None = None
        self._drained: set[Member] = set()
        self._checked: set[Member] = set()
        self._next_count = 0
        for _, member in self._listed():
            member.health = (state or {}).get(member.key, "active")
        self.reconfigure()

    def reconfigure(self) -> None:
        # A replay sends no packet of its own.
        checked = [
            member
            for balancer in self.nf.balancers
            for each in balancer.listed
            if each.service.health_check and self.runtime.is_deployed
            for member in each.members
        ]
        if checked and self._checker is None:
            from nf.balancing.health import HealthChecker

            self._checker = HealthChecker(self.runtime)
        if self._checker:
            self._checker.follow(checked)
        unchecked, self._checked = self._checked.difference(checked), set(checked)
        for member in unchecked:
            member.health = "active"
        self._follow_health(self._checked | unchecked)

    def tick(self, now: int) -> None:
        if self.runtime.is_deployed and now >= self._next_count:
            size = sum(len(balancer.connections) for balancer in self.nf.balancers)
            self._next_count = now + size * SECOND // _COUNTED_EACH_SECOND
            for balancer in self.nf.balancers:
                self._follow_draining(balancer)
        self._follow_health(self._checked)

    def stop(self) -> Results:
        self._logger.stop()
        if self._checker:
            self._checker.stop()
        return {member.key: member.health for member in self._checked}

    def status(self) -> dict[str, Any]:
        rows = [
            {"service": m.identity["service"], "address": m.identity["backend"], "status": m.status}
            for _, m in self._listed()
        ]
        return {"backends": rows} | self._logger.status()

    def metrics(self) -> Iterator[Metric]:
        yield from self._logger.metrics()
        for each in (each for balancer in self.nf.balancers for each in balancer.listed):
            statuses = [member.status for member in each.members]
            for status in ("active", "draining", "down"):
                labels = {"service": each.service.name, "status": status}
                yield Metric("backends", "A service's backends.", statuses.count(status), labels)

    def _listed(self) -> list[tuple[Balancer, Member]]:
        return [(b, m) for b in self.nf.balancers for each in b.listed for m in each.members]

    def _follow_health(self, checked: set[Member]) -> None:
        """Sharing a service out takes milliseconds, so changes that come together share that."""
        is_waiting = False
        for balancer in self.nf.balancers:
            members = balancer.members.by_identity.values()
            unusual = [m for m in members if m.status != "active" or m.health != "active"]
            listed = [m for m in unusual if m in checked and m.status != "removed"]
            balancer.set_statuses({m: m.due for m in listed if m.due != m.status})
            is_waiting |= bool(self._awaited(unusual))
        self._drained = {member for member in self._drained if member.status != "active"}
        self.interval = 1 if is_waiting and self.runtime.is_deployed else None

    def _awaited(self, members: Iterable[Member]) -> list[Member]:
        return [
            member
            for member in members
            if member.status == "removed"
            or (member.status == "draining" and member not in self._drained)
        ]

    def _follow_draining(self, balancer: Balancer) -> None:
        if not (awaited := self._awaited(balancer.members.by_identity.values())):
            return
        self.runtime.sync()
        every, still_open = balancer.count_connections()
        for member in awaited:
            if not still_open[member.number] and member not in self._drained:
                self._drained.add(member)
                service, name = member.key
                self.runtime.emit("backend", f"{name} of {service} has drained")
        if gone := [m for m in awaited if m.status == "removed" and not every[m.number]]:
            balancer.forget(gone)
            self._drained.difference_update(gone)
