"""How long a table's entries have gone without a hit. Packets only count, and this watches."""

import time

import numpy as np

from dataplane import Counter
from dataplane.language.v1model.tables import Entry


class Idleness:
    """By each entry's slot. Times are nanoseconds."""

    def __init__(self, hits: Counter) -> None:
        self._hits, self._counts = hits, hits._counts.array()["packets"].copy()
        self._hit_at = np.full(hits.size, time.monotonic_ns())
        self._reported_at, self._timeouts = self._hit_at.copy(), np.zeros(hits.size, np.int64)
        self._entries: dict[int, Entry] = {}

    def watch(self, slot: int, entry: Entry, timeout: int, *, is_new: bool) -> None:
        """With a `timeout` of 0, it is never reported."""
        self._timeouts[slot], self._entries[slot] = timeout, entry
        self._reported_at[slot] = now = time.monotonic_ns()
        if is_new:
            self._hit_at[slot] = now

    def since_hit(self, slot: int) -> int:
        return time.monotonic_ns() - int(self._hit_at[slot])

    def expired(self) -> list[Entry]:
        """One that stays idle is reported again after each of its timeouts."""
        counts, now = self._hits._counts.array()["packets"].copy(), time.monotonic_ns()
        self._hit_at[counts != self._counts], self._counts = now, counts
        waited = now - np.maximum(self._hit_at, self._reported_at)
        slots = np.flatnonzero((self._timeouts > 0) & (waited >= self._timeouts))
        self._reported_at[slots] = now
        return [self._entries[slot] for slot in slots.tolist()]
