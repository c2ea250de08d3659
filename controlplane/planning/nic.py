"""What a user has asked of a NIC tier, in a replay or a deployment.

Most runs have no plan, so the planner is imported only where it is used.
"""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dataplane import LateenError, targets
from dataplane.targets.tier import MAX_NIC_ENTRIES

if TYPE_CHECKING:
    from controlplane.planning.plans import Planned
    from dataplane.compiler.anatomy import Anatomy
    from dataplane.planner.device import Device
    from dataplane.planner.greedy import Limits
    from dataplane.planner.layout import Layout
    from dataplane.planner.plan import Signs
    from dataplane.planner.profile import Profile


class NicChoice(NamedTuple):
    target: str
    planned: "Planned | None" = None
    entries: int | None = None
    cores: int | None = None
    hardware_meters: bool = False

    @classmethod
    def of(
        cls,
        target: str | None,
        plan: Path | str | None,
        entries: int | None,
        cores: int | None,
        *,
        hardware_meters: bool = False,
    ) -> "NicChoice":
        """`plan` is a file, or the JSON that a daemon takes."""
        planned = None
        if plan:
            from controlplane.planning.plans import Planned

            planned = Planned.read(plan) if isinstance(plan, Path) else Planned.of_json(plan)
        usual = planned.device.target if planned else "soft"
        choice = cls(
            targets.target_named(target or usual), planned, entries, cores, hardware_meters
        )
        choice._check()
        return choice

    @property
    def device(self) -> "Device":
        from controlplane.planning import devices

        return self.planned.device if self.planned else devices.find(self.target)

    @property
    def expected(self) -> "Signs | None":
        return self.planned.plan.expected if self.planned else None

    @property
    def entries_of_each(self) -> int | None:
        """For a tier that gives all tables the same room."""
        if self.planned is None:
            return self.entries
        places = self.planned.plan.placement.values()
        sizes = [place.entries for place in places if place.entries is not None]
        return min(max(sizes), MAX_NIC_ENTRIES) if sizes else None

    def layout(self, anatomy: "Anatomy") -> "Layout":
        """The plan's; or without one, a layout that needs no knowledge of the traffic."""
        from dataplane.planner.greedy import greedy
        from dataplane.planner.layout import layout_of

        if self.planned is None:
            return greedy(anatomy, self.device, self._limits)
        plan = self.planned.plan.model_copy(update={"cores": self.cores} if self.cores else {})
        return layout_of(plan, anatomy, self.device)

    def plan_for(self, anatomy: "Anatomy", profile: "Profile") -> tuple["Layout", "Signs"]:
        """The best layout for this traffic, and what should then be seen."""
        from dataplane.planner import model, search
        from dataplane.planner.workload import Workload

        device, tenant = self.device, model.Tenant(Workload(anatomy, profile), self.layout(anatomy))
        (tenant,) = search.plan(device, [tenant], self._limits)
        return tenant.layout, model.signs_of(model.predict(device, [tenant]).splits[0])

    @property
    def _limits(self) -> "Limits":
        """A card that serves one NF has no other use for its cores."""
        from dataplane.planner.greedy import Limits
        from dataplane.planner.layout import cores_of

        return Limits(self.cores or cores_of(self.device), None, self.entries)

    def _check(self) -> None:
        if self.planned and (device := self.planned.device).target != self.target:
            raise LateenError(f"the plan is for the {device.target} target, not for {self.target}")
        if self.planned and self.entries is not None:
            raise LateenError(
                "a plan says what the NIC holds. Edit it, or leave --nic-entries out."
            )
        if self.target in targets.HOST_ONLY and self.entries is not None:
            raise LateenError("--nic-entries is for a NIC tier. Add --target xdp, nfp or doca.")
        if (self.entries or 0) > MAX_NIC_ENTRIES:
            raise LateenError(f"--nic-entries is at most {MAX_NIC_ENTRIES:,}")
        if self.hardware_meters and self.target != "doca":
            raise LateenError("--hardware-meters is for a switch's meters. Add --target doca.")
        if self.cores is None:
            return
        if self.target != "nfp" or not (processors := self.device.flow_processors):
            raise LateenError("--cores is for a NIC's own cores. Add --target nfp.")
        if not 1 <= self.cores <= processors.cores:
            raise LateenError(f"--cores is from 1 to {processors.cores} on {self.device.name}")
