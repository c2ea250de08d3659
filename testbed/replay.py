"""Running captures through an NF, as a bump in the wire."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from dataplane import LateenError
from dataplane.ports.batch import Batch
from dataplane.ports.capture.reader import CHUNK, CaptureReader, FileBatch
from dataplane.ports.capture.stream import STANDARD_INPUT
from dataplane.ports.capture.writer import CaptureWriter, write_capture

_BATCHES_IN_FLIGHT = 4

Process = Callable[[Batch], None]


class Engine(Protocol):
    """What a replay needs of an engine."""

    workers: int
    resizes: bool

    @property
    def now(self) -> int: ...

    @property
    def completed_on_nic(self) -> int: ...

    def process(self, batch: Batch) -> None: ...

    def drops(self) -> dict[str, int]: ...


@dataclass
class Summary:
    packets: int = 0
    drops: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0
    on_nic: int = 0

    @property
    def dropped(self) -> int:
        return sum(self.drops.values())

    @property
    def forwarded(self) -> int:
        return self.packets - self.dropped

    def as_json(self) -> dict[str, Any]:
        return {
            "packets": self.packets,
            "forwarded": self.forwarded,
            "dropped": self.dropped,
            "drops": self.drops,
            "tiers": {"nic": self.on_nic, "host": self.packets - self.on_nic},
            "seconds": round(self.seconds, 6),
            "warnings": self.warnings,
        }


def check_files(
    captures: Sequence[str], outputs: Sequence[str], read_too: Path | None = None
) -> int | None:
    """Find the plain mistakes before any time goes on compiling. Return the captures' size."""
    if list(captures).count(STANDARD_INPUT) > 1:
        raise LateenError("standard input can be read only once")
    inputs = [Path(file) for file in (*captures, read_too) if file and Path(file).is_file()]
    for number, output in enumerate(outputs):
        path = Path(output).resolve()
        if not path.parent.is_dir():
            raise LateenError(f"cannot write {output}: its directory does not exist")
        if path.exists() and any(map(path.samefile, inputs)):
            raise LateenError(f"{output} is an input too. Write to another file.")
        if not path.is_char_device() and path in (Path(o).resolve() for o in outputs[:number]):
            raise LateenError(f"{output} is named for two outputs. Give each its own file.")
    total: int | None = 0
    for capture in captures:
        path = Path(capture)
        if capture == STANDARD_INPUT or path.is_fifo() or path.is_char_device():
            total = None
            continue
        with CaptureReader(capture) as reader:
            total = None if total is None else total + (reader.stream.size or 0)
    return total


def replay(
    engine: Engine,
    sources: Sequence[str | Iterable[Batch]],
    output: str | None = None,
    process: Process | None = None,
    *,
    expected_size: int = 0,
    progress: Callable[[int], None] = lambda bytes_read: None,
) -> Summary:
    """Play the sources, which are captures or batches, one after another.

    `process` stands in for the engine's own, to watch the packets on their way.
    """
    play = partial(_play, engine, process or engine.process)
    # Waking other threads takes as long as some thousands of packets do.
    chunk = CHUNK if engine.workers == 1 else 8 * CHUNK
    started, summary, bytes_read = time.perf_counter(), Summary(), 0
    with ExitStack() as stack:
        sink = _Sink(None, None, chunk)
        if output:
            opened = write_capture(
                output, one_source=len(sources) == 1, expected_size=expected_size
            )
            writer, thread = stack.enter_context(opened), stack.enter_context(ThreadPoolExecutor(1))
            sink = _Sink(writer, thread, chunk)
        for source in sources:
            if not isinstance(source, str):
                summary.packets += play(source, sink, lambda: None)
                continue
            with CaptureReader(source, resizes=engine.resizes) as reader:
                stream = reader.stream
                report = lambda: progress(bytes_read + stream.stored_bytes_read)  # noqa: B023, E731
                summary.packets += play(reader.batches(sink.free_batch), sink, report)
                summary.warnings += reader.warnings()
                bytes_read += stream.stored_bytes_read
        sink.drain()
    summary.drops = dict(sorted(engine.drops().items(), key=lambda item: -item[1]))
    summary.on_nic = engine.completed_on_nic
    summary.seconds = time.perf_counter() - started
    return summary


def _play(
    engine: Engine,
    process: Process,
    batches: Iterable[Batch],
    sink: "_Sink",
    done: Callable[[], None],
) -> int:
    packets, time_shift = 0, 0
    for batch in batches:
        if batch.count and not packets:
            # A capture that is older than the last one goes on from where that ended.
            time_shift = max(engine.now - batch.descriptors[0].time, 0)
        batch.time_shift = time_shift
        process(batch)
        packets += batch.count
        sink.put(batch)
        done()
    return packets


class _Sink:
    """Writes batches on a second thread, and hands their memory back for reuse."""

    def __init__(
        self, writer: CaptureWriter | None, thread: ThreadPoolExecutor | None, chunk: int
    ) -> None:
        self._chunk = chunk
        self._writer = writer
        self._thread = thread
        self._writing: deque[tuple[Batch, Future[None]]] = deque()
        self._free: FileBatch | None = None

    def put(self, batch: Batch) -> None:
        if self._writer and self._thread:
            self._writing.append((batch, self._thread.submit(self._writer.write, batch)))
            if len(self._writing) < _BATCHES_IN_FLIGHT:
                return
            batch, written = self._writing.popleft()
            written.result()
        self._free = batch if isinstance(batch, FileBatch) else None

    def free_batch(self) -> FileBatch:
        batch, self._free = self._free, None
        return batch or FileBatch(self._chunk)

    def drain(self) -> None:
        while self._writing:
            self._writing.popleft()[1].result()
