"""Timing an engine on packets in memory, fed to it as a NIC's receive ring would feed them."""

import time
from typing import Protocol

import numpy as np

from dataplane import SECOND, TcpFlag
from dataplane.ports.batch import Batch
from dataplane.ports.columns import descriptor_array
from testbed import frames
from testbed.frames import Column, Flows

FRAME_SIZE = 64
RING_SIZE = 2048
_NANOSECONDS_APART = 50


class Processor(Protocol):
    def process(self, batch: Batch) -> None: ...


def trace_of(flows: Flows) -> Column:
    """A 64-byte frame for each row."""
    sizes = np.full(len(flows), FRAME_SIZE)
    return frames.frame_array(frames.build(flows, sizes, np.zeros_like(sizes), TcpFlag.ACK))


class Ring:
    """Copying frames into the ring stands for the NIC's work, and is not timed."""

    def __init__(self, processor: Processor, *, drops: bool = False) -> None:
        self._drops = drops
        self._processor = processor
        blank = Flows(*np.zeros((5, RING_SIZE), np.int64))
        times = _NANOSECONDS_APART * np.arange(RING_SIZE)
        self._batch = frames.build(blank, np.full(RING_SIZE, FRAME_SIZE), times, 0)
        self._frames = frames.frame_array(self._batch)
        self._verdicts = descriptor_array(self._batch)["verdict"]

    def wait(self, seconds: int) -> int:
        """Return the time that the next packet will have."""
        self._batch.time_shift += seconds * SECOND
        return self._batch.time_shift

    def play(self, trace: Column, output: Column | None = None) -> float:
        """Return the rate in million packets a second. `output` gets the frames as they leave."""
        batch, elapsed = self._batch, 0
        for first in range(0, len(trace), RING_SIZE):
            chunk = trace[first : first + RING_SIZE]
            batch.count = len(chunk)
            self._frames[: batch.count] = chunk
            started = time.perf_counter_ns()
            self._processor.process(batch)
            elapsed += time.perf_counter_ns() - started
            batch.time_shift += _NANOSECONDS_APART * RING_SIZE
            if ((self._verdicts[: batch.count] != 0) != self._drops).any():
                raise AssertionError(f"{type(self._processor).__name__} gave a wrong verdict")
            if output is not None:
                output[first : first + batch.count] = self._frames[: batch.count]
        return 1e3 * len(trace) / elapsed
