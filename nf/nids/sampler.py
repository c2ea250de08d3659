"""Snapshots of a meter's flows, as a detector's features."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from nf.flowmeter.records import Mask, RecordReader, Records, joined, last_seen, take
from nf.nids import prefixes
from nf.nids.clients import Bursts
from nf.nids.features import (
    HORIZON,
    WINDOW,
    Window,
    destination_features,
    flow_features,
)
from nf.nids.known_peers import KnownPeers
from nf.nids.nids import Nids
from nf.nids.summaries import (
    SUMMARY,
    Keys,
    Summaries,
    folded_keys,
    is_opening,
    some,
    summaries_of,
    together,
)

#: A window has the busiest destinations, and a sample of the new flows.
MOST_DESTINATIONS = MOST_FLOWS = 4096
#: So many packets from unsolicited sources bring a snapshot forward, as does each doubling.
SURGE = 32
_MOST_ENDED = 1 << 17


@dataclass
class Snapshot:
    #: The window's.
    start: int
    time: int
    #: The key of each of the window's destinations, and then of each of its blocks.
    hosts: Keys
    window: Window
    #: The flows of the last horizon.
    seen: Summaries

    @property
    def is_final(self) -> bool:
        return self.time >= self.start + WINDOW


class FlowSampler:
    def __init__(self, nids: Nids, known_peers: KnownPeers | None = None) -> None:
        self._nids, self._reader = nids, RecordReader(nids)
        self.known_peers = known_peers or KnownPeers()
        self._ended = np.zeros(0, SUMMARY)
        #: When the window ends.
        self.end = 0
        self._unsolicited_before = self._unsolicited()
        self._next_surge = self._unsolicited_before + SURGE

    def begin(self, now: int) -> None:
        """The window that has this time in it."""
        self.end = now - now % WINDOW + WINDOW

    def has_surge(self) -> bool:
        return self._unsolicited() >= self._next_surge

    def stay_alert(self) -> None:
        """What a new rule lets by is worth a snapshot soon."""
        self._next_surge = self._unsolicited() + SURGE

    def snapshot(self, now: int) -> Snapshot:
        start, unsolicited = self.end - WINDOW, self._unsolicited()
        count = unsolicited - self._unsolicited_before
        if now >= self.end:
            self.begin(now)
            self._unsolicited_before, count = unsolicited, 2 * count
        self._next_surge = unsolicited + max(count, SURGE)

        def is_watched(records: Records) -> Mask:
            is_recent: Mask = last_seen(records) >= now - HORIZON
            is_recent &= ~records["is_to_group"]
            return is_recent

        finished, lost = self._reader.newly_finished()
        weight = 1 + lost / max(len(finished), 1)
        finished, going = take(finished, is_watched(finished)), self._reader.under_way(is_watched)
        ended = together([self._ended, summaries_of(finished, weight)])
        self._ended = some(some(ended, ended["last"] >= now - HORIZON), slice(-_MOST_ENDED, None))
        seen = together([self._ended, summaries_of(going)])
        new = joined([take(each, each["start"] >= start) for each in (finished, going)])
        return Snapshot(start, now, *self._window(seen, new, start, now), seen)

    def learn(self, snapshot: Snapshot, attacked: Collection[int]) -> None:
        seen = snapshot.seen
        # A handshake cannot be spoofed.
        is_real = is_opening(seen["traits"]) & seen["has_replies"]
        is_real |= ~np.isin(seen["dst"], np.array([*attacked], "u8"))
        is_fit = seen["is_wanted"] & (seen["last"] >= snapshot.start) & is_real
        self.known_peers.meet(some(seen, is_fit), snapshot.time)

    def _window(self, seen: Summaries, new: Records, start: int, now: int) -> tuple[Keys, Window]:
        bursts, seen = Bursts(seen, self.known_peers), together([seen])
        seen["weight"] *= bursts.shares(seen["dst"], seen["src"])
        hosts, rows = np.unique(seen["dst"], return_inverse=True)
        features = destination_features(seen, rows, self.known_peers.are_clients(hosts), start, now)
        activity = features.max(1, initial=0)
        busiest = np.argsort(-activity, kind="stable")[
            : min(MOST_DESTINATIONS, np.sum(activity > 0))
        ]
        busiest.sort()
        hosts, step = hosts[busiest], max(-(-len(new) // MOST_FLOWS), 1)
        sample = take(new, slice(None, None, step))
        dst, src = (
            folded_keys(*(sample[f"flow.{end}.{h}"].astype(np.uint64) for h in ("high", "low")))
            for end in ("dst", "src")
        )
        is_listed = np.isin(dst, hosts)
        owners = hosts.searchsorted(dst[is_listed]).astype(np.int32)
        flows, weights = flow_features(sample)[is_listed], step * bursts.shares(dst, src)[is_listed]
        blocks, spread = prefixes.spread_packets(seen, now - HORIZON, start)
        worst = np.argsort(-spread, kind="stable")[:MOST_DESTINATIONS]
        window = Window(features[busiest], flows, owners, weights, spread[worst])
        return np.concatenate([hosts, blocks[worst]]), window

    def _unsolicited(self) -> int:
        return self._nids.unsolicited[0].packets
