"""A deployment that follows another, with a runner that is compiled and ready to take over."""

import asyncio
import time
from contextlib import aclosing, suppress
from contextvars import Context
from dataclasses import replace
from pathlib import Path

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.addresses import Tls
from controlplane.api.errors import ControlError
from controlplane.daemon import specs
from controlplane.daemon.deployment import Deployment, Host, to_the_end
from controlplane.daemon.following import Follower, replicas
from controlplane.daemon.records import RECORD_FILE, Record
from controlplane.daemon.version import Version
from controlplane.runner.runner import Runner
from controlplane.runner.specs import wiring_of
from dataplane import LateenError
from dataplane.state import files
from dataplane.state.mirror import MIRROR_FILE
from dataplane.state.statefile import STATE_FILE

#: In seconds: before a runner that has failed is tried again, and between looks at its progress.
_RETRIES, _POLLING = 5, 0.01


def following(record: Record, replica: pb.Replica) -> Record:
    """The active deployment's spec, with the standby's own ports if it has any."""
    assert record.source is not None
    spec = pb.Spec()
    spec.CopyFrom(replica.spec)
    if record.source.HasField("wiring"):
        spec.wiring.CopyFrom(record.source.wiring)
    return replace(record, spec=specs.checked(spec), revision=replica.revision)


async def record_for(
    request: pb.StandbyRequest, present: Record | None, tls: Tls | None
) -> tuple[Record, str]:
    """That of a new standby, in place of any `present` deployment; and why it had to be forced."""
    source = pb.Source()
    source.CopyFrom(request.source)
    has_own_ports = present and (present.source is None or present.source.HasField("wiring"))
    if present and has_own_ports and present.spec.wiring.ports and not source.HasField("wiring"):
        source.wiring.CopyFrom(present.spec.wiring)
    record = replace(present or Record(pb.Spec(), 0), source=source)
    try:
        async with aclosing(replicas(request.name, source, tls, spec_only=True)) as stream:
            return following(record, await anext(stream)), ""
    except ControlError as error:
        may_force = present is not None and error.code != StatusCode.INVALID_ARGUMENT
        problem = f"cannot follow {source.address}: {str(error).rstrip('.')}."
        if not (may_force and request.force):
            advice = " To make it a standby all the same, add --force." * may_force
            raise ControlError(error.code, problem + advice) from None
    own = pb.Replica(spec=record.spec, revision=record.revision)
    return following(record, own), f"{problem} It goes on trying."


