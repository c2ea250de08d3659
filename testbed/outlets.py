"""`--out PORT=FILE`: counting and writing what leaves by each port."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from controlplane.runtime.playback import Passage, Summary
from dataplane.language.port_map import PortMap
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.capture.writer import write_capture
from dataplane.ports.columns import descriptor_array
from dataplane.ports.flattening import batches_by_link, flattened

_UNKNOWN, _BATCH = -1, 1 << 16


class Outlets:
    """It does for whole batches what `dataplane.ports.departures` does for a packet."""

    def __init__(
        self,
        inner: Passage,
        ports: PortMap,
        files: Mapping[int, str],
        stack: ExitStack,
        sent: deque[tuple[int, int, Frame]],
    ) -> None:
        """`sent` gets a controller's frames, each with the packets before it and its port."""
        self._inner, self._ports, self._sent = inner, ports, sent
        self._writers = {n: stack.enter_context(write_capture(file)) for n, file in files.items()}
        self._senders: deque[NDArray[Any]] = deque()
        self._counts, self._seen = Counter(dict.fromkeys(ports.numbers, 0)), 0
        self._copies: Counter[int] = Counter()

    def passage(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in self._inner(map(self._note_senders, batches)):
            self._leave(batch, self._senders.popleft())
            yield batch

    def finish(self, summary: Summary, reasons: Sequence[str]) -> None:
        self._leave(Batch(0, 0), np.empty(0, np.int64), is_last=True)
        summary.ports = {port: count for port, count in sorted(self._counts.items()) if port >= 0}
        summary.copies = self._copies.total()
        summary.dropped_copies = {reasons[v - 1]: n for v, n in self._copies.most_common() if v}

    def _note_senders(self, batch: Batch) -> Batch:
        descriptors = descriptor_array(batch)
        sources = _macs(descriptors, 6)
        self._senders.append(np.where(sources == _macs(descriptors, 0), -2, sources))
        return batch

    def _leave(self, batch: Batch, senders: NDArray[Any], *, is_last: bool = False) -> None:
        flat, rows = flattened(batch)
        descriptors = descriptor_array(flat)
        self._copies.update(descriptors["verdict"][:-1][rows[:-1] == rows[1:]].tolist())
        is_forwarded = descriptors["verdict"] == 0
        descriptors, rows = descriptors.compress(is_forwarded), rows[is_forwarded]
        ports = self._ports_of(descriptors, senders[rows])
        due = []
        while self._sent and (is_last or self._sent[0][0] < self._seen + batch.count):
            due.append(self._sent.popleft())
        if due:
            positions, own_ports, frames = zip(*due, strict=True)
            places = rows.searchsorted(np.array(positions) - self._seen)
            own = descriptor_array(sent := Batch.of(frames))
            own["time"] -= batch.time_shift
            descriptors = np.insert(descriptors, places, own[: sent.count])
            ports = np.insert(ports, places, own_ports)
        self._seen += batch.count
        counts = {port: n for port, n in enumerate(np.bincount(ports + 1).tolist(), -1) if n}
        self._counts.update(counts)
        for port in self._writers.keys() & counts:
            for some in batches_by_link(descriptors.compress(ports == port), _BATCH):
                self._writers[port].write(some)

    def _ports_of(self, descriptors: NDArray[Any], senders: NDArray[Any]) -> NDArray[Any]:
        ingress, ways = (descriptors[name].astype(np.int64) for name in ("ingress", "way"))
        ports, is_answer = ways - 1, _macs(descriptors, 0) == senders
        for end in self._ports.numbers[:2]:
            if (peer := self._ports.peer_of(end)) is not None:
                usual = (ways == 0) & (ingress == end)
                ports[usual] = np.where(is_answer[usual], end, peer)
        return ports


def _macs(descriptors: NDArray[Any], offset: int) -> NDArray[Any]:
    """The Ethernet address at this offset of each frame, or -1."""
    macs, has_one = np.full(len(descriptors), _UNKNOWN), descriptors["captured"] >= 14
    if len(places := descriptors["address"][has_one] + offset):
        # One view spans all the frames, wherever they lie. Only their own bytes are read.
        first = int(places.min())
        # Its elements overlap: one begins at each byte.
        layout = {"data": (first, True), "shape": (int(places.max()) + 1 - first,), "strides": (1,)}
        span = np.asarray(SimpleNamespace(__array_interface__=layout | {"typestr": "<u8"}))
        macs[has_one] = span[places - first] & (1 << 48) - 1
    return macs
