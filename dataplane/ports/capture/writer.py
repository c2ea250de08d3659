"""Writing the forwarded packets of batches as pcap or pcapng.

A capture that is written in its own format keeps its headers, byte order, comments and other
blocks. Anything else is written with nanosecond timestamps.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from dataplane.errors import LateenError
from dataplane.language.packets.numbers import Link
from dataplane.language.packets.resizing import HEADROOM
from dataplane.native.memory import Memory
from dataplane.output import CAPTURES, format_of, whole_file
from dataplane.ports.batch import FORWARD, Batch
from dataplane.ports.capture import formats as f
from dataplane.ports.capture import kernels
from dataplane.ports.capture.containers import Pcap, Pcapng
from dataplane.ports.capture.links import link_name
from dataplane.ports.capture.reader import FileBatch


class CaptureWriter(ABC):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._buffer = Memory(0)

    @abstractmethod
    def write(self, batch: Batch) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Make the file valid even if it has no packets."""

    def _encode(self, kernel: str, batch: Batch, *arguments: int) -> int:
        most = batch.data.size + batch.growth + batch.capacity * (HEADROOM + 40)
        if self._buffer.size < most:
            self._buffer = Memory(most)
        size = kernels.run(
            kernel, self._buffer.address, batch.table.address, batch.count, *arguments
        )
        self._file.write(self._buffer.view[: max(size, 0)])
        return size

    def _copy(self, kernel: str, batch: FileBatch, *arguments: int) -> None:
        table, data = batch.table.address, batch.data.address
        if not batch.container.resizes and kernels.run("all_forwarded", table, batch.count):
            self._file.write(batch.data.view[: batch.used])
        else:
            self._encode(kernel, batch, data, batch.starts.address, *arguments)


class PcapWriter(CaptureWriter):
    def __init__(self, file: BinaryIO, name: str, one_source: bool) -> None:
        super().__init__(file)
        self._name = name
        self._one_source = one_source
        self._link: int | None = None
        self._link_if_empty: int | None = None

    def write(self, batch: Batch) -> None:
        container = batch.container if isinstance(batch, FileBatch) else None
        if isinstance(batch, FileBatch) and isinstance(container, Pcap) and self._one_source:
            if self._link is None:
                self._link = container.first_link
                self._file.write(container.header)
            self._copy("copy_pcap", batch, container[f.RECORD_HEADER], container[f.SWAPPED])
            return
        if container and self._link_if_empty is None:
            self._link_if_empty = container.first_link
        if self._link is None:
            self._begin(next((packet.link for packet in batch if packet.verdict == FORWARD), None))
        if self._link is not None and (outcome := self._encode("to_pcap", batch, self._link)) < 0:
            links = f"{link_name(self._link)} and {link_name(-1 - outcome)}"
            raise LateenError(
                f"{self._name}: pcap holds one link type, and these packets have {links}. "
                "Name the output .pcapng instead."
            )

    def finish(self) -> None:
        if self._link is None:
            self._begin(Link.ETHERNET if self._link_if_empty is None else self._link_if_empty)

    def _begin(self, link: int | None) -> None:
        if link is not None:
            self._link = link
            self._file.write(struct.pack("=IHH8xII", f.PCAP_NANO, 2, 4, f.FULL_SNAP_LENGTH, link))


class PcapngWriter(CaptureWriter):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._started = False
        #: The link type of the open section, if this writer made that section.
        self._link: int | None = None

    def write(self, batch: Batch) -> None:
        container = batch.container if isinstance(batch, FileBatch) else None
        if isinstance(batch, FileBatch) and isinstance(container, Pcapng):
            self._started, self._link = True, None
            self._copy("copy_pcapng", batch, batch.used, container.resizes)
            return
        link = container.first_link if container else batch.descriptors[0].link
        if link != self._link:
            self._started, self._link = True, link
            self._file.write(section_header() + interface_description(link or 0))
        self._encode("to_pcapng", batch)

    def finish(self) -> None:
        if not self._started:
            self._file.write(section_header() + interface_description(Link.ETHERNET))


def block(kind: int, body: bytes) -> bytes:
    length = struct.pack("=I", len(body) + 12)
    return struct.pack("=I", kind) + length + body + length


def section_header() -> bytes:
    return block(f.SECTION_HEADER, struct.pack("=IHHq", f.BYTE_ORDER_MAGIC, 1, 0, -1))


def interface_description(link: int) -> bytes:
    """An interface with no snap length, whose clock counts nanoseconds."""
    options = struct.pack("=HHB3xI", f.OPTION_RESOLUTION, 1, 9, f.OPTION_END)
    return block(f.INTERFACE_DESCRIPTION, struct.pack("=H6x", link) + options)


@contextmanager
def write_capture(
    path: str | Path, *, one_source: bool = False, expected_size: int = 0
) -> Iterator[CaptureWriter]:
    """A writer for the format that the name ends in: pcapng for .pcapng, and otherwise pcap."""
    is_pcapng = format_of(path, CAPTURES) in (".pcapng", ".ntar")
    with whole_file(path, expected_size) as file:
        writer = PcapngWriter(file) if is_pcapng else PcapWriter(file, str(path), one_source)
        yield writer
        writer.finish()
