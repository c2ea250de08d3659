"""Taking records from an NF's queues, and giving them to whoever wants them."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane import Metric, RecordQueue
from dataplane.language.state.record_queue import EMITTED, LOST, TAKEN, queues_in
from dataplane.targets.engine import Engine

Records = NDArray[Any]
#: The most records of one worker that are given at once, and the most packets between deliveries.
AT_ONCE = 1 << 14


class Delivery:
    """Records leave a queue once its subscriber has accepted them, so a crash loses none."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self.queues = engine, queues_in(engine.program.states)
        #: One that returns False is given the same records again later.
        self.subscribers: dict[RecordQueue[Any], Callable[[Records], object]] = {}
        #: It is then shown them, with their queue's name.
        self.listener: Callable[[str, Records], None] = lambda name, records: None
        self.packets_at_once = min(AT_ONCE, *(q.size // 4 or 1 for q in self.queues.values()))
        self._offered: dict[str, tuple[Records, list[int]]] = {}
        #: No record is later, although the clock may have been moved on to end all flows.
        self.latest: int | None = None

    def deliver(self, seconds: float = float("inf")) -> bool:
        """Return whether the time ran out first."""
        deadline = time.monotonic() + seconds
        while any([self._deliver(name) for name in self.queues]):  # noqa: C419
            if time.monotonic() > deadline:
                return True
        return False

    def lost(self, name: str) -> int:
        return sum(counts[LOST] for counts in self._counts(name))

    def waiting(self, name: str) -> int:
        return sum(counts[EMITTED] - counts[TAKEN] for counts in self._counts(name))

    def metrics(self) -> Iterator[Metric]:
        for name in self.queues:
            labels, taken = {"queue": name}, sum(counts[TAKEN] for counts in self._counts(name))
            yield Metric("records_total", "Records that have left their queue.", taken, labels)
            yield Metric("records_waiting", "Records in a queue.", self.waiting(name), labels)
            text = "Records that found their queue full."
            yield Metric("records_lost_total", text, self.lost(name), labels)

    def _deliver(self, name: str) -> bool:
        """Return whether there may be more."""
        queue, was_offered = self.queues[name], name in self._offered
        if not self.waiting(name):
            return False
        records, ends = self._offered[name] = self._offered.get(name) or self._next(name)
        if queue in self.subscribers and self.subscribers[queue](records) is False:
            return False
        del self._offered[name]
        for worker, end in enumerate(ends):
            self._engine.write_word(queue._counts, worker, TAKEN, end)
        self.listener(name, records)
        return was_offered or len(records) >= AT_ONCE

    def _next(self, name: str) -> tuple[Records, list[int]]:
        """The oldest, and where each worker's end."""
        queue, every = self.queues[name], self._counts(name)
        self._engine.finish_burst()
        ends = [min(counts[EMITTED], counts[TAKEN] + AT_ONCE) for counts in every]
        parts: list[Records] = []
        kind = dtype_of_queue(queue)
        for worker, (counts, end) in enumerate(zip(every, ends, strict=True)):
            # numpy copies opaque rows whole, and records field by field.
            ring = np.frombuffer(self._engine.view_of(queue._ring, worker), f"V{kind.itemsize}")
            start, count = counts[TAKEN] % queue.size, end - counts[TAKEN]
            parts += ring[start : start + count], ring[: max(start + count - queue.size, 0)]
        rows = np.concatenate(parts)
        if len(every) > 1:
            rows = rows[rows.view(kind)["time"].argsort(kind="stable")]
        records = rows.view(kind)
        if self.latest is not None:
            records["time"] = records["time"].clip(None, self.latest)
        return records, ends

    def _counts(self, name: str) -> list[list[int]]:
        register, workers = self.queues[name]._counts, range(self._engine.workers)
        return [self._engine.view_of(register, worker).cast("Q").tolist() for worker in workers]


def dtype_of_queue(queue: RecordQueue[Any]) -> np.dtype[Any]:
    """`time`, and the record's own fields."""
    stored: Any = queue._ring._layout.dtype
    formats, offsets = zip(*stored.fields.values(), strict=True)
    names = [name.removeprefix("record.") for name in stored.names]
    whole: Any = {"names": names, "formats": formats, "offsets": offsets}
    kind: np.dtype[Any] = np.dtype(whole | {"itemsize": stored.itemsize})
    return kind
