"""The xdp target in a replay."""

from collections import Counter

from dataplane.bpf.maps import Block
from dataplane.bpf.syscall import check_privileges
from dataplane.compiler import ir
from dataplane.language.function import NetworkFunction
from dataplane.native.library import call_directly
from dataplane.ports.batch import Batch
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.tier import Offloading, Welcome
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.replayer import Replayer
from dataplane.targets.xdp.tier import XdpTier


class XdpEngine(SoftEngine, Offloading):
    def __init__(
        self, nf: NetworkFunction, program: ir.Program, seed: int, entries: int | None
    ) -> None:
        check_privileges()
        design = Design(program, entries)
        block = Block.create("memory", design.layout.size)
        loaded = design.load({"memory": block})
        super().__init__(nf, program, seed)
        self.tier = tier = XdpTier(design, block, self, call_directly)
        self._replayer = Replayer(loaded, tier, self)
        self.warnings, self.shelves = design.warnings, tier.shelves
        self.manager = Welcome(self.shelves)
        tier.begin()

    def process(self, batch: Batch) -> None:
        self._replayer.process(batch, self.manager)

    def drops(self) -> dict[str, int]:
        return dict(Counter(super().drops()) + Counter(self._replayer.drops()))

    @property
    def completed_on_nic(self) -> int:
        return self._replayer.completed
