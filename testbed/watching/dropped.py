"""`--dropped FILE`: a pcapng of the dropped packets, each with its reason as a comment."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from controlplane.runtime.playback import Passage
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.capture.annotated import AnnotatedWriter
from dataplane.ports.columns import descriptor_array


class DroppedWriter:
    def __init__(self, inner: Passage, reasons: list[str], file: BinaryIO) -> None:
        self._inner = inner
        self._reasons = reasons
        self._writer = AnnotatedWriter(file)
        self._arrived: deque[tuple[NDArray[Any], bytes]] = deque()
        self.finish = self._writer.finish

    def passage(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in self._inner(map(self._copy, batches)):
            self._write(batch, *self._arrived.popleft())
            yield batch

    def _copy(self, batch: Batch) -> Batch:
        """An NF edits packets in place, and may do so before it drops them."""
        arrived = descriptor_array(batch).copy()
        starts = arrived["address"] - batch.data.address
        first = int(starts.min()) if batch.count else 0
        last = int((starts + arrived["captured"]).max(initial=0))
        arrived["address"] = starts - first
        self._arrived.append((arrived, bytes(batch.data.view[first:last])))
        return batch

    def _write(self, batch: Batch, arrived: NDArray[Any], data: bytes) -> None:
        arrived["verdict"] = descriptor_array(batch)["verdict"]
        for start, time, captured, wire, link, verdict, *_ in arrived[
            np.flatnonzero(arrived["verdict"])
        ].tolist():
            frame = Frame(data[start : start + captured], time, link, wire)
            self._writer.write(frame, self._reasons[verdict - 1])
