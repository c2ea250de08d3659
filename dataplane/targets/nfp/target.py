"""The nfp target."""

from typing import TYPE_CHECKING, Any

from pydantic import Field

from dataplane.errors import LateenError
from dataplane.planner import device_files
from dataplane.planner.device import CostModel, Device
from dataplane.targets.nic import NicTarget
from dataplane.targets.site import Site
from dataplane.targets.target import Offload

if TYPE_CHECKING:
    from dataplane.planner.plan_files import Planned
    from dataplane.targets.soft.engine import SoftEngine
    from dataplane.targets.tier import Tier


class NfpTarget(NicTarget):
    cost_model, device = CostModel.FLOW_PROCESSORS, "agilio-cx40"

    class Options(NicTarget.Options):
        cores: int | None = Field(None, description="for a NIC's own cores")

    @classmethod
    def check(cls, options: Any, planned: "Planned | None", *, is_routed: bool) -> None:
        super().check(options, planned, is_routed=is_routed)
        if options.cores is not None:
            card = _card_of(planned)
            most = card.flow_processors.cores if card.flow_processors else 0
            if not 1 <= options.cores <= most:
                raise LateenError(f"--cores is from 1 to {most} on {card.name}")

    @classmethod
    def effective(cls, options: Any) -> object:
        """By default, the card holds as many entries as fit."""
        return options

    def files(self) -> dict[str, str]:
        """It makes no firmware."""
        return {}

    def offload(self) -> Offload:
        return Offload(["`lateen plan` shows what the card holds and does."])

    def prepare(self) -> int:
        """A plan that does not fit is refused before anything is compiled."""
        from dataplane.compiler.probes import add_probes
        from dataplane.planner.greedy import Limits, greedy
        from dataplane.planner.layout import cores_of, layout_of

        self._card, cores = _card_of(self.planned), self.options.cores
        self._footprint = add_probes(self.program, self.nf)
        # A card that serves one NF has no other use for its cores.
        self._limits = Limits(cores or cores_of(self._card), None, self.options.nic_entries)
        if self.planned:
            plan = self.planned.plan.model_copy(update={"cores": cores} if cores else {})
            self._layout = layout_of(plan, self._footprint, self._card)
        else:
            self._layout = greedy(self._footprint, self._card, self._limits)
        return super().prepare()

    def tier(self, host: "SoftEngine", site: Site) -> "Tier":
        from dataplane.targets.nfp.planning import SelfPlanningTier
        from dataplane.targets.nfp.tier import NfpTier

        parts = host, site, self._footprint, self._card, self._layout
        if self.planned and not self.planned.plan.paths:
            return NfpTier(*parts)
        return SelfPlanningTier(*parts, self.planned.plan if self.planned else self._limits)


def _card_of(planned: "Planned | None") -> Device:
    return planned.device if planned else device_files.find("nfp")
