"""What the daemon can ask of a runner."""

import gc
import json
import os
import select
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.runner import injection, specs, status
from controlplane.runner.episodes import Episodes
from controlplane.runner.handover import StateHandover
from controlplane.runner.live_tracing import LiveTracer
from controlplane.runner.p4runtime import P4Runtime
from controlplane.runner.placement import Placement
from controlplane.runner.policies import Policies
from controlplane.runner.reconfiguring import LiveSettings
from controlplane.runner.relaying import Relay
from controlplane.runner.replication import Replication
from controlplane.runtime.runtime import Handover, Runtime
from controlplane.tables import requests
from controlplane.tables.flushing import flush
from controlplane.tables.hooks import BuiltHook
from controlplane.tables.mirrored import mirrored
from controlplane.tables.store import Store
from dataplane import LateenError, NoRoomError
from dataplane.admission.program import REASONS
from dataplane.bpf.attachment import withdraw
from dataplane.bpf.pins import Pins
from dataplane.bpf.tail_calls import TailCalls
from dataplane.language.live import reusing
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

    def __init__(
        self,
        emit: Emit,
        send: Callable[..., None],
        packet_ins: int,
        start_another: Callable[[int, int], None],
    ) -> None:
        self._send = send
        self._replication: Replication | None = None
        self._tracer: LiveTracer | None = None
        self._start_another, self._to_close = start_another, ExitStack()
        self._emit, self._packet_ins = emit, socket.socket(fileno=packet_ins)
        self._to_close.callback(self._packet_ins.close)
        self._is_running = False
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
        with reusing({}) as self._checked:
            self._spec, self._configured = spec, specs.configured(spec, can_attach=can_attach)
        self._runtime = Runtime(self._configured.build(), self._emit, is_deployed=True)
        self._to_close.callback(os.close, self._runtime.wakeups)

    def compile(self) -> int:
        """Check the NF's code. Return the memory that it needs."""
        self._memory = self._runtime.compile(specs.choice_of(self._spec)) * self._shards
        self._live = LiveSettings(
            self._runtime, self._spec.settings_json, self._configured, self._checked
        )
        return self._memory

    def fill_cache(self) -> None:
        """In place of `prepare`, for another runner that will start at once."""
        self._loop_kind.prepare()
        self._runtime.load(0, self._shards)

    def start_another(self) -> None:
        """In this process. The daemon has just sent its sockets."""
        self._start_another(*socket.recv_fds(self._packet_ins, 1, 2, socket.MSG_CMSG_CLOEXEC)[1])

    def close(self) -> None:
        """Another runner goes on in this process."""
        self._to_close.close()

    def prepare(
        self, home: Path, reserved: dict[str, list[int]], is_restart: bool, seed: int | None
    ) -> list[str]:
        """Do all that can be done while the last version still runs. Return any warnings.

        A standby has the `seed` of the deployment that it follows.
        """
        runtime, loop = self._runtime, self._loop_for(reserved)
        self._to_close.callback(loop.close)
        self._home, self._handover = home, StateHandover(home, self._scratch, self._emit)
        file = self._handover.create_file(self._memory, is_restart=is_restart)
        self._to_close.callback(os.close, file)
        runtime.load(
            self._handover.seed() if seed is None else seed, self._shards, Site(loop, home, file)
        )
        if runtime.engine.state is None:
            raise LateenError(f"the {self._spec.target} target keeps no state file to deploy with")
        if loop.ports or seed is not None or self._handover.file.exists():
            runtime.engine.claim_memory()
        self._store = Store(runtime.engine.state, loop.held, home, self._handover.set_aside)
        self._relay = Relay(runtime, self._send)
        self._p4runtime = P4Runtime(runtime, self._store, self._relay, home, self._packet_ins)
        warnings = [*loop.warnings(self._configured.hosts), *runtime.engine.warnings]
        if loop.workers < self._spec.workers:
            warnings.append("it runs on one worker: only kernel and DPDK ports have more queues")
        elif reason := runtime.engine.one_worker_because:
            warnings.append(f"its workers take turns at one copy of its state, because {reason}")
        return warnings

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
        self._to_close.callback(self._runtime.controllers.stop_once)
        self._overload = handover.overload
        return warnings

    def start(self, is_observed: bool, is_watched: bool) -> None:
        self._relay.is_watched = is_watched
        self._p4runtime.start()
        runtime, leftover = self._runtime, self._handover.leftover
        self._handover.commit(self._store.state)
        self._apply_policies()
        self.observe(is_observed)
        kept = runtime.site.interfaces if runtime.target.is_pinned else []
        withdraw(Pins.of_home(self._home), self._home.name, but=kept)
        runtime.listen()
        runtime.forward()
        if leftover and self._is_update:
            runtime.other_counts += leftover.counts()
        if leftover and not kept:
            leftover.forget()
        if runtime.admission:
            self._episodes = Episodes(runtime.admission, self._drops, self._emit, self._overload)
        self._is_running = True

    def has_live_settings(self) -> bool:
        return self._live.are_there

    def read_settings(self, whole_json: str | None, patch_json: str) -> bool:
        """As an update gives them. Return whether `reconfigure` may be able to take them."""
        return self._live.read(whole_json, patch_json)

    def reconfigure(self) -> pb.Change:
        """Take in the settings that it has read. If they do not fit, nothing has `changed`."""
        try:
            change = pb.Change(changed=True, pause_seconds=self._live.apply(self._store))
        except NoRoomError as error:
            change = pb.Change(warnings=[f"it was compiled anew, because {error}"])
        finally:
            self._handover.describe_anew(self._runtime.engine, self._store.state)
            if self._replication:
                self._replication.note_new_description()
        if change.changed and self._spec.wiring.routed:
            change.warnings.extend(self._runtime.loop.warnings(self._live.hosts))
        return change

    def tidy(self) -> None:
        self._store.tidy()
        self._handover.tidy()
        # Now, or what compiling left would delay the first change of settings.
        gc.collect()

    def pause(self, ends_flows: bool = False) -> Handover:
        self._is_running = False
        handover = self._runtime.pause(ends_flows=ends_flows)
        handover.overload = self._episodes and self._episodes.describe(detailed=True)
        return handover

    def resume(self) -> None:
        self._runtime.resume()
        self._is_running = True

    def stop(self, keeps_state: bool) -> None:
        """What it keeps is fit for a restart of the machine."""
        self.pause(ends_flows=not keeps_state)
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

    def watch_records(self, queue: str | None) -> None:
        """None once the last stream has ended."""
        if queue is not None:
            self._relay.check(queue)
        self._relay.is_watched = queue is not None

    def replicate(self, standby: int) -> tuple[bytes, bool]:
        """Its next message, and whether it is then up to date."""
        self._replication = self._replication or Replication(self._store.state, self._home)
        replica = self._replication.next_for(standby)
        return replica.SerializeToString(), replica.complete_as_of_ns != 0

    def stop_replicating(self, standby: int) -> None:
        if self._replication:
            self._replication.forget(standby)

    def mirrored_tables(self, mirror: Path, detailed: bool) -> list[pb.Table]:
        return requests.describe(mirrored(self._store, mirror), detailed=detailed)

    def trace(self, request: pb.TracePacketsRequest | None, count: int) -> list[pb.TracedPacket]:
        """Begin or go on, and return those so far. Without a request, end."""
        if request is None:
            if self._tracer:
                self._tracer.close()
            self._tracer = None
            return []
        self._tracer = self._tracer or LiveTracer(self._runtime, request, count)
        return self._tracer.take()

    def read(
        self, request: pb.ReadEntriesRequest, mirror: Path | None = None
    ) -> pb.ReadEntriesResponse:
        if mirror:
            return requests.read(mirrored(self._store, mirror), request, None)
        self._runtime.keep_time()
        places_of = self._placement().places_of if self._runtime.tier else None
        with self._runtime.whole_state():
            return requests.read(self._store, request, places_of)

    def write(self, request: pb.WriteEntriesRequest) -> pb.WriteEntriesResponse:
        with self._runtime.whole_state():
            return requests.write(self._store, request)

    def flush(self, request: pb.FlushEntriesRequest) -> pb.FlushEntriesResponse:
        with self._runtime.whole_state():
            return pb.FlushEntriesResponse(
                flushed=flush(self._store, request.table, request.filter)
            )

    def inject(self, request: pb.InjectRequest) -> pb.InjectResponse:
        response, packet_ins = injection.inject(self._runtime, request, self._run)
        self._p4runtime.packets_in(packet_ins)
        return response

    def packet_out(self, message: bytes) -> None:
        self._p4runtime.packet_out(message, self._run)

    def on_device(self, call: Callable[[Any], Result]) -> Result:
        """Call a method of the P4Runtime device."""
        with self._runtime.whole_state():
            return call(self._p4runtime.device())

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

    @property
    def _loop_kind(self) -> type[PacketLoop]:
        ports = specs.wiring_of(self._spec).ports
        return kind_of(ports[0].interface)[0].loop() if ports else PacketLoop

    @property
    def _shards(self) -> int:
        """The parts that its state should be split into."""
        workers = self._spec.workers if self._loop_kind.splits_state else 1
        return self._runtime.target.shards_for(workers or 1)

    def _loop_for(self, reserved: dict[str, list[int]]) -> PacketLoop:
        ports, spec = [], self._spec
        for named in specs.wiring_of(spec).ports:
            kind, address = kind_of(named.interface)
            sockets = [socket.socket(fileno=each) for each in reserved[named.interface]]
            ports.append(port := kind(address, sockets[0] if sockets else None))
            port.role = named.role
            for further in sockets[1:]:
                port.add_queue(further)
        return self._loop_kind(
            ports,
            self._emit,
            self._packet_ins.fileno(),
            is_routed=spec.wiring.routed,
            workers=spec.workers or 1,
        )

    def _work(self) -> tuple[list[int], float]:
        """Return the descriptors to wait on, and for how many seconds at most."""
        runtime, loop = self._runtime, self._runtime.loop
        is_woken = False
        with suppress(BlockingIOError):
            is_woken = bool(os.eventfd_read(runtime.wakeups))
        if self._tracer and self._tracer.work():
            return [runtime.wakeups], _POLLING
        seconds = runtime.run_periodic_tasks(is_woken=is_woken)
        seconds = self._p4runtime.watch(self._send, seconds)
        self._handover.clock.note_steps()
        if self._episodes:
            self._episodes.follow()
        if loop.is_compiled:
            return [runtime.wakeups], seconds
        descriptors = [port.fileno() for port in loop.ports]
        seconds = 0 if loop.poll(self._process) else _POLLING if None in descriptors else seconds
        return [runtime.wakeups, *(each for each in descriptors if each is not None)], seconds

    def _process(self, port: int, batch: Batch) -> None:
        self._runtime.process_whole(batch, self._run)
        self._p4runtime.packets_in(injection.packet_ins(self._runtime, batch), port + 1)

    def _run(self, batch: Batch) -> None:
        if self._tracer:
            self._tracer.run(self._runtime.run, batch)
        else:
            self._runtime.run(batch)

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
