"""Carrying the records that wait in a queue over to the next version."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.language.state.record_queue import EMITTED, LOST, TAKEN, RecordQueue
from dataplane.state.statefile import State, StoredRegister


def carry_queue(name: str, queue: RecordQueue[Any], former: State, state: State) -> None:
    """Fields go to those of the same name. What finds no room counts as lost."""
    old, new = former.description.registers, state.description.registers
    ring, counts = f"{name}.ring", f"{name}.counts"
    if ring not in old or ring not in new:
        return
    parts, lost = [], 0
    for part in (former, *former.others):
        before = part.bytes_of(old[counts]).cast("Q")
        places = np.arange(before[TAKEN], before[EMITTED]) % old[ring].count
        parts.append(_records(part, old[ring])[places])
        lost += before[LOST]
    waiting = np.concatenate(parts)
    waiting = waiting[waiting["value.time"].argsort(kind="stable")]
    for part in (state, *state.others):
        own, waiting = waiting[: queue.size], waiting[queue.size :]
        target = _records(part, new[ring])
        for field in set(own.dtype.names or ()) & set(target.dtype.names or ()):
            target[field][: len(own)] = own[field]
        part.bytes_of(new[counts]).cast("Q")[EMITTED] = len(own)
    state.bytes_of(new[counts]).cast("Q")[LOST] = lost + len(waiting)


def _records(state: State, ring: StoredRegister) -> NDArray[Any]:
    layout: Any = {
        "names": [column.name for column in ring.columns],
        "formats": [f"u{column.size}" for column in ring.columns],
        "offsets": [8 * column.word + column.shift // 8 for column in ring.columns],
        "itemsize": ring.size // ring.count,
    }
    return np.frombuffer(state.bytes_of(ring), np.dtype(layout))
