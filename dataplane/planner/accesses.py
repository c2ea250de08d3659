"""What one NF asks of a flow processor's cores, memories and locks, for each packet."""

from typing import NamedTuple

import numpy as np

from dataplane.compiler import footprint as steps
from dataplane.compiler.footprint import BUCKETS, LINE, Item
from dataplane.planner.device import FlowProcessors
from dataplane.planner.layout import INDEX, Store
from dataplane.planner.popularity import Classes
from dataplane.planner.profile import Usage
from dataplane.planner.split import FINDS, Split, spread_over


class Stream(NamedTuple):
    """The accesses to one part of a store: its index, or its entries."""

    store: Store
    #: Each line's rate counts a packet once, however often it uses the line.
    lines: Classes
    reads: float
    atomics: float
    #: How many of those a thread waits for.
    waits: float
    is_written: bool = False
    #: The lines that are used for the first time.
    fresh: float = 0


class Lock(NamedTuple):
    name: str
    store: Store
    #: For each packet: the updates of the busiest few lines. Then the core's cycles in one.
    rates: list[float]
    cycles: float


class Accesses:
    def __init__(self, split: Split, processors: FlowProcessors) -> None:
        self.split, self._processors = split, processors
        self.streams: list[Stream] = []
        self.locks: list[Lock] = []
        self.cycles = processors.firmware_cycles + float(split.nic.work @ processors.cycles)
        workload, layout = split.workload, split.layout
        for number, (item, usage) in enumerate(
            zip(workload.footprint.items, workload.profile.usage, strict=True)
        ):
            if split.nic.uses[number].any():
                (self._add_table if item.is_table else self._add_register)(number, item, usage)
        for stream in self.streams:
            memory, count = processors.memories[stream.store.memory], stream.reads + stream.atomics
            if memory.scope == "core":
                self.cycles += count * memory.latency_cycles
            else:
                self.cycles += stream.waits * processors.access_cycles
                self.cycles += (count - stream.waits) * processors.post_cycles
        self.streams = [
            s for s in self.streams if processors.memories[s.store.memory].scope != "core"
        ]
        self.islands = min(layout.cores, processors.islands)
        #: How much busier than the mean the busiest island's cores are, and its share of packets.
        self.imbalance, self.busiest = self._balance()

    def _add_register(self, number: int, item: Item, usage: Usage) -> None:
        uses, (store,) = self.split.nic.uses[number], self.split.layout.places[number]
        touches = usage.touches * uses.sum() / self.split.workload.totals[number].sum()
        # An update reads with its lock, and writes as it unlocks.
        reads = uses[steps.READ] + uses[steps.UPDATE]
        atomics = uses[[steps.ADD, steps.FETCH_ADD, steps.STORE, steps.UPDATE]].sum()
        lines = usage.popularity.between(0, np.inf).scaled(1, touches)
        waits = reads + uses[steps.FETCH_ADD]
        self.streams.append(Stream(store, lines, reads, atomics, waits, item.is_written))
        if uses[steps.UPDATE]:
            self._add_lock(number, store, 0, np.inf)

    def _add_table(self, number: int, item: Item, usage: Usage) -> None:
        split, totals = self.split, self.split.workload.totals[number]
        uses, hits = split.nic.uses[number], split.hits[number]
        finds, absent, before, first = uses[FINDS].sum(), uses[steps.ABSENT], 0.0, 0.0
        distinct = min(usage.touches / max(totals[FINDS].sum(), 1e-12), 1)
        is_written = item.is_written or item.is_filled
        for store, held in zip(split.layout.places[number], hits, strict=True):
            end, served = store.entries / split.flows, max(held - before, 0)
            sought = finds * (1 - before) + absent
            index_lines = max(store.entries * INDEX // LINE, 1)
            later = usage.popularity.between(first, np.inf).scaled(split.flows, 1)
            index = _with_rate(spread_over(later, index_lines), (sought - absent) * distinct)
            if absent:
                index = _with_background(index, index_lines, absent)
            self.streams.append(Stream(store, index, sought, 0, sought, fresh=usage.inserts))
            entries = usage.popularity.between(first, end).scaled(split.flows * item.lines, 1)
            updates = uses[steps.UPDATE] * served / max(*hits, 1e-12)
            reads = finds * served * item.lines + updates
            atomics = uses[steps.REFRESHED] * served + updates
            lines = _with_rate(entries, finds * served * item.lines * distinct)
            fresh = usage.inserts * item.lines
            self.streams.append(Stream(store, lines, reads, atomics, reads, is_written, fresh))
            if updates:
                self._add_lock(number, store, first * split.flows, store.entries)
            before, first = max(held, before), end

    def _add_lock(self, number: int, store: Store, first: float, end: float) -> None:
        """For the lines of these ranks, among those of the NIC's buckets."""
        split, workload = self.split, self.split.workload
        intervals, updates = (
            workload.profile.usage[number].hottest,
            workload.totals[number, steps.UPDATE],
        )
        on_nic, rates = BUCKETS - split.layout.host_buckets, np.zeros(max(map(len, intervals)))
        for hottest in intervals:
            # A line that one bucket has to itself keeps all its updates, if it has them at all.
            shares = [
                share * (split.nic.uses[number, steps.UPDATE] if bucket < 0 else updates)
                for share, bucket in hottest
                if bucket < on_nic
            ][int(first) : int(min(end, len(hottest)))]
            rates[: len(shares)] += np.divide(shares, len(intervals))
        if rates.any():
            work = workload.locked_work[number] / updates
            cycles = float(work @ self._processors.cycles) + self._processors.post_cycles
            self.locks.append(
                Lock(workload.footprint.items[number].name, store, rates.tolist(), cycles)
            )

    def _balance(self) -> tuple[float, float]:
        layout, islands = self.split.layout, self.islands
        cores = np.bincount(np.arange(layout.cores) % islands) / layout.cores
        if not layout.is_steered or not self.split.attempted:
            return 1, cores[0]
        # The busiest island may be another in each interval.
        buckets, count = self.split.workload.profile.buckets, BUCKETS - layout.host_buckets
        homes = layout.island_of(np.arange(count), islands)  # type: ignore[arg-type]
        steered = buckets[:, :count] @ np.eye(islands)[homes]
        # What goes straight to the host passes through any core.
        imbalance = (steered / cores).max(axis=1).sum() + 1 - self.split.attempted
        return float(imbalance), float(steered.max(axis=1).sum() / self.split.attempted)


def _with_rate(lines: Classes, total: float) -> Classes:
    return lines.scaled(1, total / max(float(lines.counts @ lines.rates), 1e-30))


def _with_background(lines: Classes, count: float, total: float) -> Classes:
    """Absent keys fall on any of an index's lines."""
    others = max(count - lines.counts.sum(), 0)
    each = total / (lines.counts.sum() + others)
    return Classes(np.append(lines.counts, others), np.append(lines.rates, 0) + each)
