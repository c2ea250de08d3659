"""The xdp target in a replay."""

from dataplane.bpf.maps import Block
from dataplane.bpf.syscall import check_privileges
from dataplane.compiler import ir
from dataplane.language.function import NetworkFunction
from dataplane.native.library import call_directly
from dataplane.targets.offloading import OffloadingEngine
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.replayer import Replayer
from dataplane.targets.xdp.tier import XdpTier


class XdpEngine(OffloadingEngine):
    def __init__(
        self, nf: NetworkFunction, program: ir.Program, seed: int, entries: int | None
    ) -> None:
        check_privileges()
        design = Design(program, entries)
        block = Block.create("memory", design.layout.size)
        loaded = design.load({"memory": block})
        super().__init__(nf, program, seed)
        self.tier, self.warnings = XdpTier(design, block, self, call_directly), design.warnings
        self._begin(self.tier, Replayer(loaded, self.tier, self))
