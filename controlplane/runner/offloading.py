"""A deployment on the xdp target: its NIC tier, from the last version's to the next one's."""

import time
from collections.abc import Callable
from pathlib import Path

from controlplane.api import control_pb2 as pb
from controlplane.runner import counts
from controlplane.runner.channel import Tally
from controlplane.runner.nic import Nic
from controlplane.runner.nic_ports import NicPorts
from dataplane.ports.batch import Batch
from dataplane.targets.soft.durable.engine import DurableEngine
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.pins import Pins
from dataplane.targets.xdp.replayer import Replayer

#: Seconds between reviews, as a rule and in overload, and between copies of the NIC's changes.
_REVIEWS, _URGENT_REVIEWS, _WRITE_BACKS = 0.1, 0.02, 5


class Offloading(Nic):
    """With ports, its program is attached to them. Without, it runs on injected packets."""

    def __init__(
        self,
        design: Design,
        engine: DurableEngine,
        spec: pb.Spec,
        home: Path,
        tell: Callable[[str, str], None],
    ) -> None:
        super().__init__(design, engine)
        self._interfaces = [port.interface for port in spec.wiring.ports]
        self._reviewed = self._written_back = time.monotonic()
        self.ports = None
        if self._interfaces:
            self.ports = NicPorts(self, spec, Pins(home.parents[1]), home.name, tell)
        else:
            self._replayer = Replayer(design.load({"memory": self.block}), self.tier, engine)
        self.warnings = design.warnings + (self.ports.warnings() if self.ports else [])

    def pause(self) -> None:
        self.tier.write_back()
        if self.ports:
            self.ports.pause()

    def resume(self) -> None:
        self.tier.thaw()
        if self.ports:
            self.ports.resume()

    def replay(self, batch: Batch) -> Tally:
        """Without ports. Return what the host has not counted."""
        before = self._replayed()
        self._replayer.process(batch, self.residency)
        return self._replayed() - before

    def do_chores(self, *, is_urgent: bool) -> None:
        now = time.monotonic()
        if now - self._reviewed >= max(
            self.residency.rest, _URGENT_REVIEWS if is_urgent else _REVIEWS
        ):
            self._reviewed = now
            if self.ports:
                self.residency.review(self._engine.now)
        if now - self._written_back >= _WRITE_BACKS:
            self._written_back = now
            self.tier.write_back()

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
