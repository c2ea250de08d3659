"""When the meter is sampled: at the end of each window, and sooner in a surge."""

from collections.abc import Callable

from lateen import SECOND, Controller
from nf.nids.features import WINDOW
from nf.nids.nids import Nids
from nf.nids.sampler import FlowSampler, Snapshot

#: A surge is checked for after so many recorded packets, or a 64th of the window's so far.
_FEWEST_AT_ONCE = 16


class Sampling(Controller[Nids]):
    """A subclass is shown each snapshot."""

    interval, packets_per_tick = WINDOW / SECOND, _FEWEST_AT_ONCE

    def begin(self, sampler: FlowSampler) -> None:
        self.sampler, self._packets_before = sampler, self.runtime.packets
        sampler.begin(self.runtime.now)

    def see(self, snapshot: Snapshot) -> None:
        raise NotImplementedError

    def tick(self, now: int) -> None:
        is_over, packets = now >= self.sampler.end, self.runtime.packets - self._packets_before
        if is_over:
            self._packets_before = self.runtime.packets
        if is_over and not (packets or self.runtime.is_deployed):
            self.sampler.begin(now)
        elif is_over or self.sampler.has_surge():
            self.runtime.sync()
            self.see(self.sampler.snapshot(now))
        self.packets_per_tick = max(_FEWEST_AT_ONCE, packets * (not is_over) >> 6)

    def stop(self) -> object:
        """A replay's last window ends with it."""
        if not self.runtime.is_deployed:
            self.tick(self.sampler.end)
        return None


class Observed(Nids):
    """It detects and drops nothing, and only shows its snapshots: for training, and for trials."""

    def __init__(self, see: Callable[[Snapshot, FlowSampler], None]) -> None:
        super().__init__(Nids.Config())
        self.see = see

    def make_controller(self) -> Sampling:
        return _Observer(self)


class _Observer(Sampling):
    nf: Observed

    def start(self, state: None) -> None:
        self.begin(FlowSampler(self.nf))

    def see(self, snapshot: Snapshot) -> None:
        self.nf.see(snapshot, self.sampler)
