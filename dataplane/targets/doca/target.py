"""The doca target."""

import os
import shutil
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from dataplane.errors import LateenError
from dataplane.planner.device import CostModel
from dataplane.targets.nic import NicTarget
from dataplane.targets.site import Site
from dataplane.targets.target import Offload, Requirement

if TYPE_CHECKING:
    from dataplane.planner.plan_files import Planned
    from dataplane.targets.doca.lowering.pipeline import Pipeline
    from dataplane.targets.soft.engine import SoftEngine
    from dataplane.targets.tier import Tier

_ON_THE_MODEL = (
    "the daemon has LATEEN_DOCA=model, so this runs on the model of DOCA Flow, and on no card"
)


class DocaTarget(NicTarget):
    cost_model, device, emulated_by = CostModel.SWITCH, "bluefield-3", "a model of DOCA Flow"
    build_advice = (
        "nf.c has the NF's own part. There, run:\n"
        "  meson setup build && meson compile -C build\n"
        "Without the DOCA SDK, add -Dmodel=true to `meson setup`."
    )

    class Options(NicTarget.Options):
        hardware_meters: bool = Field(False, description="for a switch's meters")

    @classmethod
    def requirements(cls) -> list[Requirement]:
        from dataplane.targets.doca.toolchain import sdk_flags

        drivers = (path.resolve().name for path in Path("/sys/class/net").glob("*/device/driver"))
        return [
            Requirement(
                "a C compiler", bool(shutil.which("cc")), "doca", "sudo apt-get install gcc"
            ),
            Requirement.tried("the DOCA SDK", sdk_flags, "deploying on doca"),
            Requirement(
                "a DOCA device",
                any(name.startswith("mlx5_core") for name in drivers),
                "deploying on doca",
                "No interface has the mlx5_core driver. Run Lateen on the BlueField's Arm cores.",
            ),
        ]

    @classmethod
    def check(cls, options: Any, planned: "Planned | None", *, is_routed: bool) -> None:
        super().check(options, planned, is_routed=is_routed)
        if is_routed:
            raise LateenError("the doca target is a bump in the wire, so it cannot be --routed")

    @cached_property
    def pipeline(self) -> "Pipeline":
        from dataplane.targets.doca.lowering.pipeline import Pipeline

        return Pipeline(self.program, has_meters=self.options.hardware_meters)

    def files(self) -> dict[str, str]:
        from dataplane.targets.doca.toolchain import files_of

        return files_of(self.code())

    def code(self) -> str:
        from dataplane.targets.doca.source import source_of

        return source_of(self.pipeline)

    def offload(self) -> Offload:
        from dataplane.targets.doca.explanation import explain

        return explain(self.pipeline)

    def prepare(self) -> int:
        from dataplane.targets.doca.tier import Driver

        is_asked_for = os.environ.get("LATEEN_DOCA", "").strip().lower() == "model"
        self._driver = Driver(self.pipeline, on_model=is_asked_for or not self.program.is_durable)
        return super().prepare()

    def tier(self, host: "SoftEngine", site: Site) -> "Tier":
        from dataplane.targets.doca.tier import DocaTier

        if not (self._driver.model or site.interfaces):
            raise LateenError("a DOCA device is missing: name its two interfaces with --port")
        tier = DocaTier(self._driver, host, site, self.entries, site.interfaces)
        tier.warnings = [_ON_THE_MODEL] * bool(self._driver.model and site.home)
        return tier
