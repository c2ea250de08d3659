"""Residency by measured benefit: the packets that an entry has had lately.

The clock is the count of lookups, so the policy behaves alike at any rate. The packet that creates
an entry counts for nothing, so a scan neither enters the NIC nor ages what is there.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from controlplane.residency.policies import NOTHING, Moves, News, Policy, distinct, lowest
from dataplane.targets.tier import OffloadTable, Slots

#: A packet's weight falls to 1/e after this many lookups for each place on the offload table.
MEMORY = 200
#: To take a place, an entry needs this multiple of its holder's score, and this much more.
MARGIN, LEAD = 1.1, 2.0
#: A holder's score fades fast once it has been silent for this many of its usual gaps.
SILENT_GAPS = 6.0
#: The budget: one replacement for so many lookups.
LOOKUPS_FOR_A_MOVE = 100
_HEAVIEST = 1e25


class Benefit(Policy):
    def __init__(self, table: OffloadTable) -> None:
        super().__init__(table)
        self._memory = MEMORY * max(table.capacity, 1)
        # Scores never decay. Instead each packet weighs more than the last.
        self._scores, self._weight = np.zeros(table.size + 1, np.float32), 1.0
        self._clock, self._last_used = 0, np.zeros(table.size + 1, np.int64)
        self._budget = 0.0

    def decide(self, news: News) -> Moves:
        self._take_in(news)
        scores, weight = self._scores, self._weight
        if len(news.found) == 0:
            return Moves(NOTHING, NOTHING)
        worth, candidates = self._worth_of(news.residents), news.found
        # Some installs always fail, so an offload table that is nearly full counts as full.
        if news.room <= self.table.capacity // 100:
            bar = MARGIN * worth.min(initial=np.inf) + LEAD * weight
            candidates = candidates[scores.take(candidates) > bar]
        is_held = self.table.holds(candidates)
        # Such an entry's packets came to the host only to stay in order.
        self._last_used[candidates[is_held]] = self._clock
        candidates = distinct(candidates[~is_held])
        best = candidates[lowest(-scores[candidates], news.room + int(self._budget))]
        challengers = best[news.room :][: len(worth)]
        weakest = lowest(worth, len(challengers))
        wins = int((scores[challengers] > MARGIN * worth[weakest] + LEAD * weight).sum())
        self._budget -= wins
        losers = news.residents[weakest[:wins]]
        scores[losers] = worth[weakest[:wins]]
        self._last_used[best[: news.room + wins]] = self._clock
        return Moves(losers, best[: news.room + wins])

    def _take_in(self, news: News) -> None:
        lookups = len(news.found) + int(news.used.sum())
        self._clock += lookups
        self._budget = min(self._budget + lookups / LOOKUPS_FOR_A_MOVE, self.table.capacity)
        if self._weight > _HEAVIEST:
            self._scores /= self._weight
            self._weight = 1.0
        self._weight *= math.exp(min(lookups / self._memory, 5))
        is_active = news.used > 0
        active = news.residents[is_active]
        self._scores[news.created] = 0
        np.add.at(self._scores, active, news.used[is_active].astype(np.float32) * self._weight)
        np.add.at(self._scores, news.found, np.float32(self._weight))
        self._last_used[active] = self._clock

    def _worth_of(self, residents: Slots) -> NDArray[Any]:
        scores = self._scores.take(residents)
        silence = (self._clock - self._last_used.take(residents)).astype(np.float32)
        missed = scores * silence * (1 / (self._weight * min(self._clock, self._memory)))
        return scores * np.exp(np.minimum(SILENT_GAPS - missed, 0))
