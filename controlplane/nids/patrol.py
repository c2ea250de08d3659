"""Running recorded packets, with a pause wherever the lookout wants a look."""

from collections.abc import Callable

import numpy as np

from controlplane.nids.lookout import Look, Lookout
from dataplane.ports.batch import Batch
from dataplane.ports.columns import descriptor_array
from dataplane.targets.engine import LATEST_TIME

#: A surge is checked for after so many packets, or a 64th of the window's so far.
_FEWEST_AT_ONCE = 16


class Patrol:
    """The packets' own clock stands still during a look, however long that takes."""

    def __init__(self, lookout: Lookout, see: Callable[[Look], None]) -> None:
        self._lookout, self._see = lookout, see
        self._now = self._packets = 0

    def lead(self, process: Callable[[Batch], None], batch: Batch) -> None:
        times = descriptor_array(batch)["time"].clip(None, LATEST_TIME) + batch.time_shift
        times = np.maximum.accumulate(times.clip(self._now, LATEST_TIME))
        lookout, done = self._lookout, 0
        while done < batch.count:
            if times[done] >= lookout.end:
                self.finish()
                lookout.begin(int(times[done]))
            stride = max(_FEWEST_AT_ONCE, self._packets >> 6)
            stop = min(done + stride, int(times.searchsorted(lookout.end)))
            process(batch.part(done, stop))
            self._packets, self._now, done = self._packets + stop - done, int(times[stop - 1]), stop
            if lookout.has_surge():
                self._see(lookout.look(self._now))

    def finish(self) -> None:
        """End the window."""
        if self._packets:
            self._packets = 0
            self._see(self._lookout.look(self._lookout.end))
