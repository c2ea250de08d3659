"""A load balancer's controller: it takes backends out as their health checks fail."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

from lateen import Controller, Metric
from nf.balancing.balancing import Balancer, LoadBalancer, Status
from nf.balancing.services import Backend, Service

#: What the checks have concluded, by service and backend.
Results = dict[tuple[str, str], Status]


@dataclass
class Member:
    balancer: Balancer
    number: int
    service: Service
    backend: Backend
    health: Status = "active"

    @property
    def key(self) -> tuple[str, str]:
        return self.service.name, self.service.name_of(self.backend)

    @property
    def status(self) -> Status:
        return "draining" if self.backend.draining and self.health == "active" else self.health

    @property
    def applied(self) -> Status:
        """The status that packets follow."""
        return self.balancer.status[self.number]


class BackendController(Controller[LoadBalancer]):
    interval = None

    def start(self, state: Results | None) -> None:
        self._members = [
            Member(balancer, number, service, backend)
            for balancer in filter(None, (self.nf.ipv4, self.nf.ipv6))
            for number, (service, backend) in enumerate(balancer.members)
        ]
        # A replay sends no packet of its own.
        self._checked = [
            m for m in self._members if m.service.health_check and self.runtime.is_deployed
        ]
        for member in self._checked:
            member.health = (state or {}).get(member.key, "active")
        self.tick(0)
        if self._checked:
            from nf.balancing.health import HealthChecker

            self._checker = HealthChecker(self._checked, self.runtime)

    def tick(self, now: int) -> None:
        """Sharing a service out takes milliseconds, so changes that come together share that."""
        changes: dict[Balancer, dict[int, Status]] = defaultdict(dict)
        for member in self._checked:
            if (status := member.status) != member.applied:
                changes[member.balancer][member.number] = status
        for balancer, statuses in changes.items():
            balancer.set_statuses(statuses)

    def stop(self) -> Results:
        if self._checked:
            self._checker.stop()
        return {member.key: member.health for member in self._checked}

    def status(self) -> dict[str, Any]:
        rows = [
            {"service": m.key[0], "address": m.key[1], "status": m.applied} for m in self._members
        ]
        return {"backends": rows}

    def metrics(self) -> Iterator[Metric]:
        counts = Counter((member.service.name, member.applied) for member in self._members)
        for service in self.nf.config.services:
            for status in get_args(Status):
                labels = {"service": service.name, "status": status}
                yield Metric(
                    "backends", "A service's backends.", counts[service.name, status], labels
                )
