"""What `--report` shows: verdicts and table sizes over the capture's time, and its top flows."""

from dataclasses import dataclass, field

import numpy as np

from controlplane.runtime.playback import Process
from dataplane import MILLISECOND, Report, targets
from dataplane.language.state.base import State
from dataplane.language.state.table import ExactTable
from dataplane.ports.batch import Batch
from dataplane.ports.columns import descriptor_array
from dataplane.targets.engine import LATEST_TIME, Engine
from nf.sketch import Sketch

MAX_BINS = 200
TOP_FLOWS = 20


@dataclass
class Bin:
    forwarded: int = 0
    dropped: int = 0
    forwarded_bytes: int = 0
    dropped_bytes: int = 0
    #: The most entries that each table was seen to hold.
    entries: dict[str, int] = field(default_factory=dict)

    def absorb(self, other: "Bin") -> None:
        self.forwarded += other.forwarded
        self.dropped += other.dropped
        self.forwarded_bytes += other.forwarded_bytes
        self.dropped_bytes += other.dropped_bytes
        self.entries |= {
            n: max(count, self.entries.get(n, 0)) for n, count in other.entries.items()
        }


class Timeline:
    """Its bins double in width as the capture goes on, so its memory does not grow."""

    def __init__(self, inner: Process, engine: Engine, states: dict[str, State]) -> None:
        self.tables = {name: s for name, s in states.items() if isinstance(s, ExactTable)}
        self.bins: dict[int, Bin] = {}
        #: Nanoseconds: when the first bin starts, and each one's width.
        self.start, self.width = 0, MILLISECOND // 1000
        self.workers = engine.workers
        self._inner = inner
        self._engine = engine
        self._sketch = Sketch(Sketch.Config(top=TOP_FLOWS, width=1 << 18))
        self._counting = targets.start(self._sketch)

    def process(self, batch: Batch) -> None:
        if not batch.count:
            return
        self._counting.process(batch)
        descriptors = descriptor_array(batch)
        # As the NF's clock, which never runs backwards.
        times = np.clip(descriptors["time"] + batch.time_shift, self._engine.now, LATEST_TIME)
        times = np.maximum.accumulate(times)
        if not self.bins:
            self.start = int(times[0])
        while int(times[-1]) - self.start >= MAX_BINS * self.width:
            self._widen()
        numbers, starts = np.unique((times - self.start) // self.width, return_index=True)
        stops = [*starts[1:].tolist(), batch.count]
        parts = [batch.part(*edges) for edges in zip(starts.tolist(), stops, strict=True)]
        for number, part in zip(numbers.tolist(), parts, strict=True):
            self._count(self.bins.setdefault(number, Bin()), part)

    def top_flows(self) -> Report:
        return {"top flows, as they arrived": self._sketch.report()["heaviest flows"]}

    def _count(self, total: Bin, part: Batch) -> None:
        descriptors = descriptor_array(part)
        sizes = np.maximum(descriptors["wire"], descriptors["captured"]).astype(np.int64)
        self._inner(part)
        lost, kept = sizes[descriptors["verdict"] != 0], sizes[descriptors["verdict"] == 0]
        entries = {name: len(table) for name, table in self.tables.items()}
        total.absorb(Bin(len(kept), len(lost), int(kept.sum()), int(lost.sum()), entries))

    def _widen(self) -> None:
        narrow, self.bins, self.width = self.bins, {}, 2 * self.width
        for number, counts in narrow.items():
            self.bins.setdefault(number // 2, Bin()).absorb(counts)
