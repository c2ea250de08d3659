"""A set of prefixes, asked about many flows at once."""

import numpy as np

from lateen import PrefixSet
from nf.flowmeter.records import Mask
from nf.nids.summaries import Summaries, folded_keys


class Networks:
    def __init__(self, prefixes: PrefixSet) -> None:
        # Addresses in network order compare as strings do.
        self._firsts = np.array([span[0].to_bytes(16) for span in prefixes.ranges], "S16")
        self._lasts = np.array([span[-1].to_bytes(16) for span in prefixes.ranges], "S16")

    def hold(self, seen: Summaries, end: str) -> Mask:
        """`end` is src or dst."""
        high = seen[f"{end}_high"]
        halves = np.stack([high, folded_keys(high, seen[end])], 1)
        addresses = halves.astype(">u8").view("S16")[:, 0]
        begun = self._firsts.searchsorted(addresses, "right")
        found: Mask = begun > self._lasts.searchsorted(addresses, "left")
        return found
