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
from dataplane.targets.tier import IS_NEW, OffloadTable, Review, Slots, SlotsByTable

KINDS: dict[str, Callable[[OffloadTable], Policy]] = dict(
    zip(POLICIES, (Benefit, LeastRecentlyUsed, FirstCome), strict=True)
)
#: The slots of the entries that a NIC holds, and of those that are pinned.
Holdings = tuple[SlotsByTable, SlotsByTable]
_INTERVAL, _REST_FOR_EACH = MILLISECOND, 1e-5
_FEWEST_USES, _MOST_USES = 64, 1 << 17


@dataclass
class MoveCounts:
    installs: int = 0
    evictions: int = 0
    failed_installs: int = 0


class TableManager:
    """Of one offload table."""

    def __init__(self, table: OffloadTable, policy: Policy) -> None:
        self.table, self.policy = table, policy
        self.counts = MoveCounts()
        self._pinned = NOTHING

    def review(self) -> None:
        uses = self.table.host_uses()
        if self.table.is_whole:
            return self.install(np.unique(uses))
        if self.table.capacity == 0 or not (len(uses) or len(self.table)):
            return
        is_new = uses >= IS_NEW
        created, (residents, used) = uses[is_new] - IS_NEW, self.table.nic_uses()
        if len(self._pinned):
            self._pinned = np.setdiff1d(self.pinned, created)
            is_free = ~np.isin(residents, self._pinned)
            residents, used = residents[is_free], used[is_free]
        room = self.table.capacity - len(self.table)
        moves = self.policy.decide(News(created, uses[~is_new], residents, used, room))
        self.evict(moves.evict)
        self.install(moves.install)

    @property
    def pinned(self) -> Slots:
        """A pin ends with its entry."""
        return self._pinned[self.table.holds(self._pinned)]  # type: ignore[no-any-return]

    def pin(self, slots: Slots) -> NDArray[Any]:
        """Whether each is now resident. Entries that are not pinned make room."""
        self.review()
        wanted = np.unique(slots[~self.table.holds(slots)])
        others = np.setdiff1d(self.table.nic_uses()[0], np.union1d(self._pinned, slots))
        self.evict(others[: max(len(wanted) + len(self.table) - self.table.capacity, 0)])
        self.install(wanted)
        is_held = self.table.holds(slots)
        self._pinned = np.union1d(self._pinned, slots[is_held])
        return is_held

    def unpin(self, slots: Slots) -> None:
        self._pinned = np.setdiff1d(self._pinned, slots)

    def evict(self, slots: Slots) -> None:
        if len(slots):
            self.counts.evictions += int(self.table.holds(slots).sum())
            self.table.evict(slots)

    def install(self, slots: Slots) -> None:
        if len(slots):
            installed = int(self.table.install(slots).sum())
            self.counts.installs += installed
            self.counts.failed_installs += len(slots) - installed


class Residency:
    def __init__(self, offload_tables: Sequence[OffloadTable], policy: str = POLICIES[0]) -> None:
        self.tables, self.policy = offload_tables, policy
        self.managers = {
            table.name: TableManager(table, KINDS[policy](table)) for table in offload_tables
        }
        self.next_review = Review(0, 1, _FEWEST_USES)
        #: On live ports, the seconds that should pass before the next review.
        self.rest = 0.0

    def choose(self, policy: str) -> None:
        if policy != self.policy:
            self.policy = policy
            for manager in self.managers.values():
                manager.policy = KINDS[policy](manager.table)

    def holdings(self) -> Holdings:
        resident = {name: each.table.nic_uses()[0] for name, each in self.managers.items()}
        return resident, {name: each.pinned for name, each in self.managers.items()}

    def take_in(self, holdings: Holdings) -> None:
        resident, pinned = holdings
        for name, manager in self.managers.items() if resident or pinned else ():
            manager.pin(pinned.get(name, NOTHING))
            others = resident.get(name, NOTHING)
            others = others[~manager.table.holds(others)]
            manager.install(others[: manager.table.capacity - len(manager.table)])

    def describe(self) -> list[dict[str, Any]]:
        return [
            {"table": name, "capacity": manager.table.capacity, "resident": len(manager.table)}
            | vars(manager.counts)
            for name, manager in self.managers.items()
        ]

    def review(self, now: int) -> None:
        for manager in self.managers.values():
            manager.review()
        # A review reads every resident, so the more there are, the longer it can wait.
        held = sum(
            len(manager.table) for manager in self.managers.values() if not manager.table.is_whole
        )
        most = min(max(2 * held, _FEWEST_USES), _MOST_USES)
        self.next_review = Review(now + _INTERVAL, 1 + held // 8, most)
        self.rest = held * _REST_FOR_EACH
