"""A deployment's life: starting, changing to a new version, failing and starting again."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, Protocol

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.addresses import Tls
from controlplane.api.errors import ControlError, FilesWantedError
from controlplane.daemon import specs
from controlplane.daemon.events import Events
from controlplane.daemon.interfaces import Interfaces, names_of
from controlplane.daemon.process import STUCK_AFTER, Arguments, Listeners, Result, RunnerProcess
from controlplane.daemon.receivers import receivers_for
from controlplane.daemon.record_streams import RecordStreams
from controlplane.daemon.records import RECORD_FILE, Record, StateDirectory
from controlplane.daemon.version import Version
from controlplane.p4runtime.arbitration import Controllers
from controlplane.runner.runner import Runner
from controlplane.runner.specs import wiring_of
from controlplane.runtime.runtime import Handover
from dataplane import LateenError
from dataplane.bpf.attachment import withdraw
from dataplane.bpf.pins import Pins
from dataplane.state import files

# The wait between restarts doubles up to this. A version that lasts as long starts afresh.
_LONGEST_WAIT = 60
# Listing deployments waits no longer for one that is busy.
_STATUS_TIMEOUT = 2
_CHECKS_FOR_STUCK = 0.1
_STUCK = "a version is still in the NF's own Python, such as `__init__`. An update would end it."
_BOTH_VERSIONS = "An update needs room for both versions at once. "


class Host(Protocol):
    """What deployments share."""

    directory: StateDirectory
    events: Events
    pins: Pins
    tls: Tls | None
    note_phase: Callable[["Deployment"], None]

    def check_ports(self, deployment: "Deployment", wiring: pb.Wiring) -> None: ...

    def check_memory(self, wanted: int, advice: str) -> None: ...

    def is_observed(self, deployment: str) -> bool: ...


class Deployment:
    def __init__(
        self, home: Path, record: Record, host: Host, former: "Deployment | None" = None
    ) -> None:
        """It takes the place of a `former` one as that becomes a standby, or active."""
        self.record_streams, self.standbys, self.is_traced = RecordStreams(), 0, False
        self.name, self.home, self.record = home.name, home, record
        self.phase, self.problem, self.restarts = pb.Deployment.STARTING, "", 0
        self.controllers = Controllers(record.device_id)
        self.running: Version | None = None
        self.candidate: Version | None = None
        self._host = host
        self._emit = partial(host.events.publish, self.name)
        table = f"lateen-{self.name}-{host.pins.root.name[:8]}"
        self._interfaces: Interfaces = former._interfaces if former else Interfaces(table)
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
        return names_of(wiring_of(self.record.spec)) | names_of(self._next_wiring)

    @property
    def memory(self) -> int:
        """During an update, that of both versions."""
        return sum(each.memory for each in {self.running, self.candidate} if each)

    async def settle(self, *, unless_stuck: bool = False) -> None:
        while not self._settled.is_set() and not (unless_stuck and self._is_stuck):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._settled.wait(), _CHECKS_FOR_STUCK)

    async def ask(
        self,
        method: Callable[Concatenate[Runner, Arguments], Result],
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Result:
        return await (await self.running_version()).process.ask(method, *arguments, **named)

    async def running_version(self) -> Version:
        await self.settle()
        if self.running is None:
            message = f"`{self.name}` is not running: {self.problem}"
            raise ControlError(StatusCode.UNAVAILABLE, message)
        return self.running

    async def read(self, request: pb.ReadEntriesRequest) -> pb.ReadEntriesResponse:
        return await self.ask(Runner.read, request)

    async def report(self) -> pb.Report:
        return await self.ask(Runner.report)

    async def status(self, *, detailed: bool) -> pb.Deployment:
        problem = _STUCK if self._is_stuck else self.problem
        if self.phase == pb.Deployment.RUNNING:
            try:
                async with asyncio.timeout(STUCK_AFTER if detailed else _STATUS_TIMEOUT):
                    self._last_status = await self.ask(Runner.status, detailed)
            except TimeoutError:
                problem = problem or "it is busy, so these are its last known counts"
            except ControlError:
                problem = self.problem
        spec, running = self.record.spec, self.running
        status = pb.Deployment(
            name=self.name,
            nf=spec.function.name,
            target=spec.target,
            routed=spec.wiring.routed,
            settings_json=spec.settings_json if detailed else "",
            phase=self.phase,
            problem=problem,
            device_id=self.record.device_id,
            revision=self.record.revision,
            restarts=self.restarts,
            workers=spec.workers or 1,
            standbys=self.standbys,
        )
        if running:
            status.MergeFrom(self._last_status)
            status.pid, status.memory_bytes = running.process.pid, running.memory
            status.counters.lost_packet_ins += self.controllers.lost_packet_ins
            status.counters.lost_digests = self.controllers.lost_digests
        return status

    async def deploy(self, *, can_attach: bool) -> pb.Change:
        try:
            async with self._changing:
                self._host.check_ports(self, wiring_of(self.record.spec))
                return await self._launch(self.record, can_attach=can_attach)
        except ControlError:
            # An update that has ended a hanging first version has the lock before this.
            async with self._changing:
                if self.running is None:
                    raise
            return pb.Change(changed=True, warnings=["an update has taken its place"])

    async def update(self, request: pb.UpdateRequest) -> pb.Change:
        await self.settle(unless_stuck=True)
        if self._changing.locked():
            # A mistake in the request must end no other version.
            specs.updated(self.record.spec, request)
        async with self._changing_first():
            if request.if_revision not in (0, self.record.revision):
                raise ControlError(StatusCode.ABORTED, f"`{self.name}` has been updated meanwhile")
            spec, is_live = await self._spec_after(request)
            if self.running and specs.are_alike(spec, self.record.spec):
                return pb.Change()
            record = replace(self.record, spec=spec, revision=self.record.revision + 1)
            try:
                attempt = await to_the_end(self._reconfigure(record)) if is_live else pb.Change()
                if attempt.changed:
                    return attempt
                if wiring_of(spec) != wiring_of(self.record.spec):
                    self._host.check_ports(self, wiring_of(spec))
                self._next_wiring = wiring_of(spec)
                may_lose, can_attach = request.discard_state, request.can_attach
                change = await self._launch(record, may_lose=may_lose, can_attach=can_attach)
                change.warnings.extend(attempt.warnings)
                return change
            except LateenError as error:
                if not (request.can_attach and isinstance(error, FilesWantedError)):
                    self._emit("update_failed", f"an update failed: {error}", True)
                raise
            finally:
                self._next_wiring = pb.Wiring()
                if self.record is record:
                    self._emit("updated", f"updated to revision {record.revision}")
                    self._updated.set()

    async def begin_with(self, version: Version, *, has_copy: bool) -> None:
        """A standby's, as it is promoted. A copy has no checksum, so it counts as handed over."""
        version.process.listeners = self._listeners
        await self._hand_over(None, version, True, True, Handover() if has_copy else None)

    def supervise(self) -> None:
        """Keep it running from now on."""
        self._supervisor = asyncio.create_task(self._keep_running(), context=Context())

    async def stop(self, *, keep_state: bool) -> None:
        self._is_stopped = True
        if self.candidate:
            self.candidate.abandon("the deployment was stopped")
        async with self._changing_first():
            if self._supervisor:
                self._supervisor.cancel()
            self.controllers.close()
            running, self.running = self.running, None
            self._enter(pb.Deployment.FAILED, "it was stopped")
            if running:
                # So that its controller can finish. One that hangs cannot hold up a removal.
                with suppress(ControlError, TimeoutError):
                    async with asyncio.timeout(None if keep_state else STUCK_AFTER):
                        await running.process.ask(Runner.stop, keep_state)
                await running.discard()
            self.record_streams.close()
            # The filter stays while the deployment exists, and is put back if it was flushed.
            kept = wiring_of(self.record.spec) if keep_state else pb.Wiring()
            await asyncio.to_thread(self._interfaces.keep_only, kept)

    @property
    def _is_stuck(self) -> bool:
        return self.candidate is not None and self.candidate.process.is_stuck

    @asynccontextmanager
    async def _changing_first(self) -> AsyncIterator[None]:
        """Wait for any other change, but end a version that hangs as it starts."""

        async def end_what_hangs() -> None:
            while True:
                if self.candidate and self._is_stuck:
                    self.candidate.abandon("it hung as it started, and another change came")
                await asyncio.sleep(_CHECKS_FOR_STUCK)

        watcher = asyncio.create_task(end_what_hangs())
        try:
            async with self._changing:
                watcher.cancel()
                yield
        finally:
            watcher.cancel()

    async def _spec_after(self, request: pb.UpdateRequest) -> tuple[pb.Spec, bool]:
        """And whether it changes only live settings, which the runner reads meanwhile."""
        if self.running is None or not self.running.has_live_settings:
            return specs.updated(self.record.spec, request), False
        whole = request.settings_json if request.HasField("settings_json") else None
        reading = await self.running.process.begin(Runner.read_settings, whole, request.patch_json)
        try:
            spec = specs.updated(self.record.spec, request)
        finally:
            (is_live,) = await asyncio.gather(reading, return_exceptions=True)
        return spec, is_live is True and specs.are_alike_but_for_settings(spec, self.record.spec)

    async def _reconfigure(self, record: Record) -> pb.Change:
        """Apply the settings that the runner has read, while the record goes to disk."""
        version, path = self.running, self.home / RECORD_FILE
        assert version is not None
        applying = await version.process.begin(Runner.reconfigure)
        try:
            staged = await asyncio.to_thread(lambda: files.stage(path, record.encoded()))
        except OSError:
            if (await applying).changed:
                await version.process.ask(Runner.read_settings, self.record.spec.settings_json, "")
                await version.process.ask(Runner.reconfigure)
            raise
        if (change := await applying).changed:
            staged.replace(path)
            self.record = version.record = record
            await asyncio.to_thread(files.sync, self.home)
        return change

    async def _launch(
        self,
        record: Record,
        *,
        is_new: bool = True,
        may_lose: bool = False,
        can_attach: bool = False,
    ) -> pb.Change:
        """The running version goes on until the next is compiled, and for good if that fails."""
        old = self.running
        new = await self._new_candidate(record, old)
        try:
            advice = _BOTH_VERSIONS * bool(old) + specs.SMALLER
            check_memory = partial(self._host.check_memory, advice=advice)
            await new.build(check_memory, can_attach=can_attach)
            ports = specs.process_bound_ports(record.spec)
            if old and ports & specs.process_bound_ports(old.record.spec):
                await new.move_beside(old)
            await new.prepare(is_restart=old is None)
            pause = await to_the_end(self._hand_over(old, new, is_new, may_lose))
        finally:
            self.candidate = None
            await to_the_end(self._clear_up(old, new))
        return pb.Change(changed=True, warnings=new.warnings, pause_seconds=pause)

    async def _new_candidate(self, record: Record, old: Version | None) -> Version:
        self._interfaces.include(wiring_of(record.spec))
        sockets = await asyncio.to_thread(receivers_for, record.spec, old.receivers if old else {})
        if self._is_stopped:
            raise ControlError(StatusCode.ABORTED, f"`{self.name}` was stopped meanwhile")
        shared = [self._host.directory.lock, *(sock.fileno() for sock in sockets.values() if sock)]
        self.candidate = Version(record, self.home, sockets, RunnerProcess(shared, self._listeners))
        return self.candidate

    @property
    def _listeners(self) -> Listeners:
        p4runtime, records = self.controllers, self.record_streams
        return Listeners(self._emit, records.publish, p4runtime.digests, p4runtime.packet_in)

    async def _clear_up(self, old: Version | None, new: Version) -> None:
        if self.running is not new:
            await new.discard(survivor=old)
            spec = self.record.spec
            withdraw(self._host.pins, self.name, but=specs.pinned_interfaces(spec))
        elif old:
            await old.discard(survivor=new)
        await asyncio.to_thread(self._interfaces.keep_only, wiring_of(self.record.spec))
        if self.running is not new:
            return
        try:
            await new.process.ask(Runner.tidy)
        except ControlError as error:
            new.warnings.append(f"its files could not be tidied: {error}")

    async def _hand_over(
        self,
        old: Version | None,
        new: Version,
        is_new: bool,
        may_lose: bool,
        handover: Handover | None = None,
    ) -> float:
        """Return for how long no version ran. Renaming the record is the point of no return."""
        path = self.home / RECORD_FILE
        staged = (
            await asyncio.to_thread(files.stage, path, new.record.encoded()) if is_new else None
        )
        was_settled = self._settled.is_set()
        self._settled.clear()
        try:
            handover = await old.process.ask(Runner.pause) if old else handover
            paused = time.monotonic()
            try:
                new.warnings += await new.process.ask(Runner.take_over, handover, may_lose)
                if staged:
                    staged.replace(path)
            except Exception:
                if old:
                    await old.process.ask(Runner.resume)
                raise
            self.record, self.running, self._last_status = new.record, new, pb.Deployment()
            try:
                is_watched = bool(self.record_streams.readers)
                await new.process.ask(Runner.start, self._host.is_observed(self.name), is_watched)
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
                self._emit("failed", f"{problem}. It starts again {_after(wait)}.", True)
                await to_the_end(version.discard())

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
                    self._emit("failed", f"it cannot start: {error}", True)
            else:
                self._emit("restarted", "running again")

    def _enter(self, phase: "pb.Deployment.Phase", problem: str = "") -> None:
        self.phase, self.problem = phase, problem
        if phase == pb.Deployment.STARTING:
            self._settled.clear()
        else:
            self._settled.set()
        self._host.note_phase(self)


async def to_the_end(work: Coroutine[Any, Any, Result]) -> Result:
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
