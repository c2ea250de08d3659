"""Which entries should move. A policy sees one offload table, and knows entries by their slots."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataplane.targets.tier import OffloadTable, Slots

NOTHING = np.empty(0, np.uint32)


class News(NamedTuple):
    """What has happened since the last review."""

    #: On the host, in order: the slots that new entries took, and those that lookups found.
    created: Slots
    found: Slots
    #: The entries that may be evicted, and the lookups that have found each on the NIC.
    residents: Slots
    used: NDArray[Any]
    #: The places that are free.
    room: int


class Moves(NamedTuple):
    evict: Slots
    install: Slots


class Policy(ABC):
    def __init__(self, table: OffloadTable) -> None:
        self.table = table

    @abstractmethod
    def decide(self, news: News) -> Moves: ...

    def newcomers(self, slots: Slots) -> Slots:
        """Those that are not resident, each where it first comes."""
        slots = slots[~self.table.holds(slots)]
        firsts: NDArray[np.intp] = np.sort(np.unique(slots, return_index=True)[1])
        return np.take(slots, firsts)


class FirstCome(Policy):
    """An entry stays until it expires."""

    def decide(self, news: News) -> Moves:
        used = np.concatenate([news.created, news.found]) if news.room else NOTHING
        return Moves(NOTHING, self.newcomers(used)[: news.room])


class LeastRecentlyUsed(Policy):
    """Every miss is installed, in place of what has been idle for the most reviews."""

    def __init__(self, table: OffloadTable) -> None:
        super().__init__(table)
        self._reviews = 0
        self._last_used = np.zeros(table.size + 1, np.uint32)

    def decide(self, news: News) -> Moves:
        self._reviews += 1
        missed = np.concatenate([news.created, news.found])
        self._last_used[missed] = self._last_used[news.residents[news.used > 0]] = self._reviews
        idle = news.residents[self._last_used[news.residents] < self._reviews]
        wanted = self.newcomers(missed[::-1])[: news.room + len(idle)]
        count = max(len(wanted) - news.room, 0)
        return Moves(idle[lowest(self._last_used[idle], count)], wanted)


def distinct(slots: Slots) -> Slots:
    """Far quicker than `np.unique`, which hashes."""
    slots = np.sort(slots)
    return np.compress(np.diff(slots, prepend=0) != 0, slots)


def lowest(values: NDArray[Any], count: int) -> NDArray[np.intp]:
    """The places of the smallest values, the least first."""
    places = (
        np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))
    )
    return places[np.argsort(values[places], kind="stable")]
