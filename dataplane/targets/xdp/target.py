"""The xdp target."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from dataplane.bpf.maps import Block
from dataplane.bpf.pins import Pins
from dataplane.bpf.syscall import check_privileges
from dataplane.errors import size_text
from dataplane.planner.device import CostModel
from dataplane.targets.nic import NicTarget
from dataplane.targets.site import Site
from dataplane.targets.target import Leftover, Offload, Requirement

if TYPE_CHECKING:
    from dataplane.targets.engine import Engine
    from dataplane.targets.soft.engine import SoftEngine
    from dataplane.targets.tier import Tier
    from dataplane.targets.xdp.design import Design


class XdpTarget(NicTarget):
    cost_model, is_pinned = CostModel.KERNEL, True

    class Options(NicTarget.Options):
        xdp_mode: Literal["native", "tc", "generic"] | None = Field(
            None, description="for a NIC tier in XDP"
        )

    @classmethod
    def requirements(cls) -> list[Requirement]:
        def use_bpf() -> None:
            check_privileges()
            Block.create("probe", 8)

        return [Requirement.tried("BPF", use_bpf, "the xdp target and hooks")]

    @classmethod
    def leftover(cls, home: Path) -> Leftover | None:
        if not Pins.of_home(home).ports_of(home.name):
            return None
        from dataplane.targets.xdp.pinned import PinnedProgram

        return PinnedProgram.find(home)

    @cached_property
    def design(self) -> "Design":
        from dataplane.targets.xdp.design import Design

        return Design(self.program, self.entries)

    def files(self) -> dict[str, str]:
        return {"xdp.ll": self.design.source()}

    def offload(self) -> Offload:
        offload, layout = self.design.offload, self.design.layout
        held: dict[object, str] = dict.fromkeys(offload.mirrored, "a copy")
        held |= dict.fromkeys(offload.counters, "counts of its own, which are merged")
        for table, own in layout.offload_tables.items():
            held[table] = f"{own.capacity:,} of {table.size:,} entries"
            held[table] += ", which it may change" * (table in offload.mutable)
        state = {path: held[each] for path, each in self.program.states.items() if each in held}
        on_host = {reason: list(map(str, lines)) for reason, lines in offload.obstacles().items()}
        lines = [
            f"The NIC has {size_text(layout.size)}:",
            *([f"  {name}: {what}" for name, what in state.items()] or ["  no state"]),
            "A packet goes to the host tier if it is not plain TCP or UDP, if its entry is not",
            "resident, or if it comes to one of these lines:",
            *([f"  {reason}: {' '.join(at)}" for reason, at in on_host.items()] or ["  none"]),
        ]
        summary = {"state": state, "memory_bytes": layout.size, "on_host": on_host}
        return Offload(lines, {"offload": summary})

    def prepare(self) -> int:
        check_privileges()
        return super().prepare() + self.design.layout.size

    def compile_ahead(self, workers: int) -> "Engine":
        from dataplane.targets.xdp import kernels, ports

        ports.compile_ahead(self.design, is_routed=self.nf._port_map.is_routed)
        kernels.library()
        return self.host_alone()

    def tier(self, host: "SoftEngine", site: Site) -> "Tier":
        if site.interfaces:
            from dataplane.targets.xdp.interfaces import AttachedTier

            return AttachedTier(self.design, host, site, self.options.xdp_mode)
        from dataplane.targets.xdp.replayer import ReplayTier

        return ReplayTier(self.design, host, site)
