"""The memory that a predictor shares with its worker.

They take turns with it. The worker puts the real rows in place of those that are `wanted`, and
sends the channel's number. The predictor fills in the next epoch's, and sends the number back.
"""

import mmap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from controlplane.api import control_pb2 as pb

#: The memory starts with these words, which the daemon reads.
COUNTERS = (
    "rounds",
    "received_rows",
    "predicted_rows",
    "resident",
    "capacity",
    "evictions",
    "cpu_nanoseconds",
)
_LINE = 64


class Channel(NamedTuple):
    """One layer's remote embeddings."""

    values: NDArray[np.float32]
    #: How much an error in each row matters.
    weights: NDArray[np.float32]
    wanted: NDArray[np.bool_]


def size_of(spec: pb.PredictorSpec) -> int:
    return _LINE + sum(map(_size_of, spec.channels))


def counters_in(memory: mmap.mmap) -> NDArray[np.void]:
    return np.ndarray((), [(name, np.int64) for name in COUNTERS], memory)


def channels_in(memory: mmap.mmap, spec: pb.PredictorSpec) -> Iterator[Channel]:
    start = _LINE
    for shape in spec.channels:
        values = np.ndarray((shape.rows, shape.width), np.float32, memory, start)
        weights = np.ndarray(shape.rows, np.float32, memory, start + values.nbytes)
        wanted = np.ndarray(shape.rows, np.bool_, memory, start + values.nbytes + weights.nbytes)
        yield Channel(values, weights, wanted)
        start += _size_of(shape)


def _size_of(shape: pb.PredictorSpec.Channel) -> int:
    return -(-shape.rows * (4 * shape.width + 5) // _LINE) * _LINE
