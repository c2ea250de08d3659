"""The tier on the model, for replayed and injected packets."""

import ctypes
import functools
import weakref

from dataplane.native.library import call_directly
from dataplane.ports.batch import Batch
from dataplane.ports.counts import Counts
from dataplane.state import arena
from dataplane.targets.doca import structs
from dataplane.targets.doca.lowering.pipeline import Pipeline
from dataplane.targets.doca.switch import Switch
from dataplane.targets.doca.tier import DocaTier
from dataplane.targets.nic import play_between_reviews
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine


class ReplayTier(DocaTier):
    def __init__(
        self, pipeline: Pipeline, resolvers: ctypes.CDLL, host: SoftEngine, site: Site, entries: int
    ) -> None:
        super().__init__(pipeline, resolvers, host, site, entries, Switch())
        weakref.finalize(self, self.switch.close).atexit = False
        self._replay = structs.Replay(self.switch.address, host.arenas[0].address + arena.SPARE)

    def process(self, batch: Batch) -> None:
        self.mirror()
        function, shared = self.switch.symbol("doca_model_replay"), self._replay
        play = functools.partial(call_directly, function, ctypes.addressof(shared))
        play_between_reviews(play, shared, self.host, batch, self.manager)
        if self.switch.model and self.switch.model.complaint:
            raise RuntimeError(f"the driver misused DOCA Flow: {self.switch.problem}")

    def counts(self) -> Counts:
        self.completed = int(self._arrays[self.shared.verdicts].sum())
        return super().counts()
