"""What the targets that have a NIC tier share, in a replay."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

from dataplane.ports.batch import DESCRIPTOR_SIZE, Batch
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.tier import Manager, Tier, Welcome


class Player(Protocol):
    """It gives each packet to the NIC, and to the host if the NIC does not complete it."""

    def replay(self, batch: Batch, manager: Manager) -> None: ...

    @property
    def completed(self) -> int: ...

    def drops(self) -> dict[str, int]:
        """Those that the host has not counted."""


class OffloadingEngine(SoftEngine):
    def _begin(self, tier: Tier, player: Player) -> None:
        self.shelves, self._player = tier.shelves, player
        self.manager: Manager = Welcome(self.shelves)
        tier.begin()

    def process(self, batch: Batch) -> None:
        self._player.replay(batch, self.manager)

    def drops(self) -> dict[str, int]:
        return dict(Counter(super().drops()) + Counter(self._player.drops()))

    @property
    def completed_on_nic(self) -> int:
        return self._player.completed


def play_between_reviews(
    play: Callable[[int, int, int], int],
    book: Any,
    host: SoftEngine,
    batch: Batch,
    manager: Manager,
) -> None:
    """`play` takes descriptors, their count and the time's shift, and returns how many it did.

    It stops early when `book` says that a review is due.
    """
    host.lend_spare(batch, 0)
    done = 0
    while done < batch.count:
        book.review_time, book.review_logged, book.most_logged = manager.next_review
        rest = batch.table.address + DESCRIPTOR_SIZE * done, batch.count - done
        done += play(*rest, batch.time_shift)
        if done < batch.count:
            manager.review(host.now)
