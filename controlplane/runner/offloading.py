"""A deployment on the xdp target: its NIC tier, from the last version's to the next one's."""

from collections.abc import Callable
from pathlib import Path

from controlplane.api import control_pb2 as pb
from controlplane.runner import counts
from controlplane.runner.channel import Tally
from controlplane.runner.drift import DriftWatch
from controlplane.runner.nic import Nic
from controlplane.runner.nic_ports import NicPorts
from dataplane.bpf.maps import Block
from dataplane.planner.plan import Signs
from dataplane.ports.batch import Batch
from dataplane.targets.soft.durable.engine import DurableEngine
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.pins import Pins
from dataplane.targets.xdp.replayer import Replayer
from dataplane.targets.xdp.tier import XdpTier


class Offloading(Nic):
    """With ports, its program is attached to them. Without, it runs on injected packets."""

    tier: XdpTier

    def __init__(
        self,
        design: Design,
        engine: DurableEngine,
        spec: pb.Spec,
        expected: Signs | None,
        home: Path,
        tell: Callable[[str, str], None],
    ) -> None:
        self.design, self.block = design, Block.create("memory", design.layout.size)
        tier = XdpTier(design, self.block, engine, engine.call)
        super().__init__(tier, engine, is_live=bool(spec.wiring.ports))
        self.drift = DriftWatch(expected, tell)
        self._interfaces = [port.interface for port in spec.wiring.ports]
        if self._interfaces:
            self.ports = NicPorts(design, self.block, spec, Pins(home.parents[1]), home.name, tell)
        else:
            self._replayer = Replayer(design.load({"memory": self.block}), self.tier, engine)
        self.warnings = design.warnings + (self.ports.warnings() if self.ports else [])

    def pause(self) -> None:
        super().pause()
        if self.ports:
            self.ports.pause()

    def resume(self) -> None:
        self.tier.thaw()
        if self.ports:
            self.ports.resume()

    def replay(self, batch: Batch) -> Tally:
        before = self._replayed()
        self._replayer.replay(batch, self.residency)
        return self._replayed() - before

    def live_counts(self) -> Tally:
        if self.ports is None:
            return Tally()
        return counts.of_nic(self.ports.programs.counts(), self._interfaces)

    def describe(self) -> pb.Residency:
        described = super().describe()
        described.xdp_mode = self.ports.mode if self.ports else ""
        return described

    def _replayed(self) -> Tally:
        tally = counts.of_drops(self._replayer.drops())
        tally[counts.ON_NIC] = self._replayer.completed
        return tally
