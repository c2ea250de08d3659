"""Asking a load balancer's backends whether they are well.

One that does not accept a connection is down. One that does, but fails its HTTP check, is drained:
that is how a server asks to be taken out gently.
"""

import asyncio
import errno
import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from controlplane.api import control_pb2 as pb
from dataplane import NetworkFunction
from dataplane.language.chain import stages_of
from nf.balancing import Balancer, LoadBalancer, Status
from nf.services import Backend, HealthCheck, Service

_MOST_AT_ONCE = 256
# These say nothing about the backend.
_OWN_FAULTS = (errno.ENETUNREACH, errno.EADDRNOTAVAIL, errno.EMFILE, errno.ENFILE, errno.ENOBUFS)


@dataclass
class _Member:
    stage: str
    balancer: Balancer
    number: int
    service: Service
    backend: Backend
    #: What the checks have concluded.
    health: Status = "active"

    @property
    def key(self) -> tuple[str, str, str]:
        return self.stage, self.service.name, self.service.name_of(self.backend)

    @property
    def status(self) -> Status:
        return "draining" if self.backend.draining and self.health == "active" else self.health


class HealthChecker:
    """`on_change` is called once the balancers' registers have changed."""

    def __init__(
        self, nf: NetworkFunction, tell: Callable[[str, str], None], on_change: Callable[[], None]
    ) -> None:
        self._tell = tell
        self._on_change = on_change
        # A status is not shown until packets follow it.
        self._changing = threading.Lock()
        self._members = [
            _Member(name, balancer, number, service, backend)
            for name, stage in stages_of(nf).items()
            if isinstance(stage, LoadBalancer)
            for balancer in filter(None, (stage.ipv4, stage.ipv6))
            for number, (service, backend) in enumerate(balancer.members)
        ]
        self._checked = [member for member in self._members if member.service.health_check]

    def backends(self) -> list[pb.Backend]:
        with self._changing:
            return [
                pb.Backend(service=m.key[1], address=m.key[2], status=m.balancer.status[m.number])
                for m in self._members
            ]

    def results(self) -> dict[tuple[str, str, str], Any]:
        return {member.key: member.health for member in self._checked}

    def take_over(self, results: dict[tuple[str, str, str], Any]) -> None:
        for member in self._checked:
            member.health = results.get(member.key, "active")
        self._apply()

    def start(self) -> None:
        if self._checked:
            threading.Thread(target=asyncio.run, args=(self._check_all(),), daemon=True).start()

    async def _check_all(self) -> None:
        room, changed = asyncio.Semaphore(_MOST_AT_ONCE), asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            for member in self._checked:
                tasks.create_task(self._follow(member, room, changed))
            # Sharing a service out takes milliseconds, so changes that come together share that.
            while await changed.wait():
                changed.clear()
                self._apply()

    async def _follow(
        self, member: _Member, room: asyncio.Semaphore, changed: asyncio.Event
    ) -> None:
        check, (_, service, name) = member.service.health_check, member.key
        assert check is not None
        port = check.port or member.backend.port or member.service.port
        last: Status | None = member.health
        in_a_row = 0
        while True:
            async with room:
                result, reason = await _probe(str(member.backend.address), port, check)
            in_a_row, last = in_a_row + 1 if result == last else 1, result
            if result is None and in_a_row == 1:
                self._tell("backend", f"{name} of {service} cannot be checked: {reason}")
            if result and result != member.health and in_a_row >= check.threshold:
                member.health = result
                changed.set()
                self._tell("backend", f"{name} of {service} is {member.status}: {reason}")
            await asyncio.sleep(check.interval)

    def _apply(self) -> None:
        changes: dict[Balancer, dict[int, Status]] = defaultdict(dict)
        for member in self._checked:
            if member.status != member.balancer.status[member.number]:
                changes[member.balancer][member.number] = member.status
        with self._changing:
            for balancer, statuses in changes.items():
                balancer.set_statuses(statuses)
            self._on_change()


async def _probe(host: str, port: int, check: HealthCheck) -> tuple[Status | None, str]:
    try:
        async with asyncio.timeout(check.timeout):
            reader, writer = await asyncio.open_connection(host, port)
    except TimeoutError:
        return "down", "it does not answer"
    except OSError as error:
        return None if error.errno in _OWN_FAULTS else "down", os.strerror(error.errno or 0).lower()
    try:
        if check.path is None:
            return "active", "it accepts connections"
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        writer.write(f"GET {check.path} HTTP/1.0\r\nHost: {authority}\r\n\r\n".encode())
        async with asyncio.timeout(check.timeout):
            status = re.match(rb"HTTP/\S+ (\d{3})", await reader.readline())
        if status is None:
            return "draining", "its answer is not HTTP"
        return "active" if status[1][0] in b"23" else "draining", f"HTTP {status[1].decode()}"
    except (OSError, ValueError):
        return "draining", f"it does not answer GET {check.path}"
    finally:
        writer.close()
