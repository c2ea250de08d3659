"""Looking at a meter: at the end of each window, and sooner when strangers surge."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from controlplane.nids.acquaintances import Acquaintances
from controlplane.nids.features import (
    HORIZON,
    WINDOW,
    Window,
    destination_features,
    flow_features,
)
from controlplane.nids.records import Ledger, Mask, Records, joined, last_seen, take
from controlplane.nids.sightings import (
    SIGHTING,
    Keys,
    Sightings,
    folded_keys,
    is_opening,
    sightings_of,
    some,
    together,
)
from nf.nids import Nids

#: A window has the busiest destinations, and a sample of the new flows.
MOST_DESTINATIONS = MOST_FLOWS = 4096
#: So many packets from strangers earn a look, and then each doubling of them does.
SURGE = 32
_MOST_ENDED = 1 << 17


@dataclass
class Look:
    #: The window's.
    start: int
    time: int
    #: The key of each of the window's destinations.
    hosts: Keys
    window: Window
    #: The flows of the last horizon.
    seen: Sightings

    @property
    def is_final(self) -> bool:
        return self.time >= self.start + WINDOW


class Lookout:
    def __init__(self, nids: Nids, acquaintances: Acquaintances | None = None) -> None:
        self._nids, self._ledger = nids, Ledger(nids)
        self.acquaintances = acquaintances or Acquaintances()
        self._ended = np.zeros(0, SIGHTING)
        #: When the window ends.
        self.end = 0
        self._strangers_before = self._strangers()
        self._next_surge = self._strangers_before + SURGE

    def begin(self, now: int) -> None:
        """The window that has this time in it."""
        self.end = now - now % WINDOW + WINDOW

    def has_surge(self) -> bool:
        return self._strangers() >= self._next_surge

    def stay_alert(self) -> None:
        """What a new rule lets by is worth a look soon."""
        self._next_surge = self._strangers() + SURGE

    def look(self, now: int) -> Look:
        start, strangers = self.end - WINDOW, self._strangers()
        count = strangers - self._strangers_before
        if now >= self.end:
            self.begin(now)
            self._strangers_before, count = strangers, 2 * count
        self._next_surge = strangers + max(count, SURGE)

        def is_watched(records: Records) -> Mask:
            is_recent: Mask = last_seen(records) >= now - HORIZON
            is_recent &= ~records["is_to_group"]
            return is_recent

        finished, lost = self._ledger.newly_finished()
        weight = 1 + lost / max(len(finished), 1)
        finished, going = take(finished, is_watched(finished)), self._ledger.under_way(is_watched)
        ended = together([self._ended, sightings_of(finished, weight)])
        self._ended = some(some(ended, ended["last"] >= now - HORIZON), slice(-_MOST_ENDED, None))
        seen = together([self._ended, sightings_of(going)])
        new = joined([take(each, each["start"] >= start) for each in (finished, going)])
        return Look(start, now, *self._window(seen, new, start, now), seen)

    def learn(self, look: Look, attacked: Collection[int]) -> None:
        seen = look.seen
        # A handshake cannot be spoofed.
        is_real = is_opening(seen["traits"]) & seen["has_replies"]
        is_real |= ~np.isin(seen["dst"], np.array([*attacked], "u8"))
        is_fit = seen["is_wanted"] & (seen["last"] >= look.start) & is_real
        self.acquaintances.meet(some(seen, is_fit), look.time)

    def _window(self, seen: Sightings, new: Records, start: int, now: int) -> tuple[Keys, Window]:
        hosts, rows = np.unique(seen["dst"], return_inverse=True)
        features = destination_features(
            seen, rows, self.acquaintances.are_clients(hosts), start, now
        )
        activity = features.max(1, initial=0)
        busiest = np.argsort(-activity, kind="stable")[
            : min(MOST_DESTINATIONS, np.sum(activity > 0))
        ]
        busiest.sort()
        hosts, step = hosts[busiest], max(-(-len(new) // MOST_FLOWS), 1)
        sample = take(new, slice(None, None, step))
        keys = folded_keys(*(sample[f"flow.dst.{h}"].astype(np.uint64) for h in ("high", "low")))
        is_listed = np.isin(keys, hosts)
        owners = hosts.searchsorted(keys[is_listed]).astype(np.int32)
        flows, weights = flow_features(sample)[is_listed], np.full(len(owners), step, np.float32)
        return hosts, Window(features[busiest], flows, owners, weights)

    def _strangers(self) -> int:
        return self._nids.strangers[0].packets
