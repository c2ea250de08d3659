"""Tracing some of the recorded packets that a runtime is given."""

from collections.abc import Callable, Iterable

from dataplane.ports.batch import Batch
from dataplane.trace import Trace


class Tracer:
    """Traces the packets with these numbers, which count from 1 as Wireshark's do."""

    def __init__(
        self, run: Callable[[Batch], None], trace: Callable[[Batch], Trace], numbers: Iterable[int]
    ) -> None:
        self.traces: dict[int, Trace] = {}
        self.waiting = sorted(set(numbers), reverse=True)
        self._run, self._trace, self._seen = run, trace, 0

    def process(self, batch: Batch) -> None:
        before, rest = self._seen, batch
        self._seen += batch.count
        while self.waiting and self.waiting[-1] <= self._seen:
            number = self.waiting.pop()
            earlier = number - 1 - before
            head, rest = rest.part(0, earlier), rest.part(earlier, rest.count)
            self._run(head)
            self.traces[number] = self._trace(rest)
            before += earlier
        self._run(rest)
