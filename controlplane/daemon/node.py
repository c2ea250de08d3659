"""The machine's deployments, and the limits that they share."""

import asyncio
import shutil
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.addresses import Tls
from controlplane.api.errors import ControlError
from controlplane.api.names import check_name
from controlplane.daemon import hook_sites, records, specs
from controlplane.daemon.deployment import Deployment, to_the_end
from controlplane.daemon.events import Events
from controlplane.daemon.hooks import Hooks
from controlplane.daemon.interfaces import names_of
from controlplane.daemon.predictors import Predictors
from controlplane.daemon.process import temporary_runner
from controlplane.daemon.receivers import check_ports
from controlplane.daemon.records import RECORD_FILE, Record, StateDirectory
from controlplane.daemon.standby import Standby, record_for
from controlplane.runner.runner import Runner
from controlplane.runner.specs import wiring_of
from dataplane.bpf.attachment import withdraw
from dataplane.bpf.pins import Pins
from dataplane.errors import UnsupportedError, did_you_mean, size_text
from dataplane.state import files

MAX_DEPLOYMENTS = 64


class Node:
    def __init__(
        self,
        directory: StateDirectory,
        max_memory: int,
        note_phase: Callable[[Deployment], None],
        tls: Tls | None,
    ) -> None:
        self.directory, self.tls = directory, tls
        #: Held while a deployment becomes a standby, or active.
        self._switching: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.events = Events()
        self.note_phase = note_phase
        self.pins = Pins(directory.path)
        self.hooks = Hooks(self)
        self.predictors = Predictors(self)
        self._max_memory = max_memory
        self._deployments: dict[str, Deployment] = {}
        self._removals: dict[str, asyncio.Task[None]] = {}

    def restore(self) -> None:
        def on_damage(name: str, message: str) -> None:
            self.events.publish(name, "state_damaged", message, True)

        for home, record in list(self.directory.records(on_damage)):
            kind = Deployment if record.source is None else Standby
            self._deployments[home.name] = deployment = kind(home, record, self)
            self.note_phase(deployment)
            deployment.supervise()
        # Whatever else is pinned, a daemon that was killed left behind.
        with suppress(UnsupportedError):
            for name in set(self.pins.deployments()) - set(self._deployments):
                self._unpin(name)
            hook_sites.clear(self.pins)

    def find(self, name: str) -> Deployment:
        if name not in self._deployments:
            hint = did_you_mean(name, self._deployments) if self._deployments else "There are none."
            raise ControlError(
                StatusCode.NOT_FOUND, f"there is no deployment `{name[:80]}`. {hint}"
            )
        return self._deployments[name]

    def find_device(self, device_id: int) -> Deployment:
        for deployment in self._deployments.values():
            if deployment.record.device_id == device_id:
                return deployment
        message = f"there is no device {device_id}. `lateen status NAME` shows a deployment's."
        raise ControlError(StatusCode.NOT_FOUND, message)

    async def statuses(self) -> list[pb.Deployment]:
        deployments = (deployment for _, deployment in sorted(self._deployments.items()))
        return await asyncio.gather(*(each.status(detailed=False) for each in deployments))

    async def deploy(self, name: str, spec: pb.Spec, *, can_attach: bool) -> pb.Change:
        check_name(name)
        spec = specs.checked(spec)
        home, device_id = await self._make_home(name)
        self._deployments[name] = deployment = Deployment(home, Record(spec, device_id), self)
        try:
            change = await deployment.deploy(can_attach=can_attach)
            await asyncio.to_thread(files.sync, home.parent)
        except BaseException:
            await self._discard(deployment)
            raise
        deployment.supervise()
        self.events.publish(name, "deployed", f"deployed {spec.function.name}")
        return change

    async def make_standby(self, request: pb.StandbyRequest) -> pb.Change:
        check_name(name := request.name)
        async with self._switching[name]:
            present = self._deployments.get(name)
            record, problem = await record_for(
                request, present.record if present else None, self.tls
            )
            standby, is_new = await to_the_end(self._make_standby(name, present, record))
        return pb.Change(
            changed=is_new, warnings=[problem] if problem else await standby.catch_up()
        )

    async def promote(self, name: str) -> pb.Change:
        self.find(name)
        async with self._switching[name]:
            if not isinstance(standby := self.find(name), Standby):
                return pb.Change()
            await standby.wait_for_runner()
            return await to_the_end(self._promote(standby))

    async def check(self, request: pb.CheckRequest) -> pb.CheckResponse:
        change = request.update if request.HasField("update") else request.deploy
        check_name(change.name)
        present = None
        if request.HasField("update"):
            await (present := self.find(change.name)).settle(unless_stuck=True)
            spec = specs.updated(present.record.spec, request.update)
            if present.running and specs.are_alike(spec, present.record.spec):
                return pb.CheckResponse(memory_bytes=present.running.memory)
        else:
            spec = specs.checked(request.deploy.spec)
        self.check_ports(present, wiring_of(spec), *request.earlier, *request.removable)
        async with temporary_runner(spec.function) as process:
            await process.ask(Runner.build, spec, change.can_attach)
            memory = await process.ask(Runner.compile)
        earlier, removable = (
            [self._deployments[name] for name in names if name in self._deployments]
            for names in (request.earlier, request.removable)
        )
        freed = sum(each.memory for each in earlier) - request.earlier_bytes
        self.check_memory(memory, freed=freed + sum(each.memory for each in removable))
        count = len({*self._deployments, *request.earlier, change.name})
        if memory <= self._free_memory() + freed and count <= MAX_DEPLOYMENTS:
            removable = [each for each in self._holders_of(wiring_of(spec)) if each in removable]
        displaced = [each.name for each in removable]
        return pb.CheckResponse(changed=True, memory_bytes=memory, displaced=displaced)

    async def remove(self, name: str) -> None:
        self.find(name)
        async with self._switching[name]:
            await self._discard(self.find(name))
        self.events.publish(name, "removed", "removed")

    async def stop(self) -> None:
        self.hooks.detach_all()
        self.predictors.end_all()
        await asyncio.gather(*(each.stop(keep_state=True) for each in self._deployments.values()))
        if not self.pins.deployments():
            self.pins.clear()

    def is_observed(self, deployment: str) -> bool:
        return self.hooks.observe(deployment)

    def check_ports(self, deployment: Deployment | None, wiring: pb.Wiring, *gone: str) -> None:
        check_ports(wiring)
        for other in self._holders_of(wiring):
            if other is not deployment and other.name not in gone:
                shared = other.interfaces & names_of(wiring)
                message = f"{min(shared)} is a port of `{other.name}` already"
                raise ControlError(StatusCode.FAILED_PRECONDITION, message)

    def check_memory(self, wanted: int, advice: str = specs.SMALLER, freed: int = 0) -> None:
        if wanted > (free := self._free_memory() + freed):
            raise ControlError(
                StatusCode.RESOURCE_EXHAUSTED,
                f"its state needs {size_text(wanted)}, and {size_text(free)} of the daemon's "
                f"--max-memory is free. {advice}",
            )

    async def _make_home(self, name: str) -> tuple[Path, int]:
        """For a new deployment. Return its device's id too."""
        while name in self._removals:
            await asyncio.wait([self._removals[name]])
        if name in self._deployments:
            message = f"there is a deployment `{name}` already. Update it, or remove it first."
            raise ControlError(StatusCode.ALREADY_EXISTS, message)
        if len(self._deployments) == MAX_DEPLOYMENTS:
            message = f"a daemon has at most {MAX_DEPLOYMENTS} deployments"
            raise ControlError(StatusCode.RESOURCE_EXHAUSTED, message)
        taken = {each.record.device_id for each in self._deployments.values()}
        (home := self.directory.homes / name).mkdir()
        return home, next(number for number in count(1) if number not in taken)

    async def _make_standby(
        self, name: str, present: Deployment | None, record: Record
    ) -> tuple[Standby, bool]:
        """And whether it is a new one."""
        assert record.source is not None
        address = record.source.address
        if isinstance(present, Standby) and present.record.source == record.source:
            return present, False
        if present is not self._deployments.get(name):
            raise ControlError(StatusCode.ABORTED, f"`{name}` has been changed meanwhile")
        self.check_ports(present, wiring_of(record.spec))
        if present is None:
            home, device_id = await self._make_home(name)
            record = replace(record, device_id=device_id)
        else:
            home = present.home
        try:
            files.replace(home / RECORD_FILE, record.encoded())
        except OSError:
            if present is None:
                shutil.rmtree(home)
            raise
        if present:
            self.hooks.detach_all(name)
            await present.stop(keep_state=True)
            self._unpin(name)
        self._deployments[name] = standby = Standby(home, record, self, present)
        self.note_phase(standby)
        standby.supervise()
        self.events.publish(name, "standby", f"it is a standby of {address}")
        return standby, True

    async def _promote(self, standby: Standby) -> pb.Change:
        active, change = await standby.take_over()
        self._deployments[active.name] = active
        active.supervise()
        with suppress(ControlError):
            await active.ask(Runner.tidy)
        return change

    def _free_memory(self) -> int:
        taken = sum(each.memory for each in (self.hooks, self.predictors))
        return self._max_memory - taken - sum(each.memory for each in self._deployments.values())

    def _holders_of(self, wiring: pb.Wiring) -> list[Deployment]:
        wanted = names_of(wiring)
        return [each for each in self._deployments.values() if wanted & each.interfaces]

    def _unpin(self, name: str) -> None:
        withdraw(self.pins, name)
        shutil.rmtree(self.pins.of_deployment(name), ignore_errors=True)

    async def _discard(self, deployment: Deployment) -> None:
        """It goes on, whether or not its caller waits."""

        async def discard() -> None:
            try:
                self.hooks.detach_all(deployment.name)
                await deployment.stop(keep_state=False)
                self._unpin(deployment.name)
                await asyncio.to_thread(records.erase, deployment.home)
            finally:
                del self._removals[deployment.name]

        if self._deployments.get(deployment.name) is deployment:
            del self._deployments[deployment.name]
            self._removals[deployment.name] = removal = asyncio.create_task(discard())
            await asyncio.shield(removal)
