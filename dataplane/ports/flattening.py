"""A processed batch with its copies among its packets, for writing them all to files."""

import ctypes
from collections.abc import Iterator
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.native.memory import Memory
from dataplane.ports.batch import DESCRIPTOR_SIZE, HAS_COPIES, Batch
from dataplane.ports.capture.reader import FileBatch
from dataplane.ports.columns import descriptor_array


def flattened(batch: Batch) -> tuple[Batch, NDArray[Any]]:
    """Each packet follows its copies. Return the packet's row for each, too."""
    own, repeats = descriptor_array(batch), np.ones(batch.count, np.int64)
    copied = np.flatnonzero(own["way"] & HAS_COPIES).tolist()
    lists = [batch.copies_of(batch.descriptors[row]) for row in copied]
    repeats[copied] += np.array([len(each) for each in lists], np.int64)
    rows = np.repeat(np.arange(batch.count), repeats)
    if not copied:
        return batch, rows
    frames, wires, ways, verdicts = zip(*(one for each in lists for one in each), strict=True)
    lengths = np.fromiter(map(len, frames), np.int64)
    extra = Batch(len(rows), int(lengths.sum()))
    extra.data.view[:] = b"".join(frames)
    flat = copy(batch)
    flat.table, flat.descriptors, flat.retries = extra.table, extra.descriptors, [extra, batch]
    flat.capacity = flat.count = len(rows)
    flat.free, flat.growth = batch.free, extra.data.size  # type: ignore[method-assign]
    descriptors, are_copies = descriptor_array(flat), np.append(rows[:-1] == rows[1:], False)
    own.take(rows, out=descriptors, mode="clip")
    descriptors["way"] &= HAS_COPIES - 1
    addresses = extra.data.address + np.cumsum(lengths) - lengths
    columns = {"address": addresses, "captured": lengths, "wire": wires}
    for name, column in (columns | {"way": ways, "verdict": verdicts}).items():
        descriptors[name][are_copies] = column
    if isinstance(flat, FileBatch):
        # A copy is written with its packet's time and comments.
        starts = np.frombuffer(flat.starts.view, np.uint32)[: batch.count]
        flat.growth += int(np.diff(starts, append=flat.used)[rows[are_copies]].sum())
        flat.starts = Memory(4 * len(rows))
        flat.starts.view[:] = starts[rows].tobytes()
    return flat, rows


def batches_by_link(descriptors: NDArray[Any], most: int) -> Iterator[Batch]:
    """Each has one link type, and room for its packets' bytes, which stay where they are."""
    changes = np.flatnonzero(np.diff(descriptors["link"])) + 1
    edges = sorted({*changes.tolist(), *range(0, len(descriptors), most), len(descriptors)})
    for start, stop in pairwise(edges):
        some = np.ascontiguousarray(descriptors[start:stop])
        batch = Batch(len(some), int(some["captured"].sum()))
        batch.count = len(some)
        ctypes.memmove(batch.table.address, some.ctypes.data, DESCRIPTOR_SIZE * len(some))
        yield batch
