"""What a detector is shown of a window. No address or port is among it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lateen import SECOND, TcpFlag
from nf.flowmeter.columns import Features
from nf.flowmeter.records import Mask, Records
from nf.nids.forest import Matrix
from nf.nids.summaries import (
    Summaries,
    folded_keys,
    has_flags,
    is_opening,
    is_unanswered,
    packets_since,
    together,
)

#: Slow attacks show only in the sums over the horizon.
WINDOW, HORIZON = SECOND, 10 * SECOND

#: CICFlowMeter's, of those that mean something while a flow is young.
OF_FLOWS = (
    "Total Fwd Packet",
    "Total Bwd packets",
    "Fwd Packet Length Mean",
    "Bwd Packet Length Mean",
    "Flow IAT Mean",
    "SYN Flag Count",
    "RST Flag Count",
    "ACK Flag Count",
    "FWD Init Win Bytes",
    "Fwd Seg Size Min",
)
OF_DESTINATIONS = (
    "new flows",
    "new flows' sources",
    "packets without an answer",
    "kilobytes without an answer",
    "unanswered flows in 10 s",
    "unanswered sources in 10 s",
    "unanswered SYNs in 10 s",
    "unsolicited SYN-ACKs in 10 s",
    "packets that a client served in 10 s",
)
OF_UNWANTED_FLOWS = OF_DESTINATIONS[2:-1]
#: The detector adds this one: the new flows that stand out from those it was trained on.
ODD_FLOWS = "odd flows"
_MOST_STRAYS = 64
#: Calls and logs flow one way too, so this many of a flow's packets in a window count for little.
_STREAM_PACKETS, _STREAM_WEIGHT = 128, 1 / 16


@dataclass
class Window:
    """Counts for each destination, and a sample of their new flows."""

    destinations: Matrix
    flows: Matrix
    #: For each flow, its destination's row, and the flows that it stands for.
    owners: NDArray[np.int32]
    weights: NDArray[np.float32]
    #: For each block of addresses, its spread packets. In findings, they follow the destinations.
    blocks: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))


def flow_features(records: Records) -> Matrix:
    features = Features(records)
    return np.stack([features[name] for name in OF_FLOWS], 1, dtype=np.float32)


def destination_features(
    seen: Summaries, rows: NDArray[Any], is_client: Mask, start: int, now: int
) -> Matrix:
    """`rows` has each flow's destination's. The window began at `start`."""

    def total(amounts: Any) -> Any:
        return np.bincount(rows, amounts, len(is_client))

    def sources(which: Mask) -> Any:
        pairs = folded_keys(seen["dst"][which], seen["src"][which])
        _, firsts = np.unique(pairs, return_index=True)
        return np.bincount(rows[which][firsts], weight[which][firsts], len(is_client))

    def while_it_lasts(which: Mask, amounts: Any) -> Any:
        """Otherwise an attack would be seen for a horizon after its end."""
        return amounts * (total(which & (lately > 0)) > 0)

    is_open, is_syn = ~seen["is_wanted"], is_opening(seen["traits"])
    is_syn_ack = has_flags(seen["traits"], TcpFlag.SYN | TcpFlag.ACK)
    seen = _with_strays_as_one(seen, is_open & is_syn_ack)
    weight = seen["weight"]
    lately, recently = packets_since(seen, start), packets_since(seen, now - HORIZON)
    is_new, is_lost = seen["is_new"] & (seen["start"] >= start), is_unanswered(seen, now)
    streamed = (lately - weight).clip(0, _STREAM_PACKETS * weight)
    unanswered = is_open * (lately - streamed * (1 - _STREAM_WEIGHT))
    is_accepted = is_syn & ~is_open & seen["is_new"] & (seen["start"] >= now - HORIZON)
    columns = (
        total(weight * is_new),
        sources(is_new),
        total(unanswered),
        total(unanswered * seen["bytes"] / seen["packets"].clip(1)) / 1000,
        while_it_lasts(is_open, total(weight * is_lost)),
        while_it_lasts(is_open, sources(is_lost)),
        while_it_lasts(is_open, total(recently * (is_lost & is_syn))),
        while_it_lasts(is_open, total(recently * (is_open & is_syn_ack))),
        while_it_lasts(is_accepted, total(recently * is_accepted) * is_client),
    )
    return np.stack(columns, 1, dtype=np.float32)


def _with_strays_as_one(seen: Summaries, is_unsolicited: Mask) -> Summaries:
    """A few SYN-ACKs from one source answer SYNs that the meter missed, and count as one."""
    if not is_unsolicited.any():
        return seen
    places = np.flatnonzero(is_unsolicited)
    pairs = np.unique(folded_keys(seen["dst"][places], seen["src"][places]), return_inverse=True)[1]
    is_few = np.bincount(pairs, seen["packets"][places])[pairs] <= _MOST_STRAYS
    seen = together([seen])
    seen["weight"][places[is_few]] /= np.bincount(pairs)[pairs[is_few]]
    seen["packets"][places[is_few]] = 1
    return seen
