"""A flow meter's records, as numpy arrays with a field for each leaf of a `Conversation`."""

from collections.abc import Callable, Sequence
from ipaddress import IPv6Address
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lateen import dtype_of
from nf.flowmeter.conversation import Conversation
from nf.flowmeter.metering import Metering

Records = NDArray[Any]
Mask = NDArray[np.bool_]
#: Sixteen bytes each, in network order.
Addresses = NDArray[np.void]

_STORED: Any = dtype_of(Conversation)
RECORD = np.dtype(
    {
        "names": _STORED.names,
        # Signed where there is room, so that differences can be taken.
        "formats": ["i8" if kind == "u8" else kind for kind, _ in _STORED.fields.values()],
        "offsets": [offset for _, offset in _STORED.fields.values()],
        "itemsize": _STORED.itemsize,
    }
)
# numpy copies these whole, and records field by field.
_OPAQUE = np.dtype(f"V{RECORD.itemsize}")


class RecordReader:
    """It takes no lock, so in a deployment a record may be a packet behind in some fields."""

    def __init__(self, meter: Metering) -> None:
        self._meter = meter
        self._read = meter.finished_count[0]

    def newly_finished(self) -> tuple[Records, int]:
        """The records that have ended since the last call, and how many more the ring has lost."""
        ring, count = self._meter.finished, self._meter.finished_count[0]
        first = max(self._read, count - ring.size)
        lost, self._read = first - self._read, count
        return take(ring.array().view(RECORD), np.arange(first, count) % ring.size), lost

    def under_way(self, wanted: Callable[[Records], Mask] | None = None) -> Records:
        return self._meter.flows.array(wanted and (lambda all: wanted(all.view(RECORD)))).view(
            RECORD
        )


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
