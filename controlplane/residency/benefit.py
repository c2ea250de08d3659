"""Residency by measured benefit: the packets that an entry has had lately.

The clock is the count of lookups, so the policy behaves alike at any rate. The packet that creates
an entry counts for nothing, so a scan neither enters the NIC nor ages what is there.

"Lately" has two lengths. The long one finds steady favourites, and the short one follows bursts.
The policy goes by whichever has been the better at foretelling lookups.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from controlplane.residency.policies import NOTHING, Moves, News, Policy, distinct, lowest
from dataplane.planner.popularity import LOOKUPS_FOR_A_MOVE
from dataplane.targets.tier import OffloadTable, Slots


class Terms(NamedTuple):
    #: A packet's weight falls to 1/e after this many lookups for each place on the offload table.
    memory: int
    #: To take a place, an entry needs this multiple of its holder's score, and this much more.
    margin: float
    lead: float
    #: The budget: one replacement for so many lookups.
    lookups_for_a_move: int


STEADY, BURSTY = Terms(200, 1.1, 2.0, LOOKUPS_FOR_A_MOVE), Terms(4, 1.3, 1.0, 5)
#: A holder's score fades fast once it has been silent for this many of its usual gaps.
SILENT_GAPS = 6.0
#: Traffic is bursty while the short memory has this share of the credit for its lookups. Steady
#: traffic gives it under a half.
_BURSTY_SHARE = 0.55
#: Unless lookups find residents with this multiple of the mean score, entries are taken to be
#: alike. A challenger then needs so many standard deviations more than that mean.
_SKEWED, _DEVIATIONS, _ENOUGH_TO_TELL = 1.2, 5, 64
#: The most lookups of a review that are judged so.
_JUDGED = 1024
#: The budget is saved up to the table's capacity, or this.
_LEAST_SAVINGS = 16
_HEAVIEST = 1e25


class Scores:
    """They never decay. Instead each packet weighs more than the last."""

    def __init__(self, table: OffloadTable, terms: Terms) -> None:
        self.terms, self.memory = terms, terms.memory * max(table.capacity, 1)
        self.values, self.weight = np.zeros(table.size + 1, np.float32), 1.0
        self._total = 1.0

    def add(self, news: News, active: Slots, uses: NDArray[Any], lookups: int) -> None:
        if self.weight > _HEAVIEST:
            self.values /= self.weight
            self.weight, self._total = 1.0, self._total / self.weight
        self.weight *= math.exp(min(lookups / self.memory, 5))
        self._total += lookups * self.weight
        self.values[news.created] = 0
        self.values[active] += uses * np.float32(self.weight)
        np.add.at(self.values, news.found, np.float32(self.weight))

    def shares(self, slots: Slots) -> NDArray[Any]:
        return self.values.take(slots) * (1 / self._total)


class Benefit(Policy):
    def __init__(self, table: OffloadTable) -> None:
        super().__init__(table)
        self._long, self._short = Scores(table, STEADY), Scores(table, BURSTY)
        self._clock, self._last_used = 0, np.zeros(table.size + 1, np.int64)
        self._budget = 0.0
        #: Of the lookups lately: the short memory's credit, and their count.
        self._credit = self._judged = 0.0
        #: Over the NIC's lookups lately: the score of the entry found, and the residents' mean.
        self._of_used = self._of_any = 0.0

    @property
    def is_bursty(self) -> bool:
        return self._credit > _BURSTY_SHARE * self._judged

    def decide(self, news: News) -> Moves:
        chosen = self._take_in(news)
        scores, terms, lead = chosen.values, chosen.terms, chosen.terms.lead * chosen.weight
        if len(news.found) == 0:
            return Moves(NOTHING, NOTHING)
        worth, candidates = self._worth_of(news.residents, chosen), news.found
        least = self._beyond_chance(worth, chosen) + lead
        # Some installs always fail, so an offload table that is nearly full counts as full.
        if news.room <= self.table.capacity // 100:
            bar = max(terms.margin * worth.min(initial=np.inf) + lead, least)
            candidates = candidates[scores.take(candidates) > bar]
        is_held = self.table.holds(candidates)
        # Such an entry's packets came to the host only to stay in order.
        self._last_used[candidates[is_held]] = self._clock
        candidates = distinct(candidates[~is_held])
        best = candidates[lowest(-scores[candidates], news.room + int(self._budget))]
        challengers = best[news.room :][: len(worth)]
        weakest = lowest(worth, len(challengers))
        bars = np.maximum(terms.margin * worth[weakest] + lead, least)
        wins = int((scores[challengers] > bars).sum())
        self._budget -= wins
        losers = news.residents[weakest[:wins]]
        scores[losers] = worth[weakest[:wins]]
        self._last_used[best[: news.room + wins]] = self._clock
        return Moves(losers, best[: news.room + wins])

    def _take_in(self, news: News) -> Scores:
        """Return those to go by."""
        is_active, lookups = news.used > 0, len(news.found) + int(news.used.sum())
        active, uses = news.residents[is_active], news.used[is_active].astype(np.float32)
        fading = math.exp(-lookups / self._long.memory)
        self._judge(news.found, active, uses, fading)
        self._measure_skew(news, fading)
        for scores in (self._long, self._short):
            scores.add(news, active, uses, lookups)
        self._clock += lookups
        self._last_used[active] = self._clock
        chosen = self._short if self.is_bursty else self._long
        earned = lookups / chosen.terms.lookups_for_a_move
        self._budget = min(self._budget + earned, max(self.table.capacity, _LEAST_SAVINGS))
        return chosen

    def _judge(self, found: Slots, active: Slots, uses: NDArray[Any], fading: float) -> None:
        """Each lookup's credit is split between the memories, by how well each foretold it."""
        step = 1 + (len(found) + len(active)) // _JUDGED
        slots = np.concatenate([found[::step], active[::step]])
        counts = np.concatenate([np.ones(len(found[::step])), uses[::step]]) * step
        short, long = self._short.shares(slots), self._long.shares(slots)
        both = short + long
        counts *= both > 0
        self._credit = fading * self._credit + float(counts @ (short / np.maximum(both, 1e-30)))
        self._judged = fading * self._judged + float(counts.sum())

    def _measure_skew(self, news: News, fading: float) -> None:
        step = 1 + len(news.residents) // _JUDGED
        shares, uses = self._long.shares(news.residents[::step]), news.used[::step]
        self._of_used = fading * self._of_used + float(shares @ uses)
        self._of_any = fading * self._of_any + float(shares.sum() * uses.sum()) / max(len(uses), 1)

    def _beyond_chance(self, worth: NDArray[Any], chosen: Scores) -> float:
        """Among entries that are alike some have high scores, but moving them gains nothing."""
        is_skewed = len(worth) < _ENOUGH_TO_TELL or self._of_used >= _SKEWED * self._of_any
        if chosen is self._short or is_skewed:
            return 0
        usual = float(worth.mean())
        return usual + _DEVIATIONS * math.sqrt(usual * chosen.weight)

    def _worth_of(self, residents: Slots, chosen: Scores) -> NDArray[Any]:
        scores = chosen.values.take(residents)
        silence = (self._clock - self._last_used.take(residents)).astype(np.float32)
        missed = scores * silence * (1 / (chosen.weight * min(self._clock, chosen.memory)))
        return scores * np.exp(np.minimum(SILENT_GAPS - missed, 0))
