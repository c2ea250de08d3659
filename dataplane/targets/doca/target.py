"""The doca target."""

from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import Field

from dataplane.errors import LateenError
from dataplane.planner.device import CostModel
from dataplane.targets.nic import NicTarget
from dataplane.targets.site import Site
from dataplane.targets.target import Offload, Requirement

if TYPE_CHECKING:
    from dataplane.targets.doca.lowering.pipeline import Pipeline
    from dataplane.targets.engine import Engine
    from dataplane.targets.soft.engine import SoftEngine
    from dataplane.targets.tier import Tier


class DocaTarget(NicTarget):
    cost_model, device, emulated_by = CostModel.SWITCH, "bluefield-3", "a model of DOCA Flow"
    port_kind = "doca"
    build_advice = (
        "nf.c has the NF's own part. There, run:\n"
        "  meson setup build && meson compile -C build\n"
        "Without the DOCA SDK, add -Dmodel=true to `meson setup`."
    )

    class Options(NicTarget.Options):
        hardware_meters: bool = Field(False, description="for a switch's meters")

    @classmethod
    def requirements(cls) -> list[Requirement]:
        from dataplane.targets.doca.machine import requirements

        return requirements()

    @cached_property
    def pipeline(self) -> "Pipeline":
        from dataplane.targets.doca.lowering.pipeline import Pipeline

        return Pipeline(
            self.program,
            has_meters=self.options.hardware_meters,
            is_routed=self.nf._port_map.is_routed,
        )

    def files(self) -> dict[str, str]:
        from dataplane.targets.doca.toolchain import driver_files

        return driver_files() | {"nf.c": self.code()}

    def code(self) -> str:
        from dataplane.targets.doca.source import source_of

        return source_of(self.pipeline)

    def offload(self) -> Offload:
        from dataplane.targets.doca.explanation import explain

        return explain(self.pipeline)

    def prepare(self) -> int:
        from dataplane.targets.doca import toolchain
        from dataplane.targets.doca.switch import is_model_asked_for

        if self.program.is_durable and not is_model_asked_for():
            toolchain.sdk_flags()
        self._resolvers = toolchain.load_nf(self.code())
        return super().prepare()

    def compile_ahead(self, workers: int) -> "Engine":
        """The C is left to the card's own compiler and SDK."""
        from dataplane.targets.doca.tier import host_side

        host_side()
        return self.host_alone()

    def tier(self, host: "SoftEngine", site: Site) -> "Tier":
        from dataplane.targets.doca.switch import is_model_asked_for

        given = self.pipeline, self._resolvers, host, site, self.entries
        if site.loop.ports:
            from dataplane.targets.doca.live import LiveTier

            return LiveTier(*given)
        if site.home and not is_model_asked_for():
            raise LateenError("a DOCA device is missing: name its two interfaces with --port")
        from dataplane.targets.doca.replayer import ReplayTier

        return ReplayTier(*given)
