"""What the daemon can ask of a runner."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.errors import ControlError
from controlplane.recipes import Recipe, nids_in
from controlplane.runner import counts
from controlplane.runner.blueprint import Blueprint
from controlplane.runner.channel import Handover
from controlplane.runner.episodes import Episodes
from controlplane.runner.health import HealthChecker
from controlplane.runner.policies import Policies
from controlplane.runner.succession import Succession
from controlplane.runner.traffic import Traffic
from controlplane.tables import requests
from controlplane.tables.store import Store
from controlplane.users_code import report_of
from dataplane.compiler.pipeline import compile_nf
from dataplane.targets.gate.gate import REASONS
from dataplane.targets.soft.arena import Arena
from dataplane.targets.soft.durable.engine import DurableEngine
from dataplane.targets.xdp.pins import Pins
from dataplane.targets.xdp.stations import Stations

if TYPE_CHECKING:
    from controlplane.runner.defence import Defence
    from controlplane.runner.nic import Nic

#: Takes an event's kind and message.
Tell = Callable[[str, str], None]

#: Seconds between rounds of chores: without ports, with them, and in overload or on guard.
_SELDOM, _OFTEN, _URGENTLY = 1, 0.1, 0.02


class Runner:
    """The daemon calls `build`, `prepare`, `take_over` and `start`, and then anything else."""

    def __init__(self, tell: Tell, controller: int) -> None:
        self._tell = tell
        self._controller = controller
        self._is_running = False
        self._device: Any = None
        self._nic: Nic | None = None
        self._episodes: Episodes | None = None
        self._defence: Defence | None = None

    def build(self, spec: pb.Spec, scratch: Path) -> int:
        """Run the NF's `__init__`, and check its code. Return the memory that it needs."""
        _unpack(spec.function, scratch)
        self._spec, self._scratch = spec, scratch
        self._recipe = Recipe(spec.function.name, json.loads(spec.settings_json))
        self._nf = self._recipe.build()
        if nids := nids_in(self._nf):
            from controlplane.runner.defence import Defence

            self._defence = Defence(nids, spec, self._tell)
        self._program = compile_nf(self._nf, durable=True)
        self._blueprint = Blueprint(spec, self._nf, self._program)
        return Arena(self._program).size + self._blueprint.memory

    def build_hook(self, spec: pb.HookSpec, scratch: Path) -> Any:
        """In place of all the rest."""
        from controlplane.monitor.building import build

        _unpack(spec.function, scratch)
        return build(spec)

    def prepare(self, home: Path, receivers: list[int]) -> list[str]:
        """Do all that can be done while the last version still runs. Return any warnings."""
        self._home = home
        self._traffic = Traffic(self._spec.wiring, receivers, self._controller, self._tell)
        self._succession = succession = Succession(home, self._scratch, self._tell)
        pump = self._traffic.pump
        self._engine = DurableEngine(
            self._nf, self._program, succession.seed(), succession.new_file, pump.call
        )
        if receivers or succession.has_file:
            self._engine.claim_memory()
        self._nic = self._blueprint.start(self._engine, pump, home, self._tell)
        self._traffic.serve(self._engine, self._nic)
        self._store = Store(self._engine, pump.held, home, succession.set_aside)
        self._health = HealthChecker(self._nf, self._tell, self._mirror)
        warnings = self._traffic.warnings(self._recipe.settings)
        return [*warnings, *(self._nic.warnings if self._nic else ())]

    def take_over(self, handover: Handover | None, may_lose: bool) -> list[str]:
        """Without a handover, the last runner has died. No sound file changes yet."""
        self._handover, self._is_update = handover or Handover(), handover is not None
        self._policies = Policies(self._home, self._succession.set_aside)
        warnings = self._succession.inherit(
            self._engine, self._store, is_whole=self._is_update, may_lose=may_lose
        )
        self._health.take_over(self._handover.health)
        if self._nic:
            resident = self._succession.resident | self._handover.resident
            self._nic.begin(self._succession.former, resident, self._handover.pinned)
        return warnings

    def start(self, is_observed: bool) -> None:
        succession, traffic, ports = self._succession, self._traffic, self._nic and self._nic.ports
        succession.commit()
        traffic.listen(self._handover)
        self._apply_policies()
        self.observe(is_observed)
        succession.withdraw_from_all_but([p.interface for p in self._spec.wiring.ports if ports])
        if ports and traffic.network:
            ports.take_over(traffic.network, traffic.pump, succession.file)
        if self._is_update and (legacy := succession.legacy):
            traffic.tally.update(counts.of_nic(legacy.counts(), legacy.ports))
        if traffic.doorkeeper:
            self._episodes = Episodes(
                traffic.doorkeeper,
                lambda: counts.drops_in(traffic.counts()),
                self._tell,
                self._handover.overload,
            )
        if self._defence:
            self._defence.start(self._engine, self._nic, self._handover.defence)
            traffic.escort = self._defence.escort
        traffic.start()
        self._health.start()
        self._is_running = True

    def tidy(self) -> None:
        self._store.tidy()
        self._succession.tidy()

    def pause(self) -> Handover:
        self._is_running = False
        handover = self._traffic.pause()
        handover.health = self._health.results()
        handover.defence = self._defence and self._defence.memory()
        if self._episodes:
            handover.overload = self._episodes.describe(detailed=True)
        if self._nic:
            self._nic.pause()
            handover.tally += self._nic.parting_counts()
            handover.resident, handover.pinned = self._nic.holdings()
        return handover

    def resume(self) -> None:
        if self._nic:
            self._nic.resume()
        self._traffic.resume()
        self._is_running = True

    def stop(self) -> None:
        """Leave the state file fit for a restart of the machine."""
        self.pause()
        self._engine.sync()

    def do_chores(self) -> float:
        """Return the seconds until it should next be called."""
        if not self._is_running:
            return _SELDOM
        self._traffic.keep_time()
        is_urgent = bool(self._traffic.doorkeeper and self._traffic.doorkeeper.level)
        if self._nic:
            self._nic.do_chores(self._traffic.counts, is_urgent=is_urgent)
        if self._defence:
            self._defence.do_chores()
        if self._episodes is None:
            return _SELDOM
        self._episodes.follow()
        return _URGENTLY if self._defence or (is_urgent and self._nic) else _OFTEN

    def observe(self, is_observed: bool) -> None:
        """Whether the deployment has hooks, to which the host must show its packets."""
        shower = None
        if is_observed:
            from dataplane.targets.hooks.showing import Shower

            shared = Stations(Pins(self._home.parents[1]).of_deployment(self._home.name))
            shower = Shower(shared, [*self._engine.reasons, *REASONS])
        self._traffic.show_packets_to(shower)

    def status(self, detailed: bool) -> pb.Deployment:
        status = self._traffic.status()
        status.resizes = self._engine.resizes
        status.tables.extend(requests.describe(self._store, detailed=detailed))
        status.backends.extend(self._health.backends())
        status.overload.CopyFrom(self.overload(False))
        if self._defence:
            status.defence.CopyFrom(self._defence.describe(detailed=False))
        if self._nic:
            status.residency.CopyFrom(self._nic.describe())
        return status

    def report(self) -> pb.Report:
        with self._whole_state():
            return pb.Report(tables_json=json.dumps(report_of(self._nf)))

    def read(self, request: pb.ReadEntriesRequest) -> pb.ReadEntriesResponse:
        with self._whole_state():
            return requests.read(self._store, request, self._nic.places_of if self._nic else None)

    def write(self, request: pb.WriteEntriesRequest) -> pb.WriteEntriesResponse:
        with self._whole_state():
            return requests.write(self._store, request)

    def inject(self, request: pb.InjectRequest) -> pb.InjectResponse:
        return self._traffic.inject(request)

    def packet_out(self, port: int, frame: bytes) -> None:
        self._traffic.packet_out(port, frame)

    def p4(self, method: str, *arguments: Any) -> Any:
        if self._device is None:
            # Its messages take time and memory, which most deployments can save.
            from controlplane.p4runtime.device import Device

            self._device = Device(self._program.name, self._store)
        with self._whole_state():
            return getattr(self._device, method)(*arguments)

    def residency(self, policy: str | None = None) -> pb.Residency:
        nic = self._needed_nic()
        if policy is not None:
            self._policies.set_residency(policy)
            self._apply_policies()
        return nic.describe()

    def move(self, request: pb.MoveEntriesRequest) -> pb.Residency:
        keys = requests.rows_of(
            self._store.view(request.table).schema, request.keys, keys_only=True
        )
        self._needed_nic().move(request.table, request.move, keys)
        return self.residency()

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

    def defence(self) -> pb.Defence:
        return self._needed_defence().describe(detailed=True)

    def lift_rules(self, request: pb.LiftRulesRequest) -> pb.LiftRulesResponse:
        return self._needed_defence().lift(request)

    def _apply_policies(self) -> None:
        if self._traffic.doorkeeper:
            self._traffic.doorkeeper.set_policy(**self._policies.overload.for_the_gate())
        if self._nic:
            self._nic.residency.choose(self._policies.residency)

    def _needed_nic(self) -> "Nic":
        if self._nic is None:
            message = f"`{self._home.name}` has no NIC tier. Give it --target xdp, nfp or doca."
            raise ControlError(StatusCode.FAILED_PRECONDITION, message)
        return self._nic

    def _needed_defence(self) -> "Defence":
        if self._defence is None:
            raise ControlError(StatusCode.FAILED_PRECONDITION, f"`{self._home.name}` has no nids")
        return self._defence

    @contextmanager
    def _whole_state(self) -> Iterator[None]:
        """Within it, the host has the NIC's changes. After it, the NIC has the host's."""
        if self._nic:
            self._nic.tier.write_back()
        try:
            yield
        finally:
            self._mirror()

    def _mirror(self) -> None:
        if self._nic:
            self._nic.mirror()


def _unpack(function: pb.Function, scratch: Path) -> None:
    for name, content in function.files.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_bytes(content)
    os.chdir(scratch)
