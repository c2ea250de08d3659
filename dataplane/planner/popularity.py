"""How a piece of state's accesses are spread over its entries or lines."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

#: Traffic is cut into each of these numbers of intervals, to follow popularity that moves.
_INTERVALS = (1, 4, 16)
_FEWEST_IN_AN_INTERVAL = 4096
_GROWTH = 1.3
#: The residency policy's budget.
LOOKUPS_FOR_A_MOVE = 100
#: Not one that a traffic generator is likely to have, or the held-out half would follow the flows.
_SEED = 0x6A09E667F3BC


class Classes(NamedTuple):
    """Lines of equal popularity: how many there are, and the rate of each."""

    counts: Array
    rates: Array

    def scaled(self, count: float, rate: float) -> "Classes":
        return Classes(self.counts * count, self.rates * rate)


class Popularity(NamedTuple):
    #: From 0 to all that there are, and the share of accesses that so many of the busiest have.
    ranks: Array
    shares: Array
    #: The same, for the busiest as a residency policy can follow them within its budget.
    followed: Array

    @classmethod
    def of(cls, accesses: Array, population: int) -> Self:
        """Half of the accesses rank the entries, and the other half test that ranking.

        Counting with the same accesses would find favourites even in uniform traffic.
        """
        population = max(population, int(np.count_nonzero(np.bincount(accesses))), 1)
        steps = _GROWTH ** np.arange(np.log(population) / np.log(_GROWTH))
        ranks = np.unique(np.r_[0, steps.astype(int), population])
        if len(accesses) < 2 or population == 1:
            return cls(ranks, ranks / population, ranks / population)
        is_held_out = np.random.default_rng(_SEED).random(len(accesses)) < 0.5
        curves = [
            _curve(
                np.array_split(accesses, intervals), np.array_split(is_held_out, intervals), ranks
            )
            for intervals in _INTERVALS
            if intervals == 1 or len(accesses) >= intervals * _FEWEST_IN_AN_INTERVAL
        ]
        # It follows the favourites of an interval that gives it the moves to replace them all.
        followed = [
            curve * (count == 1 or ranks * count * LOOKUPS_FOR_A_MOVE <= len(accesses))
            for count, curve in zip(_INTERVALS, curves, strict=False)
        ]
        held = _less_the_stale(np.max(followed, axis=0), accesses, ranks)
        return cls(ranks, np.max(curves, axis=0), np.maximum.accumulate(held))

    def held_by(self, entries: float) -> float:
        return float(np.interp(entries, self.ranks, self.followed))

    def between(self, first: float, end: float) -> Classes:
        """Rates are shares of all the accesses."""
        edges = np.clip(self.ranks, first, max(first, end))
        counts, shares = np.diff(edges), np.diff(np.interp(edges, self.ranks, self.shares))
        kept = counts > 0
        return Classes(counts[kept], shares[kept] / counts[kept])


def _less_the_stale(shares: Array, accesses: Array, ranks: Array) -> Array:
    """Places beyond the budget of moves hold the favourites of some time ago.

    What that loses shows in ranking by the first quarter and testing with the last, beside a
    random split of the same accesses.
    """
    quarter, moves = len(accesses) // 4, len(accesses) / LOOKUPS_FOR_A_MOVE
    if quarter < _FEWEST_IN_AN_INTERVAL or moves >= ranks[-1]:
        return shares
    ends, is_last = (
        np.r_[accesses[:quarter], accesses[-quarter:]],
        np.arange(2 * quarter) >= quarter,
    )

    def of_the_rest(is_held_out: Array) -> Array:
        curve = _curve([ends], [is_held_out], ranks)
        within = np.interp(moves, ranks, curve)
        return np.asarray((curve - within).clip(0) / max(1 - within, 1e-9))

    lost = of_the_rest(np.random.default_rng(_SEED).permutation(is_last)) - of_the_rest(is_last)
    return np.asarray(shares - (1 - np.interp(moves, ranks, shares)) * lost.clip(0))


def _curve(intervals: list[Array], held_out: list[Array], ranks: Array) -> Array:
    total = np.zeros(len(ranks))
    for accesses, is_held_out in zip(intervals, held_out, strict=True):
        names, places = np.unique(accesses, return_inverse=True)
        scores = np.bincount(places[~is_held_out], minlength=len(names))
        tested = np.bincount(places[is_held_out], minlength=len(names))
        # Entries with the same score share their places equally. So do all that have none.
        sizes, sums = np.bincount(scores)[:0:-1], np.bincount(scores, tested)[:0:-1]
        edges = np.r_[0, np.cumsum(sizes)].clip(max=ranks[-1] - 0.5)
        total += np.interp(ranks, np.r_[edges, ranks[-1]], np.r_[0, np.cumsum(sums), tested.sum()])
    curve = total if total[-1] else ranks
    return np.asarray(curve / curve[-1])


def miss_ratios(streams: list[Classes], lines: float) -> list[float]:
    """Of each stream, in one LRU cache, by Che's approximation."""
    if sum(counts.sum() for counts, _ in streams) <= lines:
        return [0.0] * len(streams)
    counts, rates = (np.concatenate(column) for column in zip(*streams, strict=True))
    if counts[rates > 0].sum() <= lines:
        return [0.0] * len(streams)
    # How long a line stays. What is kept is concave in it, so Newton's method cannot overshoot.
    stay = lines / (counts @ rates)
    for _ in range(20):
        absent = np.exp(-rates * stay)
        lacking = lines - counts @ (1 - absent)
        if lacking < 1e-3 * lines:
            break
        stay += lacking / (counts @ (rates * absent))
    return [float(n @ (r * np.exp(-r * stay)) / max(n @ r, 1e-30)) for n, r in streams]
