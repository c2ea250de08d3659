"""What the daemon can ask of a runner."""

import json
import os
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.runner import injection, specs, status
from controlplane.runner.episodes import Episodes
from controlplane.runner.handover import StateHandover
from controlplane.runner.placement import Placement
from controlplane.runner.policies import Policies
from controlplane.runtime.runtime import Handover, Runtime
from controlplane.tables import requests
from controlplane.tables.hooks import BuiltHook
from controlplane.tables.store import Store
from dataplane import LateenError
from dataplane.admission.program import REASONS
from dataplane.bpf.attachment import withdraw
from dataplane.bpf.pins import Pins
from dataplane.bpf.tail_calls import TailCalls
from dataplane.loading.configuration import parse_object
from dataplane.ports import counts
from dataplane.ports.batch import Batch
from dataplane.ports.loop import Emit, PacketLoop
from dataplane.ports.port import kind_of
from dataplane.targets.choice import advice_to_add_nic
from dataplane.targets.site import Site

Result = TypeVar("Result")
#: Seconds between polls of a port that has no descriptor to wait on.
_POLLING = 0.001


class Runner:
    """The daemon calls `unpack`, `build`, `compile`, `prepare`, `take_over` and `start` first."""

    def __init__(self, emit: Emit, packet_ins: int) -> None:
        self._emit, self._packet_ins = emit, socket.socket(fileno=packet_ins)
        self._is_running = False
        self._device: Any = None
        self._episodes: Episodes | None = None

    def unpack(self, function: pb.Function, scratch: Path) -> None:
        self._scratch = scratch
        specs.unpack(function, scratch)

    def build_hook(self, spec: pb.HookSpec) -> BuiltHook:
        """In place of all the rest."""
        from controlplane.runner import hook_building

        return hook_building.build(spec)

    def build(self, spec: pb.Spec, can_attach: bool) -> None:
        """Check the settings, and run the NF's `__init__` and its controller's."""
        self._spec, self._configured = spec, specs.configured(spec, can_attach=can_attach)
        self._runtime = Runtime(self._configured.build(), self._emit, is_deployed=True)

    def compile(self) -> int:
        """Check the NF's code. Return the memory that it needs."""
        self._memory = self._runtime.compile(specs.choice_of(self._spec))
        return self._memory

    def prepare(self, home: Path, reserved: list[int | None], is_restart: bool) -> list[str]:
        """Do all that can be done while the last version still runs. Return any warnings."""
        runtime, loop = self._runtime, self._loop_for(reserved)
        self._home, self._handover = home, StateHandover(home, self._scratch, self._emit)
        file = self._handover.create_file(self._memory, is_restart=is_restart)
        runtime.load(self._handover.seed(), site=Site(loop, home, file))
        if runtime.engine.state is None:
            raise LateenError(f"the {self._spec.target} target keeps no state file to deploy with")
        if loop.ports or self._handover.file.exists():
            runtime.engine.claim_memory()
        self._store = Store(runtime.engine.state, loop.held, home, self._handover.set_aside)
        return [*loop.warnings(self._configured.hosts), *runtime.engine.warnings]

    def take_over(self, handover: Handover | None, may_lose: bool) -> list[str]:
        """Without a handover, the last runner has died. No sound file changes yet."""
        self._is_update, handover = handover is not None, handover or Handover()
        self._policies = Policies(self._home, self._handover.set_aside)
        warnings, handover.holdings = self._handover.import_state(
            self._runtime.engine,
            self._store,
            handover.holdings,
            is_whole=self._is_update,
            may_lose=may_lose,
        )
        self._runtime.begin(self._policies.residency, handover)
        self._overload = handover.overload
        return warnings

    def start(self, is_observed: bool) -> None:
        runtime, leftover = self._runtime, self._handover.leftover
        self._handover.commit(self._store.state)
        self._apply_policies()
        self.observe(is_observed)
        kept = runtime.site.interfaces if runtime.target.is_pinned else []
        runtime.listen()
        withdraw(Pins.of_home(self._home), self._home.name, but=kept)
        runtime.forward()
        if leftover and self._is_update:
            runtime.other_counts += leftover.counts()
        if leftover and not kept:
            leftover.forget()
        if runtime.admission:
            self._episodes = Episodes(runtime.admission, self._drops, self._emit, self._overload)
        self._is_running = True

    def tidy(self) -> None:
        self._store.tidy()
        self._handover.tidy()

    def pause(self) -> Handover:
        self._is_running = False
        handover = self._runtime.pause()
        handover.overload = self._episodes and self._episodes.describe(detailed=True)
        return handover

    def resume(self) -> None:
        self._runtime.resume()
        self._is_running = True

    def stop(self, keeps_state: bool) -> None:
        """What it keeps is fit for a restart of the machine."""
        self.pause()
        if keeps_state:
            self._store.state.sync()

    def work_until_readable(self, requests: int) -> None:
        """Run the periodic tasks, and a packet loop that is not compiled, until a request comes."""
        ready: dict[int, int] = {}
        while requests not in ready:
            waited, seconds = self._work() if self._is_running else ([], None)
            poll = select.poll()
            for descriptor in (requests, *waited):
                poll.register(descriptor, select.POLLIN)
            ready = dict(poll.poll(None if seconds is None else 1000 * seconds))

    def observe(self, is_observed: bool) -> None:
        """Whether the deployment has hooks, to which the host must show its packets."""
        tap = None
        if is_observed:
            from dataplane.hooks.tap import HookTap

            shared = TailCalls(Pins.of_home(self._home).of_deployment(self._home.name))
            tap = HookTap(shared, [*self._runtime.engine.reasons, *REASONS])
        self._runtime.show_packets_to(tap)

    def status(self, detailed: bool) -> pb.Deployment:
        self._runtime.keep_time()
        described = status.describe(self._runtime, self._spec.wiring)
        described.tables.extend(requests.describe(self._store, detailed=detailed))
        described.overload.CopyFrom(self.overload(False))
        return described

    def report(self) -> pb.Report:
        return pb.Report(tables_json=json.dumps(self._runtime.report()))

    def call(self, command: str, arguments_json: str) -> str:
        arguments = parse_object("arguments_json", arguments_json)
        with self._runtime.whole_state():
            return self._runtime.controllers.call(command, arguments)

    def read(self, request: pb.ReadEntriesRequest) -> pb.ReadEntriesResponse:
        places_of = self._placement().places_of if self._runtime.tier else None
        with self._runtime.whole_state():
            return requests.read(self._store, request, places_of)

    def write(self, request: pb.WriteEntriesRequest) -> pb.WriteEntriesResponse:
        with self._runtime.whole_state():
            return requests.write(self._store, request)

    def inject(self, request: pb.InjectRequest) -> pb.InjectResponse:
        response, packet_ins = injection.inject(self._runtime, request)
        self._send_packet_ins(packet_ins)
        return response

    def packet_out(self, port: int, frame: bytes) -> None:
        """Port 0 is the NF. What it forwards returns to the controller."""
        loop = self._runtime.loop
        if port > len(loop.ports):
            raise LateenError(f"`egress_port` is from 0 to {len(loop.ports)}, not {port}")
        if port == 0:
            response = self.inject(pb.InjectRequest(frames=[frame]))
            self._send_packet_ins([] if response.verdicts[0] else [response.frames[0]])
            return
        self._runtime.other_counts[counts.PACKETS] += 1
        if loop.send(port - 1, [frame]):
            raise ControlError(StatusCode.ABORTED, "cannot send: the port would not take it")

    def on_device(self, method: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
        """Call a method of the P4Runtime device."""
        if self._device is None:
            # Its messages take time and memory, which most deployments can save.
            from controlplane.p4runtime.device import Device

            self._device = Device(self._runtime.engine.program.name, self._store)
        with self._runtime.whole_state():
            return method(self._device, *arguments)

    def residency(self, policy: str | None) -> pb.Residency:
        self._placement()
        if policy is not None:
            self._policies.set_residency(policy)
            self._apply_policies()
        return status.residency(self._runtime)

    def move(self, request: pb.MoveEntriesRequest) -> pb.Residency:
        schema = self._store.view(request.table).schema
        keys = requests.rows_of(schema, request.keys, keys_only=True)
        self._placement().move(request.table, request.move, keys)
        return self.residency(None)

    def overload(self, detailed: bool) -> pb.Overload:
        overload = pb.Overload(level=pb.Overload.CALM)
        if self._episodes:
            overload = self._episodes.describe(detailed=detailed)
        overload.policy_json = self._policies.overload.model_dump_json() if detailed else ""
        return overload

    def set_overload(self, request: pb.SetOverloadPolicyRequest) -> pb.Overload:
        whole = request.policy_json if request.HasField("policy_json") else None
        self._policies.set_overload(whole, request.patch_json)
        self._apply_policies()
        return self.overload(True)

    def _loop_for(self, reserved: list[int | None]) -> PacketLoop:
        ports = []
        for named, descriptor in zip(self._spec.wiring.ports, reserved, strict=True):
            kind, address = kind_of(named.interface)
            held = None if descriptor is None else socket.socket(fileno=descriptor)
            ports.append(kind(address, held))
        make = ports[0].loop() if ports else PacketLoop
        return make(
            ports, self._emit, self._packet_ins.fileno(), is_routed=self._spec.wiring.routed
        )

    def _work(self) -> tuple[list[int], float]:
        """Return the descriptors to wait on, and for how many seconds at most."""
        runtime, loop = self._runtime, self._runtime.loop
        is_woken = False
        with suppress(BlockingIOError):
            is_woken = bool(os.eventfd_read(runtime.wakeups))
        seconds = runtime.run_periodic_tasks(is_woken=is_woken)
        self._handover.clock.note_steps()
        if self._episodes:
            self._episodes.follow()
        if loop.is_compiled:
            return [runtime.wakeups], seconds
        descriptors = [port.fileno() for port in loop.ports]
        seconds = 0 if loop.poll(self._process) else _POLLING if None in descriptors else seconds
        return [runtime.wakeups, *(each for each in descriptors if each is not None)], seconds

    def _process(self, port: int, batch: Batch) -> None:
        self._runtime.process(batch)
        self._send_packet_ins(injection.packet_ins(self._runtime, batch), port + 1)

    def _send_packet_ins(self, frames: list[bytes], port: int = 0) -> None:
        for frame in frames:
            try:
                self._packet_ins.send(bytes([port]) + frame[:0xFFFF], socket.MSG_DONTWAIT)
            except OSError:
                self._runtime.other_counts[counts.LOST_PACKET_INS] += 1

    def _drops(self) -> dict[str, int]:
        return counts.drops_in(self._runtime.counts())

    def _apply_policies(self) -> None:
        if self._runtime.admission:
            self._runtime.admission.set_policy(**self._policies.overload.parameters())
        if self._runtime.residency:
            self._runtime.residency.choose(self._policies.residency)

    def _placement(self) -> Placement:
        if self._runtime.residency is None:
            message = f"`{self._home.name}` has no NIC tier. {advice_to_add_nic()}"
            raise ControlError(StatusCode.FAILED_PRECONDITION, message)
        return Placement(self._runtime.residency, self._store.state)
