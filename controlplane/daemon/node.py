"""The machine's deployments, and the limits that they share."""

import asyncio
import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from grpc import StatusCode

from controlplane import files
from controlplane.api import control_pb2 as pb
from controlplane.cli.display import size
from controlplane.daemon import records, specs
from controlplane.daemon.deployment import Deployment
from controlplane.daemon.events import Events
from controlplane.daemon.predictors import Predictors
from controlplane.daemon.receivers import check_interfaces
from controlplane.daemon.records import Record, StateDirectory
from controlplane.errors import ControlError
from controlplane.monitor import sites
from controlplane.monitor.hooks import Hooks
from dataplane.errors import UnsupportedError, did_you_mean
from dataplane.targets.xdp.attachment import withdraw
from dataplane.targets.xdp.pins import Pins

MAX_DEPLOYMENTS = 64
_SMALLER = "`lateen explain` shows which tables to make smaller."


class Node:
    def __init__(
        self, directory: StateDirectory, max_memory: int, note_phase: Callable[[Deployment], None]
    ) -> None:
        self.directory = directory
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
            self.events.publish(name, "state_damaged", message)

        for home, record in list(self.directory.records(on_damage)):
            self._deployments[home.name] = deployment = Deployment(home, record, self)
            self.note_phase(deployment)
            deployment.supervise()
        # Whatever else is pinned, a daemon that was killed left behind.
        with suppress(UnsupportedError):
            for name in set(self.pins.deployments()) - set(self._deployments):
                self._unpin(name)
            sites.clear(self.pins)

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

    async def deploy(self, name: str, spec: pb.Spec) -> pb.Change:
        specs.check_name(name)
        spec = specs.checked(spec)
        while name in self._removals:
            await asyncio.wait([self._removals[name]])
        if name in self._deployments:
            message = f"there is a deployment `{name}` already. Update it, or remove it first."
            raise ControlError(StatusCode.ALREADY_EXISTS, message)
        if len(self._deployments) == MAX_DEPLOYMENTS:
            message = f"a daemon has at most {MAX_DEPLOYMENTS} deployments"
            raise ControlError(StatusCode.RESOURCE_EXHAUSTED, message)
        taken = {each.record.device_id for each in self._deployments.values()}
        device_id = next(number for number in count(1) if number not in taken)
        home = self.directory.homes / name
        home.mkdir()
        self._deployments[name] = deployment = Deployment(home, Record(spec, device_id), self)
        try:
            change = await deployment.deploy()
            await asyncio.to_thread(files.sync, home.parent)
        except BaseException:
            await self._discard(deployment)
            raise
        deployment.supervise()
        self.events.publish(name, "deployed", f"deployed {spec.function.name}")
        return change

    async def remove(self, name: str) -> None:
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

    def check_ports(self, deployment: Deployment, wiring: pb.Wiring) -> None:
        check_interfaces(wiring)
        wanted = {port.interface for port in wiring.ports}
        for other in self._deployments.values():
            if other is not deployment and (shared := wanted & other.interfaces):
                message = f"{min(shared)} is a port of `{other.name}` already"
                raise ControlError(StatusCode.FAILED_PRECONDITION, message)

    def check_memory(
        self, deployment: Deployment | None, wanted: int, advice: str = _SMALLER
    ) -> None:
        others = (each for each in self._deployments.values() if each is not deployment)
        taken = self.hooks.memory + self.predictors.memory + sum(each.memory for each in others)
        free = self._max_memory - taken
        if wanted > free:
            raise ControlError(
                StatusCode.RESOURCE_EXHAUSTED,
                f"its state needs {size(wanted)}, and {size(free)} of the daemon's --max-memory is "
                f"free. {advice}",
            )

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
