"""A flow meter's records, as numpy arrays with a field for each leaf of a `Conversation`."""

from collections.abc import Callable, Sequence
from ipaddress import IPv6Address
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.language.layout import layout_of
from dataplane.targets.soft.contents import ArenaContents
from nf.conversation import Conversation
from nf.flowmeter import FlowMeter

Records = NDArray[Any]
Mask = NDArray[np.bool_]
#: Sixteen bytes each, in network order.
Addresses = NDArray[np.void]

_LAYOUT = layout_of(Conversation)
RECORD = np.dtype(
    {
        "names": [leaf.name for leaf in _LAYOUT.leaves],
        # Signed where there is room, so that differences can be taken.
        "formats": [
            "?" if leaf.width == 1 else "i8" if leaf.size == 8 else f"u{leaf.size}"
            for leaf in _LAYOUT.leaves
        ],
        "offsets": [leaf.offset for leaf in _LAYOUT.leaves],
        "itemsize": _LAYOUT.stride,
    }
)
# numpy copies these whole, and records field by field.
_OPAQUE = np.dtype(f"V{RECORD.itemsize}")


class Ledger:
    """It takes no lock, so in a deployment a record may be a packet behind in some fields."""

    def __init__(self, meter: FlowMeter) -> None:
        self._meter = meter
        self._read = meter.finished_count[0]

    def newly_finished(self) -> tuple[Records, int]:
        """The records that have ended since the last call, and how many more the ring has lost."""
        ring, count = self._meter.finished, self._meter.finished_count[0]
        first = max(self._read, count - ring.size)
        lost, self._read = first - self._read, count
        return take(np.frombuffer(ring._memory, RECORD), np.arange(first, count) % ring.size), lost

    def under_way(self, wanted: Callable[[Records], Mask] | None = None) -> Records:
        contents = self._meter.flows._contents
        if isinstance(contents, ArenaContents):
            records, is_live = contents.values_in_place(RECORD)
        else:
            records, is_live = np.zeros(len(contents), RECORD), np.ones(len(contents), bool)
            for number, (_, entry) in enumerate(contents):
                _LAYOUT.write(records.view(np.uint8).data, number * RECORD.itemsize, entry)
        return take(records, is_live & wanted(records) if wanted else is_live)


def take(records: Records, which: NDArray[Any] | slice) -> Records:
    taken: Records = records.view(_OPAQUE)[which]
    return taken.view(RECORD)


def joined(parts: Sequence[Records]) -> Records:
    return np.concatenate([part.view(_OPAQUE) for part in parts]).view(RECORD)


def last_seen(records: Records) -> NDArray[np.int64]:
    seen: NDArray[np.int64] = records["start"] + 1000 * records["duration"].astype(np.int64)
    return seen


def addresses(records: Records, end: str) -> Addresses:
    """`end` is src or dst."""
    halves = np.stack([records[f"flow.{end}.high"], records[f"flow.{end}.low"]], 1)
    return halves.astype(">i8").view("V16")[:, 0]


def number_of(address: np.void) -> int:
    return int.from_bytes(address.tobytes())


def show(address: int) -> str:
    whole = IPv6Address(address)
    return str(whole.ipv4_mapped or whole)
