"""A soft engine whose program has probes."""

from dataplane.compiler import ir
from dataplane.compiler.probes import add_probes
from dataplane.language.function import NetworkFunction
from dataplane.targets.soft.engine import SoftEngine


class ProbedEngine(SoftEngine):
    def __init__(self, nf: NetworkFunction, program: ir.Program, seed: int) -> None:
        self.footprint = add_probes(program, nf)
        super().__init__(nf, program, seed)
