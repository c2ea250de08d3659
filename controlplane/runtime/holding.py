"""Giving recorded packets that an NF holds to it again. They keep their places among the others."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from dataplane import SECOND
from dataplane.ports.batch import DESCRIPTOR_SIZE, VERDICT, Batch
from dataplane.ports.counts import of_drops
from dataplane.targets.engine import Engine

#: The most batches that wait for a packet of theirs.
_MOST_WAITING = 8


class _Held(NamedTuple):
    batch: Batch
    row: int
    #: Its last second on the NF's clock.
    until: int


class Holder:
    """Packets are run a second at a time. One that is held is tried after its own and the next."""

    def __init__(self, engine: Engine, run: Callable[[Batch], None]) -> None:
        self._engine, self._run = engine, run
        self._codes = engine.program.held
        self._held: list[_Held] = []

    def finished(
        self, process: Callable[[Batch], None], batches: Iterable[Batch]
    ) -> Iterator[Batch]:
        """Each batch, once all its verdicts are final."""
        waiting: deque[Batch] = deque()
        for batch in batches:
            waiting.append(batch)
            self._process(process, batch) if self._codes else process(batch)
            if len(waiting) > _MOST_WAITING:
                self._held = [each for each in self._held if each.batch is not waiting[0]]
            while waiting and not (self._held and self._held[0].batch is waiting[0]):
                yield waiting.popleft()
        self._held = []
        yield from waiting

    def _process(self, process: Callable[[Batch], None], batch: Batch) -> None:
        def second_of(row: int) -> int:
            return int(batch.descriptors[row].time + batch.time_shift) // SECOND

        batch.retries, done, rows = [], 0, range(batch.count)
        count = self._count()
        while done < batch.count:
            second = max(second_of(done), self._engine.now // SECOND)
            stop = bisect_left(rows, second + 1, done + 1, key=second_of)
            self._held = [each for each in self._held if each.until >= second]
            process(batch if stop - done == batch.count else batch.part(done, stop))
            if count != (count := self._count()):
                verdicts = batch.table.view.cast("H")[VERDICT // 2 :: DESCRIPTOR_SIZE // 2]
                held = (row for row in rows[done:stop] if verdicts[row] in self._codes)
                self._held += (_Held(batch, row, second + 1) for row in held)
            if self._held:
                self._retry()
                count = self._count()
            done = stop

    def _retry(self) -> None:
        packets = [each.batch.descriptors[each.row] for each in self._held]
        again = Batch(len(packets), sum(packet.captured for packet in packets))
        again.count = len(packets)
        for row, packet in enumerate(packets):
            self._engine.retried += of_drops({self._engine.reasons[packet.verdict - 1]: 1})
            again.descriptors[row] = packet
            again.descriptors[row].time = self._engine.now
        self._run(again)
        for held, packet, result in zip(self._held, packets, again, strict=True):
            packet.way = result.way
            held.batch.give_copies(packet, again.copies_of(result))
            packet.address, packet.verdict = result.address, result.verdict
            packet.captured, packet.wire = result.captured, result.wire
        for batch in {each.batch for each in self._held}:
            batch.retries.append(again)
        self._held = [
            h for h, p in zip(self._held, packets, strict=True) if p.verdict in self._codes
        ]

    def _count(self) -> int:
        drops = self._engine.host_drops()
        return sum(drops.get(self._engine.reasons[code - 1], 0) for code in self._codes)
