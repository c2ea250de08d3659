"""Several ports' recorded packets as one stream, in the order of their times."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.ports.batch import Batch, Descriptor
from dataplane.ports.capture import kernels
from dataplane.ports.columns import descriptor_array, joined
from dataplane.ports.flattening import batches_by_link

_BATCH = 1 << 13


class _Input:
    """Its own packets keep their order, even where their times run backwards."""

    def __init__(self, port: int, batches: Iterable[Batch]) -> None:
        self._port, self._batches, self._latest = port, iter(batches), 0
        self.descriptors: NDArray[Any] = np.empty(0, np.dtype(Descriptor))
        self.times: NDArray[Any] = np.empty(0, np.int64)
        self._batch: Batch | None = None

    def has_more(self) -> bool:
        while not len(self.times):
            if self._batch:
                self._batch.free()
            self._batch = next(self._batches, None)
            if self._batch is None:
                return False
            self.descriptors = descriptor_array(self._batch)
            self.descriptors["ingress"] = self._port
            self.times = np.maximum.accumulate(self.descriptors["time"].clip(self._latest))
            self._latest = int(self.times.max(initial=self._latest))
        return True

    def take(self, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        taken = self.descriptors[:count], self.times[:count]
        self.descriptors, self.times = self.descriptors[count:], self.times[count:]
        return taken


def merged(inputs: Sequence[tuple[int, Iterable[Batch]]]) -> Iterator[Batch]:
    """Of packets with the same time, an earlier input's go first."""
    waiting = [_Input(port, batches) for port, batches in inputs]
    while waiting := [each for each in waiting if each.has_more()]:
        horizon, last = min((int(each.times[-1]), place) for place, each in enumerate(waiting))
        taken = (
            each.take(int(each.times.searchsorted(horizon, "right" if place <= last else "left")))
            for place, each in enumerate(waiting)
        )
        descriptors, times = zip(*taken, strict=True)
        order = np.concatenate(times).argsort(kind="stable")
        for batch in batches_by_link(joined(*descriptors).take(order), _BATCH):
            kernels.run("gather", batch.data.address, batch.table.address, batch.count)
            yield batch
