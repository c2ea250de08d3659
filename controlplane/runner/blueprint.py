"""What is decided about a deployment's NIC tier before the host's code is generated.

Each target's imports take time and memory, so only the one in use is loaded.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from controlplane.api import control_pb2 as pb
from controlplane.daemon.specs import nic_choice
from dataplane import NetworkFunction
from dataplane.bpf.syscall import check_privileges
from dataplane.compiler import ir
from dataplane.ports.live.pump import Pump
from dataplane.targets.soft.durable.engine import DurableEngine

if TYPE_CHECKING:
    from controlplane.runner.nic import Nic


class Blueprint:
    def __init__(self, spec: pb.Spec, nf: NetworkFunction, program: ir.Program) -> None:
        self._spec, self._choice = spec, (choice := nic_choice(spec))
        #: What the NIC tier takes of the host's.
        self.memory = 0
        if choice.target == "xdp":
            from dataplane.targets.xdp.design import Design

            check_privileges()
            self._design = Design(program, choice.entries_of_each)
            self.memory = self._design.layout.size
        elif choice.target == "nfp":
            from dataplane.compiler.probes import add_probes

            self._anatomy = add_probes(program, nf)
            # A plan that does not fit is refused before anything is compiled.
            choice.layout(self._anatomy)
        elif choice.target == "doca":
            from controlplane.runner.switching import driver_for

            self._driver = driver_for(program, spec)

    def start(
        self,
        engine: DurableEngine,
        pump: Pump,
        home: Path,
        tell: Callable[[str, str], None],
    ) -> "Nic | None":
        if self._choice.target == "xdp":
            from controlplane.runner.offloading import Offloading

            return Offloading(self._design, engine, self._spec, self._choice.expected, home, tell)
        if self._choice.target == "nfp":
            from controlplane.runner.emulation import Emulation

            return Emulation(self._anatomy, self._choice, engine, pump, tell)
        if self._choice.target == "doca":
            from controlplane.runner.switching import Switching

            return Switching(self._driver, self._choice, engine, self._spec, tell)
        return None
