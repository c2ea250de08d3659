"""The soft target, which is the host tier under every NIC too."""

from typing import TYPE_CHECKING

from pydantic import Field

from dataplane.language.settings import Settings
from dataplane.state.arena import Arena
from dataplane.targets.site import Site
from dataplane.targets.target import Target

if TYPE_CHECKING:
    from dataplane.targets.soft.engine import SoftEngine
    from dataplane.targets.tier import Tier

#: So many workers lose less by waiting for each other than by handing packets over.
_MOST_SHARING = 2


class SoftTarget(Target):
    class Options(Settings):
        split_state: bool | None = Field(None, description="for workers on DPDK ports")

    @classmethod
    def warm_up(cls) -> None:
        from dataplane.targets.soft import toolchain

        toolchain.runtime()

    def files(self) -> dict[str, str]:
        from dataplane.targets.soft.codegen.module import generate

        return {"soft.py": generate(self.program, Arena(self.program))}

    def shards_for(self, workers: int) -> int:
        wanted = getattr(self.options, "split_state", False)
        return workers if (workers > _MOST_SHARING if wanted is None else wanted) else 1

    def prepare(self) -> int:
        return Arena(self.program).size

    def start(self, seed: int, workers: int, site: Site) -> "SoftEngine":
        from dataplane.targets.soft.engine import SoftEngine

        obstacle = "the host tier under a NIC has one" if self.has_nic and workers > 1 else None
        if workers > 1 and not obstacle:
            from dataplane.compiler.sharding.plan import NoShardingKeyError, Sharding
            from dataplane.targets.soft.workers import WorkersEngine

            try:
                sharding = Sharding(self.program)
                return WorkersEngine(self.nf, self.program, seed, sharding, workers, site)
            except NoShardingKeyError as reason:
                obstacle = str(reason)
        engine = SoftEngine(self.nf, self.program, seed, site)
        engine.one_worker_because, engine.tier = obstacle, self.tier(engine, site)
        if engine.tier and self.planned:
            engine.tier.drift.expect(self.planned.plan.expected)
        return engine

    def tier(self, host: "SoftEngine", site: Site) -> "Tier | None":
        """A subclass that `has_nic` puts it here, in front of the host."""
        return None
