"""Reading a capture in batches, in memory that does not depend on its size."""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from dataplane.native.memory import Memory
from dataplane.ports.batch import Batch
from dataplane.ports.capture import formats as f
from dataplane.ports.capture.containers import Container, FormatError, Pcap, Pcapng
from dataplane.ports.capture.links import unparsed_warning
from dataplane.ports.capture.stream import CaptureError, Stream

#: Above the longest pcap record, and small enough to stay in the cache between steps.
CHUNK = 1 << 20

_OTHER_FORMATS = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zX": "xz",
    b"BZh": "bzip2",
    b"\x04\x22\x4d\x18": "lz4",
    b"PK\x03\x04": "zip",
    b"\x1f\x8b": "gzip, twice",
}


class FileBatch(Batch):
    """A batch whose data is a stretch of a capture file, which a writer can copy from."""

    container: Container

    def __init__(self, size: int = CHUNK, pool: "list[FileBatch] | None" = None) -> None:
        # The shortest record, in either format, has 16 bytes.
        super().__init__(size // 16, size)
        self.used, self._pool = 0, pool
        #: For each packet, 32 bits: where its record begins in the data.
        self.starts = Memory(4 * self.capacity)

    def free(self) -> None:
        if self._pool is not None:
            self._pool.append(self)


class CaptureReader:
    """pcap or pcapng, told apart by content. `-` is standard input."""

    def __init__(self, path: str | Path, *, resizes: bool = False) -> None:
        self.stream = Stream(path)
        self.name = self.stream.name
        head = bytearray(f.PCAP_FILE_HEADER)
        self._unread = b""
        self._zeros_from: int | None = None
        try:
            del head[self.stream.fill(memoryview(head)) :]
            self.container = self._recognise(bytes(head), resizes)
        except FormatError as error:
            self.stream.close()
            raise CaptureError(self.name, 0, str(error)) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stream.close()

    def batches(self, take: Callable[[], FileBatch] = FileBatch) -> Iterator[FileBatch]:
        """Fill the batches that `take` supplies. It may hand out one that is finished with."""
        container, more = self.container, True
        while more:
            batch = take()
            if container[f.NEEDED] > batch.data.size:
                batch = FileBatch(container[f.NEEDED])
            view, kept = batch.data.view, len(self._unread)
            view[:kept] = self._unread
            size = kept + self.stream.fill(view[kept:])
            more = size == len(view)
            try:
                container.scan(batch, size)
            except FormatError as error:
                offset = self.stream.offset - size + container[f.POSITION]
                if not self._ends_in_zeros(view[container[f.POSITION] : size]):
                    raise CaptureError(self.name, offset, str(error)) from None
                self._zeros_from, size, more = offset, container[f.POSITION], False
            batch.container, batch.used = container, container[f.POSITION]
            self._unread = bytes(view[batch.used : size])
            yield batch
        if isinstance(container, Pcapng) and not container.sections:
            raise CaptureError(self.name, 0, "the file ends inside its header")

    def warnings(self) -> list[str]:
        """What the user should know, once every batch has been read."""
        links = self.container.packets_by_link()
        found = [unparsed_warning(link, packets) for link, packets in links.items()]
        if self._zeros_from is not None:
            found.append(
                f"the file is cut off: after byte {self._zeros_from} it has only zeros. "
                f"Its {links.total():,} whole packets were read"
            )
        elif self._unread or self.stream.cut_off:
            offset = self.stream.offset - len(self._unread)
            found.append(
                f"the file is cut off (truncated) after byte {offset}: "
                f"its {links.total():,} whole packets were read"
            )
        if self.container.has_fcs:
            found.append("frames end in a frame check sequence, which is not recomputed")
        return [f"{self.name}: {warning}" for warning in found if warning]

    def _ends_in_zeros(self, rest: memoryview) -> bool:
        """A capturing program that dies can leave the space that it had reserved."""
        more = memoryview(bytearray(CHUNK))
        while rest and bytes(rest).count(0) == len(rest):
            rest = more[: self.stream.fill(more)]
        return not rest

    def _recognise(self, head: bytes, resizes: bool) -> Container:
        for order in "<>":
            magic = struct.unpack_from(f"{order}I", head.ljust(4, b"\0"))[0]
            if magic in (f.PCAP_MICRO, f.PCAP_NANO, f.PCAP_MODIFIED):
                return Pcap(head, order, resizes)
            if magic == f.SECTION_HEADER:
                self._unread = head
                return Pcapng(resizes)
        if not head:
            raise FormatError("it is empty, so it is not a capture")
        for signature, name in _OTHER_FORMATS.items():
            if head.startswith(signature):
                raise FormatError(
                    f"it is compressed with {name}. Unpack it first, or pipe it to `-`."
                )
        raise FormatError(f"it is neither pcap nor pcapng: it begins with {head[:8]!r}")
