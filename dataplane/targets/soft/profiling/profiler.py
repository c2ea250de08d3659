"""From the packets that an engine processes to a profile."""

import ctypes
import functools
from collections import defaultdict

import numpy as np

from dataplane.compiler.footprint import BUCKETS, LINE, Footprint, Item
from dataplane.native.library import Library
from dataplane.planner.popularity import Array, Popularity
from dataplane.planner.profile import Profile, Remote, Usage
from dataplane.state.trace import PROFILER
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.soft.profiling import structs

#: Rarer paths are stood for by a sample of them.
_MOST_PATHS = 256
_MOST_SIZES, _MOST_INTERVALS, _HOTTEST = 32, 128, 8
_HOT_INTERVALS, _FEWEST_UPDATES = 16, 8192


@functools.cache
def _library() -> Library:
    return Library("the profiler", f"from {__package__}.kernel import record\n__all__ = ['record']")


class Profiler:
    """It sees the first two million packets from `begin`. Call that, and `end`, between bursts."""

    def __init__(self, engine: SoftEngine, footprint: Footprint) -> None:
        self._engine, self._footprint, self._record = engine, footprint, structs.Record()
        self._steps = np.array([step[:2] for step in footprint.steps], np.int64)
        self._path_steps = np.zeros(structs.PATH_STEPS, np.int64)
        self._watched = (structs.Watched * len(footprint.items))()
        self._logs = [
            np.zeros(structs.LOG_SIZE * (_extent(i) > 1), np.int64) for i in footprint.items
        ]
        for item, watched, log in zip(footprint.items, self._watched, self._logs, strict=True):
            watched.stride = LINE if item.is_table else item.stride
            watched.log = log.ctypes.data * bool(log.size)
        record = self._record
        record.steps, record.path_steps = self._steps.ctypes.data, self._path_steps.ctypes.data
        record.items = ctypes.addressof(self._watched)
        self._observer = _library().address("record"), ctypes.addressof(record)

    def begin(self) -> None:
        self._engine.trace.observers[PROFILER][:] = self._observer

    def end(self) -> None:
        self._engine.trace.observers[PROFILER][0] = 0

    @property
    def packets(self) -> int:
        return int(self._record.packets)

    @property
    def is_full(self) -> bool:
        return self.packets == structs.MOST_PACKETS

    def profile(self, least_entries: int = 0) -> Profile:
        """Of at least one packet. A table that packets fill is taken to have so many entries."""
        record, packets = self._record, self.packets
        whole = np.array(record.for_host[: packets // structs.INTERVAL] or [0]) / structs.INTERVAL
        intervals = [
            part.mean() for part in np.array_split(whole, min(len(whole), _MOST_INTERVALS))
        ]
        each = zip(self._footprint.items, self._watched, self._logs, strict=True)
        usage = [self._usage(*parts, least_entries) for parts in each]
        buckets = np.array(record.buckets)[: -(-packets // structs.BUCKETS_INTERVAL)] / packets
        return Profile(
            packets,
            self._sizes(),
            self._paths(),
            usage,
            buckets,
            np.array(intervals),
            self._remote(usage),
        )

    def _sizes(self) -> dict[int, float]:
        """As quantiles, each with its mean."""
        sizes = np.repeat(np.arange(structs.LONGEST_FRAME + 1), self._record.sizes)
        shares: dict[int, float] = {}
        for part in np.array_split(sizes, min(len(sizes), _MOST_SIZES)):
            size = round(part.mean())
            shares[size] = shares.get(size, 0) + len(part) / len(sizes)
        return shares

    def _paths(self) -> list[tuple[float, list[int]]]:
        record, packets = self._record, defaultdict[tuple[int, ...], float](float)
        for path in (path for path in record.paths if path.packets):
            packets[*self._path_steps[path.first :][: path.length].tolist()] += path.packets
        for sample in (samples := record.samples[: record.without_room]):
            packets[*sample.steps[: sample.length]] += record.without_room / len(samples)
        paths = sorted(packets, key=lambda path: -packets[path])
        counts = np.array([packets[path] for path in paths])
        if len(paths) > _MOST_PATHS:
            ends, step = np.cumsum(counts), counts.sum() / _MOST_PATHS
            counts = np.diff(np.floor(ends / step + 0.5), prepend=0)
        shares = counts / counts.sum()
        return [(share, [*path]) for share, path in zip(shares, paths, strict=True) if share]

    def _remote(self, usage: list[Usage]) -> dict[int, Remote]:
        items = self._footprint.items
        shared = [n for n, i in enumerate(items) if not (i.is_table or i.can_replicate)]
        logs = {n: log for n in shared if len(log := self._logs[n][: self._watched[n].logged])}
        tables = [n for n, item in enumerate(items) if item.is_filled and usage[n].touches]
        table = max(tables, key=lambda n: usage[n].touches, default=None)
        ranks = self._ranks_by_packet(table) if logs else np.zeros(0)
        edges = np.zeros(1) if table is None else usage[table].popularity.ranks

        def shares(of: Array) -> Array:
            return np.searchsorted(np.sort(of), edges) / len(of)

        return {
            number: Remote(
                np.bincount(log & structs.IS_UPDATE - 1, minlength=BUCKETS) / len(log),
                table,
                shares(ranks[log >> structs.PACKET_SHIFT]) - shares(ranks[1:]),
            )
            for number, log in logs.items()
        }

    def _ranks_by_packet(self, table: int | None) -> Array:
        """Of each one's entry, from 0 for the busiest. Packets are numbered from 1."""
        ranks = np.full(self.packets + 1, np.inf)
        if table is not None:
            log = self._logs[table][: self._watched[table].logged]
            log = log[log & (structs.IS_UPDATE | structs.IS_INSERT) == 0]
            slots = (log & (1 << structs.PACKET_SHIFT) - 1) >> structs.LINE_SHIFT
            _, places, counts = np.unique(slots, return_inverse=True, return_counts=True)
            ranks[log >> structs.PACKET_SHIFT] = np.argsort(np.argsort(-counts))[places]
        return ranks

    def _usage(self, item: Item, watched: structs.Watched, log: Array, least: int) -> Usage:
        log = log[: watched.logged] & (1 << structs.PACKET_SHIFT) - 1
        is_update, is_insert = (log & flag != 0 for flag in (structs.IS_UPDATE, structs.IS_INSERT))
        lines = log[~is_update & ~is_insert] >> structs.LINE_SHIFT
        population = len(item.state) if item.is_table else _extent(item)  # type: ignore[arg-type]
        if not item.is_table and len(lines):
            population = min(population, _lines_in_use(lines))
        firsts = np.isin(log[is_insert] >> structs.LINE_SHIFT, lines).sum() / max(len(lines), 1)
        return Usage(
            Popularity.of(lines, max(population, least * item.is_filled)),
            watched.touches / self.packets,
            watched.inserts / self.packets,
            firsts,
            _hottest(log[is_update]) if watched.log else [[(1.0, -1)]],
        )


def _extent(item: Item) -> int:
    """A table's entries, or a register's lines."""
    return item.size if item.is_table else -(-item.size * item.stride // LINE)


def _lines_in_use(accesses: Array) -> int:
    """Chao's estimate, which tells from the rarest lines how many have not been met yet."""
    counts = np.bincount(accesses)
    once, twice = (np.count_nonzero(counts == times) for times in (1, 2))
    return int(np.count_nonzero(counts) + once * (once - 1) // (2 * twice + 2))


def _hottest(updates: Array) -> list[list[tuple[float, int]]]:
    """For each interval in turn."""
    intervals = np.array_split(
        updates, max(min(len(updates) // _FEWEST_UPDATES, _HOT_INTERVALS), 1)
    )
    return [_hottest_in(interval) for interval in intervals]


def _hottest_in(updates: Array) -> list[tuple[float, int]]:
    lines, buckets = updates >> structs.LINE_SHIFT, updates & structs.IS_UPDATE - 1
    names, counts = np.unique(lines, return_counts=True)
    found = []
    for place in np.argsort(-counts)[:_HOTTEST]:
        own = np.unique(buckets[lines == names[place]])
        found.append((counts[place] / len(lines), int(own[0]) if len(own) == 1 else -1))
    return found
