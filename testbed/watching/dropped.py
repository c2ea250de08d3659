"""`--dropped FILE`: a pcapng of the dropped packets, each with its reason as a comment."""

import struct
from typing import BinaryIO

import numpy as np

from dataplane.ports.batch import Batch
from dataplane.ports.capture import formats, writer
from dataplane.ports.columns import descriptor_array
from testbed.replay import Process


class DroppedWriter:
    def __init__(self, inner: Process, reasons: list[str], file: BinaryIO) -> None:
        self._inner = inner
        self._file = file
        self._comments = [_comment(reason) for reason in reasons]
        self._interfaces: dict[int, int] = {}
        file.write(writer.section_header())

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
            number = self._interface(link)
            header = struct.pack("=5I", number, time >> 32, time & 0xFFFFFFFF, captured, wire)
            body = header + _padded(data[start : start + captured]) + self._comments[verdict - 1]
            self._file.write(writer.block(formats.ENHANCED_PACKET, body))

    def finish(self) -> None:
        """Some readers refuse a file without an interface."""
        if not self._interfaces:
            self._interface(1)

    def _interface(self, link: int) -> int:
        if link not in self._interfaces:
            self._interfaces[link] = len(self._interfaces)
            self._file.write(writer.interface_description(link))
        return self._interfaces[link]


def _comment(reason: str) -> bytes:
    text = reason.encode()
    option = struct.pack("=HH", formats.OPTION_COMMENT, len(text)) + _padded(text)
    return option + struct.pack("=HH", formats.OPTION_END, 0)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)
