"""Who has talked to whom, in hashed arrays of a fixed size. A newcomer may take another's place."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lateen import SECOND
from nf.flowmeter.records import Mask
from nf.nids.summaries import Keys, Summaries, folded_keys, is_opening

_PAIR_BITS, _HOST_BITS = 18, 16
_MEMORY, _CENSUS_INTERVAL = 3600 * SECOND, 2 * SECOND
#: A client has connected to more than this many hosts for each that has connected to it, or to one.
_CLIENT_RATIO = 4


class KnownPeers:
    def __init__(self) -> None:
        self._src, self._dst, self._traits = np.zeros((3, 1 << _PAIR_BITS), np.uint64)
        self._first, self._last = np.zeros((2, 1 << _PAIR_BITS), np.int64)
        self._is_client, self._counted = np.zeros(1 << _HOST_BITS, bool), 0

    def meet(self, seen: Summaries, now: int) -> None:
        places = _places(folded_keys(seen["dst"], seen["src"]), _PAIR_BITS)
        is_known = (self._src[places] == seen["src"]) & (self._dst[places] == seen["dst"])
        self._first[places] = np.where(is_known, self._first[places], seen["start"])
        self._src[places], self._dst[places] = seen["src"], seen["dst"]
        self._traits[places], self._last[places] = seen["traits"], seen["last"]
        if now - self._counted >= _CENSUS_INTERVAL:
            self._take_census(now)

    def are_clients(self, hosts: Keys) -> Mask:
        return self._is_client[_places(hosts, _HOST_BITS)]

    def callers(self, hosts: Keys, before: int) -> tuple[Keys, Keys, Keys, NDArray[np.int64]]:
        """Who opened flows to them, the latest first: keys, hosts, traits, and since when."""
        places = self._with(self._dst, hosts, before)
        return self._src[places], self._dst[places], self._traits[places], self._first[places]

    def called(self, hosts: Keys, before: int) -> tuple[Keys, Keys]:
        places = self._with(self._src, hosts, before)
        return self._dst[places], self._src[places]

    def _take_census(self, now: int) -> None:
        places = np.flatnonzero(self._last > max(now - _MEMORY, 0))
        places = places[is_opening(self._traits[places])]
        opened, accepted = (
            np.bincount(_places(end[places], _HOST_BITS), minlength=1 << _HOST_BITS)
            for end in (self._src, self._dst)
        )
        self._is_client, self._counted = opened > _CLIENT_RATIO * accepted.clip(1), now

    def _with(self, end: Keys, hosts: Keys, before: int) -> NDArray[Any]:
        places = np.flatnonzero(np.isin(end, hosts))
        places = places[(self._first[places] < before) & (self._last[places] > before - _MEMORY)]
        return places[np.argsort(-self._last[places])]


def _places(keys: Keys, bits: int) -> NDArray[np.intp]:
    return (folded_keys(keys, 0) >> 64 - bits).astype(np.intp)
