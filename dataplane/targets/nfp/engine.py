"""The nfp target in a replay."""

from dataplane.compiler import ir
from dataplane.language.function import NetworkFunction
from dataplane.native.library import call_directly
from dataplane.planner.device import DEFAULT_DEVICES, Device, built_in
from dataplane.planner.greedy import Limits, greedy
from dataplane.planner.layout import Layout
from dataplane.targets.nfp.tier import NfpTier
from dataplane.targets.offloading import OffloadingEngine
from dataplane.targets.soft.profiling.engine import ProbedEngine


class NfpEngine(ProbedEngine, OffloadingEngine):
    """It starts on the default card, with a layout that needs no knowledge of the traffic."""

    def __init__(
        self, nf: NetworkFunction, program: ir.Program, seed: int, entries: int | None
    ) -> None:
        super().__init__(nf, program, seed)
        device = built_in(DEFAULT_DEVICES["nfp"])
        self.lay_out(device, greedy(self.anatomy, device, Limits(entries=entries)))

    def lay_out(self, device: Device, layout: Layout) -> None:
        """The state stays. The card is a new one, and needs a new manager."""
        self.tier = NfpTier(self, self.anatomy, device, layout, call_directly)
        self._begin(self.tier, self.tier)
