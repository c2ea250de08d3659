"""Playing recorded packets from ports, through an NF, to a port."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from dataplane import LateenError
from dataplane.loading import catalog
from dataplane.ports.batch import Batch
from dataplane.ports.capture.port import CapturePort
from dataplane.ports.port import Port, kind_of

Process = Callable[[Batch], None]
#: It yields each batch, in order, once that has been processed.
Passage = Callable[[Iterable[Batch]], Iterable[Batch]]


@dataclass
class Merged:
    """Captures, each with the number of the port that its packets come from."""

    inputs: Sequence[tuple[int, str]]

    def __str__(self) -> str:
        return ", ".join(f"{port}={capture}" for port, capture in self.inputs)


#: A capture's path, KIND:ADDRESS of another port with recorded packets, several, or batches.
Source = str | Merged | Iterable[Batch]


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
    #: What left by each port, if ports matter. Copies count there, and not among the packets.
    ports: dict[int, int] = field(default_factory=dict)
    copies: int = 0
    dropped_copies: dict[str, int] = field(default_factory=dict)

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
            "ports": {str(port): count for port, count in self.ports.items()},
            "copies": self.copies,
            "dropped_copies": self.dropped_copies,
            "tiers": {"nic": self.on_nic, "host": self.packets - self.on_nic},
            "seconds": round(self.seconds, 6),
            "warnings": self.warnings,
        }


def port_of(source: str) -> Port:
    is_kind = ":" in source and source.partition(":")[0] in catalog.installed_names(catalog.PORTS)
    is_kind = is_kind and not Path(source).exists()
    kind, address = kind_of(source) if is_kind else (CapturePort, source)
    if kind.is_live:
        raise LateenError(f"{source} is a live port. Give it to `lateen deploy`.")
    return kind(address)


def play(
    engine: Engine,
    sources: Sequence[Source],
    output: str | None = None,
    *,
    expected_size: int = 0,
    progress: Callable[[int], None] = lambda bytes_read: None,
    passage: Passage | None = None,
) -> Summary:
    """Play the sources one after another. `passage` stands in for the engine's `process`."""
    started, summary = time.perf_counter(), Summary()
    with ExitStack() as stack:
        sink = output and stack.enter_context(
            CapturePort(output).writing(one_source=len(sources) == 1, expected_size=expected_size)
        )
        batches = batches_of(engine, sources, summary.warnings, progress)
        for batch in passage(batches) if passage else batches:
            if not passage:
                engine.process(batch)
            summary.packets += batch.count
            if sink:
                sink.send(_with_copies(batch) if batch.copies else batch)
            else:
                batch.free()
    summary.drops = dict(sorted(engine.drops().items(), key=lambda item: -item[1]))
    summary.on_nic = engine.completed_on_nic
    summary.seconds = time.perf_counter() - started
    return summary


def _with_copies(batch: Batch) -> Batch:
    from dataplane.ports.flattening import flattened

    return flattened(batch)[0]


def batches_of(
    engine: Engine,
    sources: Iterable[Source],
    warnings: list[str],
    progress: Callable[[int], None] = lambda bytes_read: None,
) -> Iterator[Batch]:
    """A source that is older than the last one goes on from where that ended."""
    bytes_read = 0

    def read(port: Port) -> Iterator[Batch]:
        nonlocal bytes_read
        if isinstance(port, CapturePort):
            port.resizes = engine.resizes
            # Waking other threads takes as long as some thousands of packets do.
            port.chunk *= 1 if engine.workers == 1 else 8
        own = 0
        with port:
            for batch in iter(port.receive, None):
                yield batch
                if isinstance(port, CapturePort):
                    before, own = own, port.reader.stream.stored_bytes_read
                    progress(bytes_read := bytes_read + own - before)
            warnings.extend(port.warnings())

    def opened(source: Source) -> Iterable[Batch]:
        if isinstance(source, Merged):
            from dataplane.ports.merging import merged

            return merged([(port, read(port_of(capture))) for port, capture in source.inputs])
        return read(port_of(source)) if isinstance(source, str) else source

    for source in sources:
        shift = None
        for batch in opened(source):
            if shift is None and batch.count:
                shift = max(engine.now - batch.descriptors[0].time, 0)
            batch.time_shift = shift or 0
            yield batch
