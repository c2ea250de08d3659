"""One client's burst of connections, as when an app starts or a VPN reconnects, is no flood."""

import numpy as np
from numpy.typing import NDArray

from lateen import Address, PrefixSet
from nf.nids.known_peers import KnownPeers
from nf.nids.networks import Networks
from nf.nids.summaries import Keys, Summaries, folded_keys, is_opening, some

#: Within the horizon: the most flows of a burst, and the most of its packets without an answer.
_MOST_FLOWS, _MOST_UNANSWERED = 256, 1024
_PRIVATE = Networks(
    PrefixSet(Address, ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"])
)


class Bursts:
    """Each destination's busiest client's flows count as one."""

    def __init__(self, seen: Summaries, known_peers: KnownPeers) -> None:
        # A handshake cannot be spoofed.
        real = seen["src"][seen["is_wanted"] & seen["has_replies"] & is_opening(seen["traits"])]
        own = some(seen, np.isin(seen["src"], real))
        is_outbound = _PRIVATE.hold(own, "src") & ~_PRIVATE.hold(own, "dst")
        own = some(own, is_outbound | known_peers.are_clients(own["src"]))
        pairs, firsts, owners = np.unique(
            folded_keys(own["dst"], own["src"]), return_index=True, return_inverse=True
        )
        flows = np.bincount(owners, own["weight"], len(pairs))
        unanswered = np.bincount(owners, own["packets"] * ~own["is_wanted"], len(pairs))
        order = np.argsort(-flows, kind="stable")
        busiest = np.sort(order[np.unique(own["dst"][firsts][order], return_index=True)[1]])
        busiest = busiest[
            (flows[busiest] <= _MOST_FLOWS) & (unanswered[busiest] <= _MOST_UNANSWERED)
        ]
        self._pairs, self._flows = pairs[busiest], flows[busiest]

    def shares(self, dst: Keys, src: Keys) -> NDArray[np.float32]:
        """What each of these flows counts for."""
        pairs, shares = folded_keys(dst, src), np.ones(len(dst), np.float32)
        is_burst = np.isin(pairs, self._pairs)
        shares[is_burst] /= self._flows[self._pairs.searchsorted(pairs[is_burst])]
        return shares
