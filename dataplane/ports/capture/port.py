"""A capture file as a port: read as its receive queue, or written as its send queue."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from dataplane.ports.batch import Batch
from dataplane.ports.capture.reader import CHUNK, CaptureReader, FileBatch
from dataplane.ports.capture.writer import write_capture
from dataplane.ports.port import Port

_BATCHES_IN_FLIGHT = 4


class CapturePort(Port):
    is_live = False
    #: Whether packets may grow, and the bytes to read at once. Set them before opening it.
    resizes, chunk = False, CHUNK

    def open(self) -> None:
        free: list[FileBatch] = []
        self.reader = CaptureReader(self.address, resizes=self.resizes)
        self._batches = self.reader.batches(
            lambda: free.pop() if free else FileBatch(self.chunk, free)
        )

    def close(self) -> None:
        self.reader.stream.close()

    def receive(self) -> Batch | None:
        return next(self._batches, None)

    def warnings(self) -> list[str]:
        return self.reader.warnings()

    @contextmanager
    def writing(self, *, one_source: bool, expected_size: int) -> Iterator[Port]:
        """A second thread writes. The file appears whole at the end, or not at all."""
        self._writes: deque[tuple[Batch, Future[None]]] = deque()
        opened = write_capture(self.address, one_source=one_source, expected_size=expected_size)
        with opened as self._writer, ThreadPoolExecutor(1) as self._thread:
            yield self
            self._await_writes(0)

    def send(self, batch: Batch) -> int:
        self._writes.append((batch, self._thread.submit(self._writer.write, batch)))
        self._await_writes(_BATCHES_IN_FLIGHT - 1)
        return 0

    def _await_writes(self, most: int) -> None:
        while len(self._writes) > most:
            batch, written = self._writes.popleft()
            written.result()
            batch.free()
