"""Carrying a policy's decisions out, on any NIC tier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from controlplane.residency import POLICIES
from controlplane.residency.benefit import Benefit
from controlplane.residency.policies import NOTHING, FirstCome, LeastRecentlyUsed, News, Policy
from dataplane import MILLISECOND
from dataplane.targets.tier import IS_NEW, Review, Shelf, Slots

KINDS: dict[str, Callable[[Shelf], Policy]] = dict(
    zip(POLICIES, (Benefit, LeastRecentlyUsed, FirstCome), strict=True)
)
_INTERVAL, _REST_FOR_EACH = MILLISECOND, 1e-5
_FEWEST_USES, _MOST_USES = 64, 1 << 17


@dataclass
class MoveCounts:
    installs: int = 0
    evictions: int = 0
    failed_installs: int = 0


class Keeper:
    """Of one shelf."""

    def __init__(self, shelf: Shelf, policy: Policy) -> None:
        self.shelf, self.policy = shelf, policy
        self.counts = MoveCounts()
        self._pinned = NOTHING

    def review(self) -> None:
        uses = self.shelf.host_uses()
        if self.shelf.is_whole:
            return self.install(np.unique(uses))
        if self.shelf.capacity == 0 or not (len(uses) or len(self.shelf)):
            return
        is_new = uses >= IS_NEW
        created, (residents, used) = uses[is_new] - IS_NEW, self.shelf.nic_uses()
        if len(self._pinned):
            self._pinned = np.setdiff1d(self.pinned, created)
            is_free = ~np.isin(residents, self._pinned)
            residents, used = residents[is_free], used[is_free]
        room = self.shelf.capacity - len(self.shelf)
        moves = self.policy.decide(News(created, uses[~is_new], residents, used, room))
        self.evict(moves.evict)
        self.install(moves.install)

    @property
    def pinned(self) -> Slots:
        """A pin ends with its entry."""
        return self._pinned[self.shelf.holds(self._pinned)]  # type: ignore[no-any-return]

    def pin(self, slots: Slots) -> NDArray[Any]:
        """Whether each is now resident. Entries that are not pinned make room."""
        self.review()
        wanted = np.unique(slots[~self.shelf.holds(slots)])
        others = np.setdiff1d(self.shelf.nic_uses()[0], np.union1d(self._pinned, slots))
        self.evict(others[: max(len(wanted) + len(self.shelf) - self.shelf.capacity, 0)])
        self.install(wanted)
        is_held = self.shelf.holds(slots)
        self._pinned = np.union1d(self._pinned, slots[is_held])
        return is_held

    def unpin(self, slots: Slots) -> None:
        self._pinned = np.setdiff1d(self._pinned, slots)

    def evict(self, slots: Slots) -> None:
        if len(slots):
            self.counts.evictions += int(self.shelf.holds(slots).sum())
            self.shelf.evict(slots)

    def install(self, slots: Slots) -> None:
        if len(slots):
            installed = int(self.shelf.install(slots).sum())
            self.counts.installs += installed
            self.counts.failed_installs += len(slots) - installed


class Residency:
    def __init__(self, shelves: Sequence[Shelf], policy: str = POLICIES[0]) -> None:
        self.policy = policy
        self.keepers = {shelf.name: Keeper(shelf, KINDS[policy](shelf)) for shelf in shelves}
        self.next_review = Review(0, 1, _FEWEST_USES)
        #: On live ports, the seconds that should pass before the next review.
        self.rest = 0.0

    def choose(self, policy: str) -> None:
        if policy != self.policy:
            self.policy = policy
            for keeper in self.keepers.values():
                keeper.policy = KINDS[policy](keeper.shelf)

    def review(self, now: int) -> None:
        for keeper in self.keepers.values():
            keeper.review()
        # A review reads every resident, so the more there are, the longer it can wait.
        held = sum(
            len(keeper.shelf) for keeper in self.keepers.values() if not keeper.shelf.is_whole
        )
        most = min(max(2 * held, _FEWEST_USES), _MOST_USES)
        self.next_review = Review(now + _INTERVAL, 1 + held // 8, most)
        self.rest = held * _REST_FOR_EACH
