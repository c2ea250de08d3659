"""A deployment on the doca target: the driver, between the ports' rings and the soft target."""

import os
from collections.abc import Callable

from controlplane.api import control_pb2 as pb
from controlplane.planning.nic import NicChoice
from controlplane.runner import counts
from controlplane.runner.channel import Tally
from controlplane.runner.drift import DriftWatch
from controlplane.runner.nic import Nic
from dataplane import LateenError
from dataplane.compiler import ir
from dataplane.ports.batch import Batch
from dataplane.targets.doca.tier import MODEL_INTERFACES, DocaTier, Driver
from dataplane.targets.soft.durable.engine import DurableEngine
from dataplane.targets.xdp.counts import NicCounts

_ON_THE_MODEL = (
    "the daemon has LATEEN_DOCA=model, so this runs on the model of DOCA Flow, and on no card"
)


def driver_for(program: ir.Program, spec: pb.Spec) -> Driver:
    on_model = os.environ.get("LATEEN_DOCA", "").strip().lower() == "model"
    driver = Driver(program, on_model=on_model, has_meters=spec.hardware_meters)
    if not (on_model or spec.wiring.ports):
        raise LateenError("a DOCA device is missing: name its two interfaces with --port")
    return driver


class Switching(Nic):
    tier: DocaTier

    def __init__(
        self,
        driver: Driver,
        choice: NicChoice,
        engine: DurableEngine,
        spec: pb.Spec,
        tell: Callable[[str, str], None],
    ) -> None:
        self._interfaces = [port.interface for port in spec.wiring.ports]
        names = self._interfaces or MODEL_INTERFACES
        tier = DocaTier(driver, engine, choice.entries_of_each, engine.call, names)
        super().__init__(tier, engine, is_live=bool(self._interfaces))
        self.host_code = driver.function("process"), driver.function("advance"), tier.address
        self.drift, self._tell = DriftWatch(choice.expected, tell), tell
        self.warnings = [_ON_THE_MODEL] * bool(driver.model)
        self._restarts = 0

    def replay(self, batch: Batch) -> Tally:
        before = self._replayed()
        self.tier.replay(batch, self.residency)
        return self._replayed() - before

    def live_counts(self) -> Tally:
        if not self.is_live:
            return Tally()
        traffic = [list(port) for port in self.tier.book.traffic]
        return counts.of_nic(NicCounts(traffic, self.tier.drops()), self._interfaces)

    parting_counts = live_counts

    def pause(self) -> None:
        """Only one process can have the ports, so the next version learns its rules anew."""
        super().pause()
        self.tier.run("stop")

    def resume(self) -> None:
        self.tier.start()

    def follow_traffic(self, tally: Callable[[], Tally]) -> None:
        self.tier.run("tidy")
        if (restarts := self.tier.book.restarts) > self._restarts:
            self._restarts = restarts
            self._tell("link", f"DOCA Flow started again: {self.tier.book.problem.decode()}")
        super().follow_traffic(tally)

    def _replayed(self) -> Tally:
        return counts.of_drops(self.tier.drops()) + Tally({counts.ON_NIC: self.tier.completed})
