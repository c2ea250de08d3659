"""`--dropped FILE`: a pcapng of the dropped packets, each with its reason as a comment."""

from typing import BinaryIO

import numpy as np

from controlplane.runtime.playback import Process
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.capture.annotated import AnnotatedWriter
from dataplane.ports.columns import descriptor_array


class DroppedWriter:
    def __init__(self, inner: Process, reasons: list[str], file: BinaryIO) -> None:
        self._inner = inner
        self._reasons = reasons
        self._writer = AnnotatedWriter(file)
        self.finish = self._writer.finish

    def process(self, batch: Batch) -> None:
        if not batch.count:
            return
        # An NF edits packets in place, and may do so before it drops them.
        descriptors = descriptor_array(batch)
        arrived = descriptors.copy()
        starts = arrived["address"] - batch.data.address
        first, last = int(starts.min()), int((starts + arrived["captured"]).max())
        data = bytes(batch.data.view[first:last])
        self._inner(batch)
        arrived["address"], arrived["verdict"] = starts - first, descriptors["verdict"]
        for start, time, captured, wire, link, verdict, _ in arrived[
            np.flatnonzero(arrived["verdict"])
        ].tolist():
            frame = Frame(data[start : start + captured], time, link, wire)
            self._writer.write(frame, self._reasons[verdict - 1])
