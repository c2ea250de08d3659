"""The daemon's hooks."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.api.names import check_name
from controlplane.daemon import hook_sites, specs
from controlplane.daemon.process import temporary_runner
from controlplane.runner.runner import Runner
from controlplane.tables.hooks import BuiltHook, contents
from dataplane import LateenError, reason_number
from dataplane.bpf.syscall import check_privileges
from dataplane.errors import did_you_mean
from dataplane.hooks import layout
from dataplane.hooks.loading import LoadedHook
from dataplane.ports.kernel.port import check_interface

if TYPE_CHECKING:
    from controlplane.daemon.node import Node

MAX_HOOKS = 64
_SWEEPS, _POLLS = 2, 0.02
# With the longest samples, they still fit the 4 MiB that most clients accept.
_SAMPLES_AT_ONCE = 240


@dataclass
class _Attached:
    name: str
    spec: pb.HookSpec
    built: BuiltHook
    loaded: LoadedHook
    detach: hook_sites.Detach
    sweeper: "asyncio.Task[None]"
    is_captured: bool = False

    def describe(self) -> pb.Hook:
        count, spec = self.loaded.count, self.spec
        return pb.Hook(
            name=self.name,
            program=spec.function.name,
            deployment=spec.deployment,
            interface=spec.interface,
            at=spec.at,
            packets=count(layout.PACKETS),
            lost_entries=count(layout.LOST_ENTRIES),
            lost_samples=count(layout.LOST_SAMPLES),
        )


class Hooks:
    def __init__(self, node: "Node") -> None:
        self._node = node
        self._attached: dict[str, _Attached] = {}
        self._coming: set[str] = set()

    @property
    def memory(self) -> int:
        return sum(hook.built.image.size for hook in self._attached.values())

    def describe(self) -> list[pb.Hook]:
        return [hook.describe() for _, hook in sorted(self._attached.items())]

    def observe(self, deployment: str) -> bool:
        return any(hook.spec.deployment == deployment for hook in self._attached.values())

    async def attach(self, name: str, given: pb.HookSpec) -> pb.Hook:
        check_name(name, "a hook's name")
        spec = specs.checked_hook(given)
        if name in self._attached or name in self._coming:
            raise ControlError(StatusCode.ALREADY_EXISTS, f"there is a hook `{name}` already")
        if len(self._attached) + len(self._coming) == MAX_HOOKS:
            raise ControlError(
                StatusCode.RESOURCE_EXHAUSTED, f"a daemon has at most {MAX_HOOKS} hooks"
            )
        check_privileges()
        self._check_subject(spec)
        self._coming.add(name)
        try:
            async with temporary_runner(spec.function) as process:
                built = await process.ask(Runner.build_hook, spec)
            self._node.check_memory(built.image.size)
            loaded = await asyncio.to_thread(LoadedHook, built.image)
        finally:
            self._coming.remove(name)
        self._check_subject(spec)
        detach, sweeper = self._place(loaded, spec), asyncio.create_task(_sweep(loaded))
        self._attached[name] = hook = _Attached(name, spec, built, loaded, detach, sweeper)
        try:
            await self._tell_runner(spec.deployment)
        except BaseException:
            self._remove(hook)
            raise
        return hook.describe()

    async def detach(self, name: str) -> None:
        hook = self._find(name)
        self._remove(hook)
        with suppress(ControlError):
            await self._tell_runner(hook.spec.deployment)

    def detach_all(self, deployment: str | None = None) -> None:
        for hook in list(self._attached.values()):
            if deployment in (None, hook.spec.deployment):
                self._remove(hook)

    async def read(self, request: pb.ReadHookRequest) -> AsyncIterator[pb.HookEntries]:
        hook = self._find(request.name)
        messages = contents(hook.built, hook.loaded, request.limit, await self._reasons(hook))
        while message := await asyncio.to_thread(next, messages, None):
            yield message

    async def capture(self, request: pb.CapturePacketsRequest) -> AsyncIterator[pb.CapturedPackets]:
        name, is_own = request.name, request.HasField("spec")
        if is_own:
            await self.attach(name := f"capture-{secrets.token_hex(4)}", request.spec)
        hook = self._find(name)
        if hook.is_captured:
            raise ControlError(
                StatusCode.FAILED_PRECONDITION, f"`{name}` is being captured already"
            )
        try:
            while hook.loaded.samples(_SAMPLES_AT_ONCE):
                pass
            lost_before, hook.is_captured = hook.loaded.count(layout.LOST_SAMPLES), True
            hook.loaded.set_captured(True)
            yield pb.CapturedPackets()
            async for message in self._samples(hook):
                message.lost = hook.loaded.count(layout.LOST_SAMPLES) - lost_before
                yield message
        finally:
            hook.loaded.set_captured(False)
            hook.is_captured = False
            if is_own and self._attached.get(name) is hook:
                await asyncio.shield(self.detach(name))

    async def _samples(self, hook: _Attached) -> AsyncIterator[pb.CapturedPackets]:
        reasons: dict[int, str] = {0: ""}
        while (samples := hook.loaded.samples(_SAMPLES_AT_ONCE)) or self._attached.get(
            hook.name
        ) is hook:
            if any(sample.reason not in reasons for sample in samples):
                reasons |= await self._reasons(hook)
            message = pb.CapturedPackets()
            for time, length, reason, outgoing, frame in samples:
                facts = {"time_ns": time, "wire_length": length, "outgoing": bool(outgoing)}
                message.packets.add(frame=frame, reason=reasons.get(reason, "unknown"), **facts)
            if samples:
                yield message
            await asyncio.sleep(0 if len(samples) == _SAMPLES_AT_ONCE else _POLLS)

    def _find(self, name: str) -> _Attached:
        if name not in self._attached:
            hint = did_you_mean(name, self._attached) if self._attached else "There are none."
            raise ControlError(StatusCode.NOT_FOUND, f"there is no hook `{name[:80]}`. {hint}")
        return self._attached[name]

    def _check_subject(self, spec: pb.HookSpec) -> None:
        if spec.deployment:
            self._node.find(spec.deployment)
            return
        try:
            check_interface(spec.interface, loopback_too=True)
        except LateenError as error:
            is_known = spec.interface in dict(socket.if_nameindex()).values()
            code = StatusCode.FAILED_PRECONDITION if is_known else StatusCode.NOT_FOUND
            raise ControlError(code, str(error)) from None

    def _place(self, hook: LoadedHook, spec: pb.HookSpec) -> hook_sites.Detach:
        if spec.deployment:
            return hook_sites.on_deployment(hook, self._node.pins, spec.deployment)
        if spec.at == "xdp":
            return hook_sites.at_xdp(hook, self._node.pins, spec.interface)
        return hook_sites.at_tc(hook, spec.interface)

    def _remove(self, hook: _Attached) -> None:
        if self._attached.pop(hook.name, None):
            hook.sweeper.cancel()
            hook.detach()

    async def _tell_runner(self, deployment: str) -> None:
        if deployment:
            await self._node.find(deployment).ask(Runner.observe, self.observe(deployment))

    async def _reasons(self, hook: _Attached) -> dict[int, str]:
        with suppress(ControlError):
            if hook.spec.deployment:
                status = await self._node.find(hook.spec.deployment).ask(Runner.status, False)
                return {reason_number(reason): reason for reason in status.counters.drops}
        return {}


async def _sweep(hook: LoadedHook) -> None:
    while True:
        await asyncio.sleep(_SWEEPS)
        await asyncio.to_thread(hook.expire)
