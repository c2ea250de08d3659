"""What is usual for a path, and whether it is losing probes or delaying them now."""

import math
from dataclasses import dataclass, field

KINDS = LOSS, DELAY = "loss", "delay"

#: The least loss that is looked for, and the most that is taken for normal without having seen it.
_NOTABLE, _NEGLIGIBLE = 0.01, 0.0002
#: Of the log of the odds. On a clean path it takes four bursts.
_CONVINCING = 13
#: Loss is over after so many seconds, in which so many losses were due.
_QUIET, _DUE = 3, 10
#: Reports that make a baseline, and those in a row that change a verdict on delay.
_LEARNING, _STREAK = 3, 2
_LEAST_DELAY = 0.001


@dataclass(slots=True)
class Loss:
    """A cumulative-sum test of the usual rate of loss against a notable one."""

    is_bad: bool = False
    #: Since the path's start.
    all_sent: int = 0
    all_lost: int = 0
    #: When the present suspicion began, and what has been seen since; or 0.
    onset: float = 0
    sent: int = 0
    lost: int = 0
    _odds: float = 0
    _usual_sent: float = 5000
    _usual_lost: float = 0
    _last_loss: float = 0
    _clean: int = 0

    @property
    def usual(self) -> float:
        return max(self._usual_lost / self._usual_sent, _NEGLIGIBLE)

    @property
    def rate(self) -> float:
        """Up to the last loss. It is on the low side, since a suspicion begins with bad luck."""
        return self.lost / (self.sent - self._clean + 100)

    def see(self, sent: int, lost: int, bursts: int, now: float) -> None:
        self.all_sent, self.all_lost = self.all_sent + sent, self.all_lost + lost
        self.sent, self.lost = self.sent + sent, self.lost + lost
        self._clean += sent
        if lost:
            self.onset, self._last_loss, self._clean = self.onset or now, now, 0
        if self.is_bad:
            if now - self._last_loss >= _QUIET and self._clean * self.rate >= _DUE:
                self.forget()
            return
        if self.onset:
            notable = max(_NOTABLE, 4 * self.usual)
            # A full queue drops several in a row, so a burst counts once.
            self._odds += bursts * math.log(notable / self.usual) - sent * (notable - self.usual)
            self.is_bad = self._odds >= _CONVINCING
        if self._odds <= 0:
            fading = max(1 - self.sent / 100_000, 0)
            self._usual_sent = fading * self._usual_sent + self.sent
            self._usual_lost = fading * self._usual_lost + self.lost
            self.forget()

    def forget(self) -> None:
        self.is_bad = False
        self.onset = self._odds = self.sent = self.lost = self._clean = 0


@dataclass(slots=True)
class Delay:
    """It goes by each report's shortest round trip, which load hardly moves."""

    usual: float = math.inf
    latest: float = 0
    is_bad: bool = False
    #: When the reports began to be slow, or 0.
    onset: float = 0
    heard: float = 0
    #: When the baseline was first known.
    learnt: float = math.inf
    _spread: float = 0
    _count: int = 0
    _streak: int = 0

    def see(self, seconds: float, now: float) -> None:
        self.latest, self.heard, self._count = seconds, now, self._count + 1
        if self._count <= _LEARNING:
            self.usual = min(self.usual, seconds)
            self.learnt = now if self._count == _LEARNING else self.learnt
            return
        excess, margin = seconds - self.usual, max(_LEAST_DELAY, self.usual / 4, 6 * self._spread)
        is_slow = excess > margin / (1 + self.is_bad)
        self._streak = self._streak + 1 if is_slow != self.is_bad else 0
        if self._streak >= _STREAK:
            self.is_bad, self._streak = is_slow, 0
        if is_slow or self.is_bad:
            self.onset = self.onset or now
        else:
            self.onset = 0
            # A baseline that was learnt during a fault falls at once.
            self.usual += excess if excess < -margin else excess / 64
            self._spread += (min(abs(excess), margin) - self._spread) / 32


@dataclass(eq=False, slots=True)
class Path:
    """From a node to one of its pods, or between two nodes, from either end."""

    component: str
    #: One or two.
    nodes: tuple[str, ...]
    #: A pod's.
    uid: str = ""
    loss: Loss = field(default_factory=Loss)
    #: By the node that probes, and whether that is over UDP.
    delays: dict[tuple[str, bool], Delay] = field(default_factory=dict)
    heard: float = 0

    @property
    def is_suspect(self) -> bool:
        return bool(self.loss.onset) or any(each.onset for each in self.delays.values())

    def is_bad(self, kind: str) -> bool:
        return self.loss.is_bad if kind == LOSS else any(d.is_bad for d in self.delays.values())

    def onset(self, kind: str) -> float:
        if kind == LOSS:
            return self.loss.onset
        return min((each.onset for each in self.delays.values() if each.onset), default=0)

    def slowest(self) -> Delay | None:
        return max(
            self.delays.values(), key=lambda d: (d.heard > self.heard - 2, d.latest), default=None
        )

    def rest(self, before: float = math.inf) -> None:
        """Keep the baselines, and drop the verdicts that nothing has upheld since then."""
        if self.heard < before:
            self.loss.forget()
        for delay in self.delays.values():
            if delay.heard < before:
                delay.is_bad, delay.onset = False, 0