class Standby(Deployment):
    def __init__(
        self, home: Path, record: Record, host: Host, former: Deployment | None = None
    ) -> None:
        super().__init__(home, record, host, former)
        assert record.source is not None
        self._source, self.phase = record.source, pb.Deployment.STANDBY
        self._follower = Follower(home, record.source, host.tls, self._emit)
        mirror = self._follower.mirror
        self._seed = mirror.state.description.seed if mirror else None
        #: The record and the seed for which `candidate` is ready.
        self._prepared: tuple[Record, int | None] | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._settled.set()

    def supervise(self) -> None:
        self._is_stopped = False
        work = self._follower.run(self._note), self._keep_prepared()
        self._tasks = [asyncio.create_task(each, context=Context()) for each in work]

    async def running_version(self) -> Version:
        raise self._refusal()

    async def update(self, request: pb.UpdateRequest) -> pb.Change:
        raise self._refusal()

    async def read(self, request: pb.ReadEntriesRequest) -> pb.ReadEntriesResponse:
        if not (self._is_ready and self.candidate and self._follower.mirror):
            raise ControlError(StatusCode.UNAVAILABLE, f"`{self.name}` has no copy to show yet")
        return await self.candidate.process.ask(Runner.read, request, self._follower.mirror.path)

    async def report(self) -> pb.Report:
        return pb.Report(tables_json="{}")

    async def status(self, *, detailed: bool) -> pb.Deployment:
        status, follower = await super().status(detailed=detailed), self._follower
        if self._is_ready and (version := self.candidate) and follower.mirror:
            with suppress(ControlError):
                ask = version.process.ask
                status.tables.extend(
                    await ask(Runner.mirrored_tables, follower.mirror.path, detailed)
                )
        status.memory_bytes = self.memory
        status.overload.level = pb.Overload.CALM
        status.standby.CopyFrom(
            pb.Standby(
                of=self._source.address,
                lag_seconds=follower.lag,
                is_ready=self._is_ready and follower.is_current,
                problem=self.problem or follower.problem,
            )
        )
        status.problem = ""
        return status

    async def catch_up(self) -> list[str]:
        """Wait until it could take over, or is known not to. Return any warnings."""
        while not (self._is_stopped or (self._is_ready and self._follower.is_current)):
            if problem := self.problem or self._follower.problem:
                return [f"{problem}. It goes on trying."]
            await asyncio.sleep(_POLLING)
        return [*self.candidate.warnings] if self.candidate else []

    async def wait_for_runner(self) -> None:
        """For one that is being compiled. One that has failed is tried again."""
        self.problem = ""
        self._updated.set()
        while not self._is_ready:
            if self.problem or self._is_stopped:
                message = f"`{self.name}` cannot start: {self.problem or 'it was stopped'}"
                raise ControlError(StatusCode.FAILED_PRECONDITION, message)
            await asyncio.sleep(_POLLING)

    async def take_over(self) -> tuple[Deployment, pb.Change]:
        """After an error, it goes on following."""
        started, lag, version = time.monotonic(), self._follower.lag, self.candidate
        assert version is not None
        self._is_stopped = True
        await self._end_tasks()
        version.record = replace(self.record, source=None)
        active = Deployment(self.home, version.record, self._host, self)
        if mirror := self._follower.mirror:
            mirror.refresh_entries()
            mirror.rename(self.home / STATE_FILE)
        else:
            version.warnings.append("it never had a whole copy, so it starts with its own state")
        try:
            await active.begin_with(version, has_copy=mirror is not None)
        except (LateenError, OSError):
            if active.running is None:
                if mirror:
                    mirror.rename(self.home / MIRROR_FILE)
                await self._discard_candidate()
                self.supervise()
                raise
        self.candidate = None
        (self.home / f"{MIRROR_FILE}.next").unlink(missing_ok=True)
        self._emit(
            "promoted", "promoted" + f", with a copy that was {lag:.3f} s old" * bool(mirror)
        )
        seconds = time.monotonic() - started
        return active, pb.Change(changed=True, warnings=version.warnings, pause_seconds=seconds)

    async def stop(self, *, keep_state: bool) -> None:
        self._is_stopped = True
        await self._end_tasks()
        await self._discard_candidate()
        await super().stop(keep_state=keep_state)

    @property
    def _is_ready(self) -> bool:
        is_alive = self.candidate is not None and not self.candidate.process.ended.done()
        return is_alive and self._prepared == (self.record, self._seed)

    def _refusal(self) -> ControlError:
        message = f"`{self.name}` is a standby of {self._source.address}. Ask there, or promote it."
        return ControlError(StatusCode.FAILED_PRECONDITION, message)

    def _note(self, replica: pb.Replica, seed: int) -> None:
        record = following(self.record, replica)
        if (record, seed) != (self.record, self._seed):
            self._host.check_ports(self, wiring_of(record.spec))
            files.replace(self.home / RECORD_FILE, record.encoded())
            self.record, self._seed = record, seed
            self._updated.set()

    async def _keep_prepared(self) -> None:
        while True:
            self._updated.clear()
            try:
                if not self._is_ready:
                    await self._prepare(self.record, self._seed)
            except (LateenError, OSError) as error:
                if str(error) != self.problem:
                    self._emit("failed", f"it could not take over: {error}", True)
                self.problem = str(error)
                await self._discard_candidate()
            updated = asyncio.create_task(self._updated.wait())
            either: list[asyncio.Task[object]] = [updated]
            either += [self.candidate.process.ended] if self.candidate else []
            try:
                timeout = None if self.candidate else _RETRIES
                await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            finally:
                updated.cancel()

    async def _prepare(self, record: Record, seed: int | None) -> None:
        await self._discard_candidate()
        version = await self._new_candidate(record, None)
        await asyncio.to_thread(self._interfaces.keep_only, wiring_of(record.spec))
        await version.build(lambda n: self._host.check_memory(n, specs.SMALLER), can_attach=False)
        await version.prepare(is_restart=False, seed=seed)
        self._prepared, self.problem = (record, seed), ""

    async def _end_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _discard_candidate(self) -> None:
        version, self.candidate, self._prepared = self.candidate, None, None
        if version:
            await to_the_end(version.discard())
