"""The doca target in a replay: the generated driver, on the model of DOCA Flow."""

from dataplane.compiler import ir
from dataplane.language.function import NetworkFunction
from dataplane.native.library import call_directly
from dataplane.targets.doca.tier import DocaTier, Driver
from dataplane.targets.offloading import OffloadingEngine


class DocaEngine(OffloadingEngine):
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
        self._begin(self.tier, self.tier)
