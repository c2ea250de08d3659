"""Asking a load balancer's backends whether they are well.

One that does not accept a connection is down. One that does, but fails its HTTP check, is drained:
that is how a server asks to be taken out gently.
"""

import asyncio
import errno
import os
import re
import threading
from collections.abc import Sequence

from lateen import Runtime
from nf.balancing.members import Member, Status
from nf.balancing.services import HealthCheck

_MOST_AT_ONCE = 256
# These say nothing about the backend.
_OWN_FAULTS = (errno.ENETUNREACH, errno.EADDRNOTAVAIL, errno.EMFILE, errno.ENFILE, errno.ENOBUFS)


class HealthChecker:
    """Its thread sets each member's `health`, and wakes the controller."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._room = runtime, asyncio.Semaphore(_MOST_AT_ONCE)
        self._loop, self._stopping = asyncio.new_event_loop(), asyncio.Event()
        self._checks: dict[Member, asyncio.Task[None]] = {}
        threading.Thread(target=self._run, daemon=True).start()

    def follow(self, members: Sequence[Member]) -> None:
        """Check these from now on. Those that it has already go on undisturbed."""

        def change() -> None:
            for member in self._checks.keys() - set(members):
                self._checks.pop(member).cancel()
            for member in set(members) - self._checks.keys():
                self._checks[member] = asyncio.create_task(self._follow(member))

        self._loop.call_soon_threadsafe(change)

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)

    def _run(self) -> None:
        # As it ends, it cancels the checks.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopping.wait())

    async def _follow(self, member: Member) -> None:
        (service, name), (host, port, _) = member.key, member.endpoint
        last: Status | None = member.health
        in_a_row = 0
        while member.listing and (check := member.listing[0].health_check):
            async with self._room:
                result, reason = await _probe(host, check.port or port, check)
            in_a_row, last = in_a_row + 1 if result == last else 1, result
            if result is None and in_a_row == 1:
                self._runtime.emit("backend", f"{name} of {service} cannot be checked: {reason}")
            if result and result != member.health and in_a_row >= check.threshold:
                member.health = result
                self._runtime.wake()
                self._runtime.emit("backend", f"{name} of {service} is {member.due}: {reason}")
            await asyncio.sleep(check.interval)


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
