"""The rows that have a trend, within a budget. The residency policy sees an offload table."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.native.library import Library
from dataplane.targets.tier import Slots

Rows = NDArray[np.intp]
Floats = NDArray[np.float32]


class History:
    """A row's slot is its number plus 1."""

    name, is_whole = "history", False

    def __init__(self, rows: int, width: int, budget: int) -> None:
        self.size, self.capacity = rows, min(rows, budget // (8 * width))
        self._trends = np.zeros((self.capacity, 2, width), np.float32)
        self._places, self._free = np.full(rows, -1), np.arange(self.capacity)
        #: For each row: the values that it has had here, and the epochs of the last two.
        self.known, self.latest, self.earlier = np.zeros((3, rows), np.int32)
        #: The size of its second difference, as its last miss showed it.
        self.bend = np.zeros(rows, np.float32)
        #: Those that a trend has served this epoch, or might have.
        self.served = np.zeros(rows, np.bool_)

    def learn(self, values: Floats, rows: Rows, epoch: int) -> None:
        """Of these rows, those that are resident."""
        rows = rows[self._places[rows] >= 0]
        misses, spans = np.empty(len(rows), np.float32), self.spans(epoch)[rows]
        self._run("learn", values, rows, epoch, misses.ctypes.data)
        # Until a row has missed once, it is taken to bend as fast as it moves.
        self.bend[rows] = np.sqrt(misses) / np.where(self.known[rows] > 1, spans, 1)
        self.known[rows] += 1
        self.earlier[rows], self.latest[rows] = self.latest[rows], epoch

    def extrapolate(self, values: Floats, rows: Rows, epoch: int) -> None:
        self._run("extrapolate", values, rows, epoch)

    def spans(self, epoch: int) -> Floats:
        """Each row's error is at most this, times the largest of its second differences."""
        spans: Floats = (epoch - self.latest).astype(np.float32)
        spans *= (epoch - self.earlier) / 2
        return spans

    def __len__(self) -> int:
        return self.capacity - len(self._free)

    def holds(self, slots: Slots) -> NDArray[np.bool_]:
        return np.take(self._places, slots - 1) >= 0

    def host_uses(self) -> Slots:
        return np.flatnonzero(self.served & (self._places < 0)) + 1

    def nic_uses(self) -> tuple[Slots, NDArray[Any]]:
        rows = np.flatnonzero(self._places >= 0)
        return rows + 1, self.served[rows]

    def install(self, slots: Slots) -> NDArray[np.bool_]:
        rows = slots[~self.holds(slots)][: len(self._free)] - 1
        self._places[rows], self._free = np.split(self._free, [len(rows)])
        return self.holds(slots)

    def evict(self, slots: Slots) -> None:
        rows = slots[self.holds(slots)] - 1
        self._free = np.concatenate([self._free, self._places[rows]])
        self._places[rows], self.known[rows] = -1, 0

    def _run(self, kernel: str, values: Floats, rows: Rows, epoch: int, *more: int) -> None:
        jobs = np.stack([rows, self._places[rows], epoch - self.latest[rows]], 1, dtype=np.int64)
        arguments = self._trends.ctypes.data, values.ctypes.data, values.shape[1]
        library().function(kernel, 5 + len(more))(*arguments, jobs.ctypes.data, len(rows), *more)


@functools.cache
def library() -> Library:
    return Library("the predictor", Path(__file__).with_name("kernel.py").read_text())
