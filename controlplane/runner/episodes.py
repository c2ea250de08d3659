"""Reporting overload. The packet loop detects it, and this turns its notes into episodes."""

import time
from collections import deque
from collections.abc import Callable, Mapping

from controlplane.api import control_pb2 as pb
from dataplane import SECOND
from dataplane.admission.program import REASONS
from dataplane.admission.workers import Admissions
from dataplane.ports.loop import Emit

_REMEMBERED = 64


class Episodes:
    """`drops` gives the deployment's counts. Call `follow` often: an episode lasts a second."""

    def __init__(
        self,
        admission: Admissions,
        drops: Callable[[], Mapping[str, int]],
        emit: Emit,
        earlier: pb.Overload | None,
    ) -> None:
        self._admission, self._drops, self._emit = admission, drops, emit
        earlier = earlier or pb.Overload()
        self._episodes = deque(earlier.episodes, _REMEMBERED)
        self._count, self._noticed = earlier.episode_count, 0
        self._open: pb.Overload.Episode | None = None
        self._shed = self._shed_so_far()
        self._utilisation, self._sampled = 0.0, (time.monotonic_ns(), 0)

    def follow(self) -> None:
        self._load = load = self._admission.load()
        if self._open:
            self._bring_up_to_date(self._open)
            self._noticed = load.episodes
            if not load.level:
                self._close(self._open)
        if load.episodes != self._noticed:
            self._noticed, self._count = load.episodes, self._count + 1
            self._episodes.append(episode := pb.Overload.Episode())
            episode.start.FromNanoseconds(self._by_the_wall(load.started_at))
            self._open = episode
            self._emit("overload", f"overloaded: packets wait {load.peak_delay / 1e6:.0f} ms")
        now, (then, busy) = time.monotonic_ns(), self._sampled
        if now - then >= SECOND:
            self._utilisation = min((load.busy - busy) / (now - then), 1)
            self._sampled = now, load.busy

    def describe(self, *, detailed: bool) -> pb.Overload:
        self.follow()
        return pb.Overload(
            level=_level(self._load.level),
            queue_delay_seconds=self._load.queue_delay / SECOND,
            utilisation=self._utilisation,
            episode_count=self._count,
            episodes=self._episodes if detailed else (),
        )

    def _bring_up_to_date(self, episode: pb.Overload.Episode) -> None:
        before, self._shed = self._shed, self._shed_so_far()
        episode.shed_new += self._shed[0] - before[0]
        episode.shed_established += self._shed[1] - before[1]
        episode.worst_level = max(episode.worst_level, _level(self._load.worst_level))
        episode.peak_delay_seconds = max(episode.peak_delay_seconds, self._load.peak_delay / SECOND)

    def _close(self, episode: pb.Overload.Episode) -> None:
        self._open = None
        episode.end.GetCurrentTime()
        seconds = (episode.end.ToNanoseconds() - episode.start.ToNanoseconds()) / SECOND
        self._emit(
            "overload_ended",
            f"recovered after {seconds:.1f} s, having shed {episode.shed_new:,} packets of new "
            f"flows and {episode.shed_established:,} of established ones",
        )

    def _shed_so_far(self) -> list[int]:
        drops = self._drops()
        return [drops.get(reason, 0) for reason in REASONS]

    def _by_the_wall(self, then: int) -> int:
        return time.time_ns() - (
            time.monotonic_ns() + self._admission.first.state.clock_offset[0] - then
        )


def _level(level: int) -> "pb.Overload.Level":
    return pb.Overload.CALM + level  # type: ignore[return-value]
