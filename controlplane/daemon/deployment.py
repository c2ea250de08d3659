"""A deployment's life: starting, changing to a new version, failing and starting again."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from grpc import StatusCode

from controlplane import files
from controlplane.api import control_pb2 as pb
from controlplane.daemon import specs
from controlplane.daemon.events import Events
from controlplane.daemon.process import RunnerProcess
from controlplane.daemon.receivers import receivers_for
from controlplane.daemon.records import RECORD_FILE, Record, StateDirectory
from controlplane.daemon.version import Version
from controlplane.errors import ControlError
from controlplane.p4runtime.arbitration import Controllers
from dataplane import LateenError
from dataplane.targets.xdp.attachment import withdraw
from dataplane.targets.xdp.pins import Pins

Result = TypeVar("Result")

# The wait between restarts doubles up to this. A version that lasts as long starts afresh.
_LONGEST_WAIT = 60
# Listing deployments waits no longer for one that is busy.
_STATUS_PATIENCE = 2


class Host(Protocol):
    """What deployments share."""

    directory: StateDirectory
    events: Events
    pins: Pins
    note_phase: Callable[["Deployment"], None]

    def check_ports(self, deployment: "Deployment", wiring: pb.Wiring) -> None: ...

    def check_memory(self, deployment: "Deployment", size: int) -> None: ...

    def is_observed(self, deployment: str) -> bool: ...


class Deployment:
    def __init__(self, home: Path, record: Record, host: Host) -> None:
        self.name, self.home, self.record = home.name, home, record
        self.phase, self.problem, self.restarts = pb.Deployment.STARTING, "", 0
        self.controllers = Controllers(record.device_id)
        self.running: Version | None = None
        self.candidate: Version | None = None
        self._host = host
        self._tell = partial(host.events.publish, self.name)
        self._changing = asyncio.Lock()
        # Requests wait for this, while it starts and while one version hands over to the next.
        self._settled = asyncio.Event()
        self._updated = asyncio.Event()
        self._is_stopped = False
        self._next_wiring = pb.Wiring()
        self._supervisor: asyncio.Task[None] | None = None
        self._last_status = pb.Deployment()

    @property
    def interfaces(self) -> set[str]:
        """Those that it has, and those that an update is about to take."""
        wirings = self.record.spec.wiring, self._next_wiring
        return {port.interface for wiring in wirings for port in wiring.ports}

    @property
    def memory(self) -> int:
        return max((each.memory for each in (self.running, self.candidate) if each), default=0)

    async def settle(self) -> None:
        while not self._settled.is_set():
            await self._settled.wait()

    async def ask(self, method: str, *arguments: Any) -> Any:
        await self.settle()
        if self.running is None:
            message = f"`{self.name}` is not running: {self.problem}"
            raise ControlError(StatusCode.UNAVAILABLE, message)
        return await self.running.process.ask(method, *arguments)

    async def status(self, *, detailed: bool) -> pb.Deployment:
        if self.phase == pb.Deployment.RUNNING:
            with suppress(TimeoutError, ControlError):
                async with asyncio.timeout(None if detailed else _STATUS_PATIENCE):
                    self._last_status = await self.ask("status", detailed)
        spec, running = self.record.spec, self.running
        status = pb.Deployment(
            name=self.name,
            nf=spec.function.name,
            target=spec.target,
            routed=spec.wiring.routed,
            settings_json=spec.settings_json if detailed else "",
            phase=self.phase,
            problem=self.problem,
            device_id=self.record.device_id,
            revision=self.record.revision,
            restarts=self.restarts,
        )
        if running:
            status.MergeFrom(self._last_status)
            status.pid, status.memory_bytes = running.process.pid, running.memory
            status.counters.lost_packet_ins += self.controllers.lost_packet_ins
        return status

    async def deploy(self) -> pb.Change:
        async with self._changing:
            self._host.check_ports(self, self.record.spec.wiring)
            return await self._launch(self.record, is_new=True, may_lose=False)

    async def update(self, request: pb.UpdateRequest) -> pb.Change:
        await self.settle()
        async with self._changing:
            spec = specs.updated(self.record.spec, request)
            if self.running and specs.are_alike(spec, self.record.spec):
                return pb.Change()
            record = replace(self.record, spec=spec, revision=self.record.revision + 1)
            try:
                if spec.wiring != self.record.spec.wiring:
                    self._host.check_ports(self, spec.wiring)
                self._next_wiring = spec.wiring
                return await self._launch(record, is_new=True, may_lose=request.discard_state)
            except LateenError as error:
                self._tell("update_failed", f"an update failed: {error}")
                raise
            finally:
                self._next_wiring = pb.Wiring()
                if self.record is record:
                    self._tell("updated", f"updated to revision {record.revision}")
                    self._updated.set()

    def supervise(self) -> None:
        """Keep it running from now on."""
        self._supervisor = asyncio.create_task(self._keep_running())

    async def stop(self, *, keep_state: bool) -> None:
        self._is_stopped = True
        if self.candidate:
            self.candidate.abandon("the deployment was stopped")
        async with self._changing:
            if self._supervisor:
                self._supervisor.cancel()
            self.controllers.close()
            running, self.running = self.running, None
            self._enter(pb.Deployment.FAILED, "it was stopped")
            if running:
                if keep_state:
                    with suppress(ControlError):
                        await running.process.ask("stop")
                await running.discard()

    async def _launch(self, record: Record, *, is_new: bool, may_lose: bool) -> pb.Change:
        """The running version goes on until the next is compiled, and for good if that fails."""
        old = self.running
        sockets = await asyncio.to_thread(
            receivers_for, record.spec.wiring, old.receivers if old else {}
        )
        if self._is_stopped:
            raise ControlError(StatusCode.ABORTED, f"`{self.name}` was stopped meanwhile")
        shared = [self._host.directory.lock, *(sock.fileno() for sock in sockets.values())]
        process = RunnerProcess(shared, self._tell, self.controllers.packet_in)
        self.candidate = new = Version(record, self.home, sockets, process)
        try:
            await new.prepare(partial(self._host.check_memory, self))
            pause = await _to_the_end(self._hand_over(old, new, is_new, may_lose))
        finally:
            self.candidate = None
            await _to_the_end(self._clear_up(old, new))
        return pb.Change(changed=True, warnings=new.warnings, pause_seconds=pause)

    async def _clear_up(self, old: Version | None, new: Version) -> None:
        if self.running is not new:
            await new.discard(survivor=old)
            spec = self.record.spec
            kept = [port.interface for port in spec.wiring.ports if spec.target == "xdp"]
            withdraw(self._host.pins, self.name, but=kept)
            return
        if old:
            await old.discard(survivor=new)
        try:
            await new.process.ask("tidy")
        except ControlError as error:
            new.warnings.append(f"its files could not be tidied: {error}")

    async def _hand_over(
        self, old: Version | None, new: Version, is_new: bool, may_lose: bool
    ) -> float:
        """Return for how long no version ran. Renaming the record is the point of no return."""
        path = self.home / RECORD_FILE
        staged = (
            await asyncio.to_thread(files.stage, path, new.record.encoded()) if is_new else None
        )
        was_settled = self._settled.is_set()
        self._settled.clear()
        try:
            handover = await old.process.ask("pause") if old else None
            paused = time.monotonic()
            try:
                new.warnings += await new.process.ask("take_over", handover, may_lose)
                if staged:
                    staged.replace(path)
            except Exception:
                if old:
                    await old.process.ask("resume")
                raise
            self.record, self.running, self._last_status = new.record, new, pb.Deployment()
            try:
                await new.process.ask("start", self._host.is_observed(self.name))
            except ControlError as error:
                new.process.kill(str(error))
                raise
            finally:
                self._enter(pb.Deployment.RUNNING)
            return time.monotonic() - paused if old else 0
        finally:
            if was_settled:
                self._settled.set()

    async def _keep_running(self) -> None:
        wait = 0
        while True:
            if version := self.running:
                started = time.monotonic()
                cause = await asyncio.shield(version.process.ended)
                if version is not self.running:
                    continue
                wait *= time.monotonic() - started < _LONGEST_WAIT
                await self._note_failure(version, f"its process ended: {cause}", wait)
            # An update may start it meanwhile.
            self._updated.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._updated.wait(), 0 if self.running else wait)
            wait = min(2 * wait or 1, _LONGEST_WAIT)
            await self._restart()

    async def _note_failure(self, version: Version, problem: str, wait: int) -> None:
        if self.candidate:
            # It shares the receive rings, and no one knows now how far they were read.
            self.candidate.abandon("the version that it was to replace has failed")
        async with self._changing:
            if version is self.running:
                self.running = None
                self._enter(pb.Deployment.FAILED if wait else pb.Deployment.STARTING, problem)
                self._tell("failed", f"{problem}. It starts again {_after(wait)}.")
                await _to_the_end(version.discard())

    async def _restart(self) -> None:
        async with self._changing:
            if self.running:
                return
            self.restarts += bool(self.problem)
            try:
                await self._launch(self.record, is_new=False, may_lose=True)
            except (LateenError, OSError) as error:
                if self.running is None and not self._is_stopped:
                    self._enter(pb.Deployment.FAILED, str(error))
                    self._tell("failed", f"it cannot start: {error}")
            else:
                self._tell("restarted", "running again")

    def _enter(self, phase: "pb.Deployment.Phase", problem: str = "") -> None:
        self.phase, self.problem = phase, problem
        if phase == pb.Deployment.STARTING:
            self._settled.clear()
        else:
            self._settled.set()
        self._host.note_phase(self)


async def _to_the_end(work: Coroutine[Any, Any, Result]) -> Result:
    """A cancellation takes effect once the work is done."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        task.exception()
        raise


def _after(seconds: int) -> str:
    return f"in {seconds} s" if seconds else "now"
