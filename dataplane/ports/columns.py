"""A batch as numpy sees it, for Python code that handles many packets at once."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.ports.batch import DESCRIPTOR_SIZE, Batch, Descriptor


def descriptor_array(batch: Batch) -> NDArray[Any]:
    return np.frombuffer(batch.table.view, np.dtype(Descriptor))[: batch.count]


def frames_of(descriptors: NDArray[Any]) -> list[bytes]:
    places = descriptors["address"].tolist(), descriptors["captured"].tolist()
    return list(map(ctypes.string_at, *places))


def place_frames(batch: Batch, frames: Sequence[bytes], address: int) -> None:
    """Make these the batch's packets, one after another from an address that has room for them."""
    descriptors, lengths = descriptor_array(batch), np.fromiter(map(len, frames), np.int64)
    ctypes.memmove(address, b"".join(frames), int(lengths.sum()))
    descriptors["address"] = address + np.cumsum(lengths) - lengths
    descriptors["captured"] = lengths


def joined(*parts: NDArray[Any]) -> NDArray[Any]:
    """Descriptors. As records, numpy would move them a field at a time."""
    return np.concatenate([part.view(f"V{DESCRIPTOR_SIZE}") for part in parts]).view(parts[0].dtype)
