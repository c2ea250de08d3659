"""Floods that are spread over a prefix, so thinly that no host stands out.

Destinations are grouped in blocks: IPv4's /16 and IPv6's /48.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nf.nids.nids import host_key
from nf.nids.summaries import Keys, Summaries, address_of, folded_keys, packets_since, some

SPREAD_PACKETS = "unanswered packets over a prefix in 10 s"
#: A flood is spread if so many hosts share it. None counts for more than the last of those.
_FEWEST_HOSTS = 16
#: By whether it is IPv4: the host bits of a block, and of the narrowest victim.
_BLOCK_BITS, _FEWEST_BITS = {True: 16, False: 80}, {True: 8, False: 64}
#: The share of a flood's flows at either end that its prefix may leave out.
_STRAYS = 0.02


def blocks_of(seen: Summaries) -> Keys:
    """Their keys are inverted, to differ from those of their first hosts."""
    is_ipv4 = (seen["dst_high"] == 0) & (seen["dst"] >> 32 == 0xFFFF)
    return ~folded_keys(seen["dst_high"] >> 16 << 16, is_ipv4 * (seen["dst"] >> 16 << 16))


def block_of(address: int) -> int:
    bits = _BLOCK_BITS[address >> 32 == 0xFFFF]
    return host_key(address >> bits << bits) ^ (1 << 64) - 1


def spread_packets(seen: Summaries, since: int, start: int) -> tuple[Keys, NDArray[np.float32]]:
    """The blocks that have had unwanted packets since `start`, and their counts since `since`."""
    seen = some(seen, ~seen["is_wanted"])
    _, firsts, hosts = np.unique(seen["dst"], return_index=True, return_inverse=True)
    counts, blocks = np.bincount(hosts, packets_since(seen, since)), blocks_of(some(seen, firsts))
    order = np.lexsort((-counts, blocks))
    keys, starts, owners, sizes = np.unique(blocks[order], True, True, True)
    last = (starts + _FEWEST_HOSTS - 1).clip(max=len(order) - 1)
    caps = counts[order][last] * (sizes >= _FEWEST_HOSTS)
    totals = np.bincount(owners, np.minimum(counts[order], caps[owners]), len(keys))
    is_active = (totals > 0) & np.isin(keys, blocks[hosts[seen["last"] >= start]])
    return keys[is_active], totals[is_active].astype(np.float32)


def covering(seen: Summaries) -> tuple[int, int]:
    """The prefix that has a block's unwanted flows, as an address and a host mask."""
    seen = some(seen, ~seen["is_wanted"])
    order: Any = np.lexsort((seen["dst"], seen["dst_high"]))
    strays = int(_STRAYS * len(order))
    first, last = (address_of(seen[order[place]], "dst") for place in (strays, -1 - strays))
    mask = (1 << max((first ^ last).bit_length(), _FEWEST_BITS[first >> 32 == 0xFFFF])) - 1
    return first & ~mask, mask
