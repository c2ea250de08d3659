"""The doca target in a replay: the generated driver, on the model of DOCA Flow."""

from collections import Counter

from dataplane.compiler import ir
from dataplane.language.function import NetworkFunction
from dataplane.native.library import call_directly
from dataplane.ports.batch import Batch
from dataplane.targets.doca.tier import DocaTier, Driver
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.tier import Offloading, Welcome


class DocaEngine(SoftEngine, Offloading):
    def __init__(
        self,
        nf: NetworkFunction,
        program: ir.Program,
        seed: int,
        entries: int | None,
        *,
        has_meters: bool = False,
    ) -> None:
        driver = Driver(program, on_model=True, has_meters=has_meters)
        super().__init__(nf, program, seed)
        self.tier = DocaTier(driver, self, entries, call_directly)
        self.shelves = self.tier.shelves
        self.manager = Welcome(self.shelves)
        self.tier.begin()

    def process(self, batch: Batch) -> None:
        self.tier.replay(batch, self.manager)

    def drops(self) -> dict[str, int]:
        return dict(Counter(super().drops()) + Counter(self.tier.drops()))

    @property
    def completed_on_nic(self) -> int:
        return self.tier.completed
