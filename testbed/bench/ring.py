"""Timing an engine on packets in memory, fed to it as a NIC's receive ring would feed them."""

import time
from typing import Protocol

import numpy as np

from dataplane import SECOND
from dataplane.ports.batch import Batch
from dataplane.ports.columns import descriptor_array
from dataplane.state.arena import BURST
from testbed import frames
from testbed.bench.framing import RING_SIZE, Framing
from testbed.frames import Column, Flows

_NANOSECONDS_APART = 50


class Processor(Protocol):
    def process(self, batch: Batch) -> None: ...


class Ring:
    """Copying frames into the ring stands for the NIC's work, and is not timed."""

    def __init__(
        self, processor: Processor, sizes: Column | None = None, *, drops: bool = False
    ) -> None:
        self._drops = drops
        self._processor = processor
        blank = Flows(*np.zeros((5, RING_SIZE), np.int64))
        # As in a packet loop, the clock is read once for each burst.
        times = _NANOSECONDS_APART * BURST * (np.arange(RING_SIZE) // BURST)
        sizes = Framing().sizes if sizes is None else sizes
        # Each frame begins a cache line.
        self._batch = frames.build(blank, np.full(RING_SIZE, -sizes.max() // 64 * -64), times, 0)
        self._descriptors = descriptor_array(self._batch)
        self._descriptors["captured"] = self._descriptors["wire"] = sizes
        self._places = self._descriptors[["address", "captured", "wire"]].copy()
        self._frames = frames.frame_array(self._batch)
        self._verdicts = descriptor_array(self._batch)["verdict"]
        self._times = descriptor_array(self._batch)["time"]

    def wait(self, seconds: int) -> int:
        """Return the time that the next packet will have."""
        self._times += seconds * SECOND
        return int(self._times[0])

    def play(self, trace: Column, output: Column | None = None) -> float:
        """Return the rate in million packets a second. `output` gets the frames as they leave."""
        batch, elapsed = self._batch, 0
        for first in range(0, len(trace), RING_SIZE):
            chunk = trace[first : first + RING_SIZE]
            batch.count = len(chunk)
            self._frames[: batch.count, : trace.shape[1]] = chunk
            self._descriptors[["address", "captured", "wire"]] = self._places
            started = time.perf_counter_ns()
            self._processor.process(batch)
            elapsed += time.perf_counter_ns() - started
            self._times += _NANOSECONDS_APART * RING_SIZE
            if ((self._verdicts[: batch.count] != 0) != self._drops).any():
                raise AssertionError(f"{type(self._processor).__name__} gave a wrong verdict")
            if output is not None:
                output[first : first + batch.count] = self._frames[: batch.count, : trace.shape[1]]
        return 1e3 * len(trace) / elapsed
