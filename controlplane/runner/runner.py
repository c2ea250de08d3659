"""What the daemon can ask of a runner."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from controlplane.api import control_pb2 as pb
from controlplane.recipes import Recipe
from controlplane.runner.channel import Handover
from controlplane.runner.health import HealthChecker
from controlplane.runner.succession import Succession
from controlplane.runner.traffic import Traffic
from controlplane.tables import requests
from controlplane.tables.store import Store
from controlplane.users_code import report_of
from dataplane.compiler.pipeline import compile_nf
from dataplane.targets.soft.arena import Arena
from dataplane.targets.soft.durable.engine import DurableEngine

#: Takes an event's kind and message.
Tell = Callable[[str, str], None]


class Runner:
    """The daemon calls `build`, `prepare`, `take_over` and `start`, and then anything else."""

    def __init__(self, tell: Tell, controller: int) -> None:
        self._tell = tell
        self._controller = controller
        self._is_running = False
        self._device: Any = None

    def build(self, spec: pb.Spec, scratch: Path) -> int:
        """Run the NF's `__init__`, and check its code. Return the memory that it needs."""
        for name, content in spec.function.files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(content)
        os.chdir(scratch)
        self._spec, self._scratch = spec, scratch
        self._recipe = Recipe(spec.function.name, json.loads(spec.settings_json))
        self._nf = self._recipe.build()
        self._program = compile_nf(self._nf, durable=True)
        return Arena(self._program).size

    def prepare(self, home: Path, receivers: list[int]) -> list[str]:
        """Do all that can be done while the last version still runs. Return any warnings."""
        self._traffic = Traffic(self._spec.wiring, receivers, self._controller, self._tell)
        self._succession = succession = Succession(home, self._scratch, self._tell)
        pump = self._traffic.pump
        self._engine = DurableEngine(
            self._nf, self._program, succession.seed(), succession.new_file, pump.call
        )
        if receivers or succession.has_file:
            self._engine.claim_memory()
        self._store = Store(self._engine, pump.held, home, succession.set_aside)
        self._health = HealthChecker(self._nf, self._tell)
        return self._traffic.warnings(self._recipe.settings)

    def take_over(self, handover: Handover | None, may_lose: bool) -> list[str]:
        """Without a handover, the last runner has died. Nothing on disk changes yet."""
        self._handover = handover or Handover()
        warnings = self._succession.inherit(
            self._engine, self._store, is_whole=handover is not None, may_lose=may_lose
        )
        self._health.take_over(self._handover.health)
        return warnings

    def start(self) -> None:
        self._succession.commit()
        self._traffic.start(self._engine, self._handover)
        self._health.start()
        self._is_running = True

    def tidy(self) -> None:
        self._store.tidy()
        self._succession.tidy()

    def pause(self) -> Handover:
        self._is_running = False
        handover = self._traffic.pause()
        handover.health = self._health.results()
        return handover

    def resume(self) -> None:
        self._traffic.resume()
        self._is_running = True

    def stop(self) -> None:
        """Leave the state file fit for a restart of the machine."""
        self.pause()
        self._engine.sync()

    def idle(self) -> None:
        if self._is_running:
            self._traffic.keep_time()

    def status(self, detailed: bool) -> pb.Deployment:
        status = self._traffic.status()
        status.resizes = self._engine.resizes
        status.tables.extend(requests.describe(self._store, detailed=detailed))
        status.backends.extend(self._health.backends())
        return status

    def report(self) -> pb.Report:
        return pb.Report(tables_json=json.dumps(report_of(self._nf)))

    def read(self, request: pb.ReadEntriesRequest) -> pb.ReadEntriesResponse:
        return requests.read(self._store, request)

    def write(self, request: pb.WriteEntriesRequest) -> pb.WriteEntriesResponse:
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
        return getattr(self._device, method)(*arguments)
