"""What the mitigation keeps of each flow's record: who, when, and whether anyone wanted it."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from lateen import SECOND, Protocol, TcpFlag
from nf.flowmeter.conversation import ANSWERED, CONFIRMED, UNANSWERED
from nf.flowmeter.records import Mask, Records, last_seen
from nf.nids.nids import Traits, folded

Summaries = NDArray[Any]
Keys = NDArray[np.uint64]

#: A flow has so long to get its answer.
GRACE = SECOND // 4
#: Each trait's bits in `Traits.packed`.
MASKS = {
    "protocol": Traits(0xFF, 0, 0, 0, 0).packed(),
    "src_port": Traits(0, 0, 0xFFFF, 0, 0).packed(),
    "dst_port": Traits(0, 0, 0, 0xFFFF, 0).packed(),
    "flags": Traits(0, 0xFF, 0, 0, 0).packed(),
    "length": Traits(0, 0, 0, 0, 0xFFFF).packed(),
}
SUMMARY = np.dtype(
    [
        # The hosts' keys, and the upper halves of their addresses.
        *((name, "u8") for name in ("src", "dst", "src_high", "dst_high")),
        # Of its first packet, and the bits of those that held for all of the opener's.
        *((name, "u8") for name in ("traits", "steady")),
        *((name, "i8") for name in ("start", "last")),
        # The flows that it stands for, which are more than one if records were lost.
        ("weight", "f4"),
        # The opener's.
        *((name, "f4") for name in ("packets", "bytes")),
        *((name, "?") for name in ("is_new", "is_wanted", "is_refused", "has_replies")),
    ],
    align=True,
)
_OPAQUE = np.dtype(f"V{SUMMARY.itemsize}")


def summaries_of(records: Records, weight: float = 1) -> Summaries:
    seen = np.zeros(len(records), SUMMARY)
    for end in ("src", "dst"):
        high, low = (records[f"flow.{end}.{half}"].astype(np.uint64) for half in ("high", "low"))
        seen[end], seen[f"{end}_high"] = folded_keys(high, low), high
    fields = ("flow.protocol", "flow.src_port", "flow.dst_port", "first_flags", "first_length")
    for name, field in zip(MASKS, fields, strict=True):
        seen["traits"] |= records[field].astype(np.uint64) << _shift(name)
    packets, flags = records["forward.packets"], records["first_flags"]
    has_one_size = records["forward.payloads.least"] == records["forward.payloads.most"]
    has_one_kind = (packets == 1) | np.where(
        flags & TcpFlag.SYN,
        records["syns"] >= packets,
        (records["syns"] == 0) & (records["forward.pushes"] % np.maximum(packets, 1) == 0),
    )
    seen["steady"] = MASKS["protocol"] | MASKS["src_port"] | MASKS["dst_port"]
    seen["steady"] |= np.uint64(MASKS["length"]) * (has_one_size & has_one_kind)
    seen["steady"] |= np.uint64(MASKS["flags"]) * has_one_kind
    seen["start"], seen["last"], seen["weight"] = records["start"], last_seen(records), weight
    seen["packets"], seen["bytes"] = packets, records["forward.payloads.total"]
    seen["is_new"], seen["has_replies"] = ~records["is_continued"], records["backward.packets"] > 0
    progress, opens = records["progress"], is_opening(seen["traits"])
    # A connection that goes on after its SYN has its answers by another route.
    is_one_way = opens & ~seen["has_replies"] & (records["acks"] >= 2 * records["syns"])
    seen["is_wanted"] = is_one_way | (progress >= np.where(opens, CONFIRMED, ANSWERED))
    seen["is_refused"] = (progress == UNANSWERED) & seen["has_replies"]
    return seen


def folded_keys(high: Any, low: Any) -> Keys:
    return cast(Keys, folded(high, low))


def address_of(summary: Any, end: str) -> int:
    """`end` is src or dst."""
    high = int(summary[f"{end}_high"])
    return high << 64 | folded(high, int(summary[end]))


def trait(traits: Any, name: str) -> Any:
    return (traits & MASKS[name]) >> _shift(name)


def is_opening(traits: Keys) -> Mask:
    return has_flags(traits, TcpFlag.SYN)


def has_flags(traits: Keys, flags: int) -> Mask:
    """Of SYN, ACK and RST, a TCP flow's first packet had just these."""
    mask = Traits(0xFF, TcpFlag.SYN | TcpFlag.ACK | TcpFlag.RST, 0, 0, 0).packed()
    found: Mask = traits & mask == Traits(Protocol.TCP, flags, 0, 0, 0).packed()
    return found


def is_unanswered(seen: Summaries, now: int) -> Mask:
    """Half-open connections too, but not flows whose answer may be on its way."""
    found: Mask = ~seen["is_wanted"] & (seen["is_refused"] | (seen["start"] <= now - GRACE))
    return found


def packets_since(seen: Summaries, time: int) -> NDArray[np.float64]:
    """As if each flow's packets were evenly spread."""
    start, last = seen["start"], seen["last"]
    share = np.where(start >= time, 1, (last - time) / np.maximum(last - start, 1))
    return np.where(last >= time, seen["weight"] * (1 + (seen["packets"] - 1) * share), 0)


def some(seen: Summaries, which: NDArray[Any] | slice) -> Summaries:
    chosen: Summaries = seen.view(_OPAQUE)[which]
    return chosen.view(SUMMARY)


def together(parts: Sequence[Summaries]) -> Summaries:
    return np.concatenate([part.view(_OPAQUE) for part in parts]).view(SUMMARY)


def _shift(name: str) -> int:
    return (MASKS[name] & -MASKS[name]).bit_length() - 1
