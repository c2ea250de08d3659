"""Admission control for each worker that has its own state, seen as one."""

from collections import Counter
from typing import Any, NamedTuple

from dataplane.admission.control import AdmissionControl, Established
from dataplane.admission.state import Level
from dataplane.targets.engine import Engine


class Load(NamedTuple):
    """The worst of any worker's. Times are in nanoseconds."""

    level: Level
    queue_delay: int
    busy: int
    #: How often a worker has entered overload.
    episodes: int
    # Of the last episode.
    started_at: int
    peak_delay: int
    worst_level: int


class Admissions:
    def __init__(self, engine: Engine) -> None:
        self.each = [AdmissionControl(engine, worker) for worker in range(engine.workers)]
        self.first, *self._others = self.each

    def guard(self, established: Established | None, clock_offset: int) -> None:
        if established:
            self.first.take_in(established)
        for other in self._others:
            self.first.share_with(other)
        for each in self.each:
            each.guard()
            each.state.clock_offset[0] = clock_offset

    def stand_down(self) -> Established:
        for other in self._others:
            other.share_with(self.first)
        for each in self.each:
            each.stand_down()
        return self.first.established()

    def set_policy(self, **parameters: Any) -> None:
        for each in self.each:
            each.set_policy(**parameters)

    def drops(self) -> dict[str, int]:
        return sum((Counter(each.drops()) for each in self.each), Counter())

    def load(self) -> Load:
        contexts = [each.context for each in self.each]
        latest = max(context.started_at for context in contexts)
        lately = [
            each.context for each in self.each if each.level or each.context.started_at == latest
        ]
        return Load(
            max(each.level for each in self.each),
            max(context.queue_delay for context in contexts),
            max(context.busy for context in contexts),
            sum(context.episodes for context in contexts),
            min(context.started_at for context in lately),
            max(context.peak_delay for context in lately),
            max(context.worst_level for context in lately),
        )
