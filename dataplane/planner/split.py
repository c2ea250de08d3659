"""What a layout leaves to each tier. It is the same on every device."""

from typing import NamedTuple

import numpy as np

from dataplane.compiler import footprint as steps
from dataplane.compiler import operations
from dataplane.compiler.footprint import BUCKETS, LINE, Item
from dataplane.planner.device import CostModel, Costs
from dataplane.planner.layout import INDEX, Layout, Store
from dataplane.planner.popularity import LOOKUPS_FOR_A_MOVE, Array, Classes, miss_ratios
from dataplane.planner.profile import Usage
from dataplane.planner.workload import Workload

FINDS = [steps.FOUND, steps.REFRESHED]
LOOKUPS = [*FINDS, steps.ABSENT]
_OF_REGISTERS = [steps.READ, steps.ADD, steps.FETCH_ADD, steps.STORE, steps.UPDATE]
_MULTIPLIES = [operations.KINDS.index(kind) for kind in ("multiply", "wide_multiply", "divide")]


class Load(NamedTuple):
    """One tier's part, for each packet of the whole traffic."""

    packets: float
    work: Array
    #: By item and kind of step.
    uses: Array
    #: By item: those of them that are `Workload.late_uses`.
    late_uses: Array


class Split:
    def __init__(
        self, workload: Workload, layout: Layout, model: CostModel = CostModel.FLOW_PROCESSORS
    ) -> None:
        workload = workload.under(layout.code)
        self.workload, self.layout = workload, layout
        items, profile = workload.footprint.items, workload.profile
        #: The share of packets that the NIC attempts, and of flows that it may hold.
        self.attempted = float(profile.buckets[:, : BUCKETS - layout.host_buckets].sum())
        self.flows = max(1 - layout.host_buckets / BUCKETS, 1 / BUCKETS)
        #: For each item and store: the share of found entries that it or its cache holds.
        self.hits = [
            [self._hits(item, usage, store) for store in stores]
            for item, usage, stores in zip(items, profile.usage, layout.places, strict=True)
        ]
        held = [stores[-1].entries if stores else -1 for stores in layout.places]
        self.is_whole = np.array(
            [n >= item.size for n, item in zip(held, items, strict=True)], bool
        )
        found = np.array([max(hits, default=-1) for hits in self.hits])
        reached = workload.reached(layout.frames, found, self.is_whole, model)
        reached = self.attempted * reached
        self.nic_share = min(float(reached @ workload.ends), 1)
        left, late = 1 - reached, workload.late_uses
        self.nic = Load(
            self.attempted, reached @ workload.work, _sum(reached, workload.uses), 0 * late
        )
        self.host = Load(
            1 - self.nic_share, left @ workload.whole_work, _sum(left, workload.whole_uses), late
        )

    @property
    def installs(self) -> float:
        total = self.attempted * self.workload.reinstalls
        for number, usage in enumerate(self.workload.profile.usage):
            size = self.workload.footprint.items[number].size
            for store in self.layout.places[number]:
                share = min(store.entries / usage.popularity.ranks[-1], 1)
                lookups = self.workload.totals[number, FINDS].sum()
                moved = usage.firsts if share == 1 else min(usage.firsts, 1 / LOOKUPS_FOR_A_MOVE)
                total += usage.inserts if store.entries >= size else lookups * moved * share
        return total

    @property
    def remote_accesses(self) -> float:
        """The host's, to registers whose only copy is on the NIC."""
        placed = zip(self.workload.footprint.items, self.layout.places, strict=True)
        return sum(
            self._host_uses(number)
            for number, (item, stores) in enumerate(placed)
            if stores and not (item.is_table or item.can_replicate)
        )

    def _host_uses(self, number: int) -> float:
        """The flows that the host has may use a register more than others do, or less."""
        profile, uses = self.workload.profile, float(self.host.uses[number].sum())
        if (remote := profile.remote.get(number)) is None:
            return uses
        held, excess = 1.0, 0.0
        if remote.table is not None and (stores := self.layout.places[remote.table]):
            ranks = profile.usage[remote.table].popularity.ranks
            held = max(self.hits[remote.table])
            excess = float(np.interp(stores[-1].entries / self.flows, ranks, remote.excess))
            excess *= not self.is_whole[remote.table]
        attempted = remote.buckets[: BUCKETS - self.layout.host_buckets].sum()
        total = float(self.workload.totals[number].sum())
        more = attempted * (held + excess) / max(self.attempted * held, 1e-9)
        return min(max(total - (total - uses) * more, 0), total)

    def seconds(self, costs: Costs, load: Load, workers: int = 1) -> float:
        """A CPU's time for a load. Workers each have their own part of every table."""
        items, lookups = (
            self.workload.footprint.items,
            load.uses[:, [*LOOKUPS, steps.CHANGE]].sum(axis=1),
        )
        total = (
            load.packets * (costs.packet_ns + self.workload.profile.entropy * costs.doubt_ns)
            + load.packets * self.workload.clock_reads * (costs.clock_ns or 0)
            + load.work.sum() * costs.operation_ns
            + load.work[_MULTIPLIES].sum() * costs.multiply_ns
            + load.uses[:, _OF_REGISTERS].sum() * costs.access_ns
            + lookups @ [costs.lookup_ns + item.key_words * costs.word_ns for item in items]
            + load.uses[:, steps.INSERT] @ [item.sides * costs.insert_ns for item in items]
        )
        own = load.packets * costs.own_ns.get(self.workload.footprint.name, 0)
        total = max(total + own, total / 2)
        for level in costs.caches:
            of_tables, of_registers = self.misses(load, level.size * workers)
            total += of_tables * level.table_miss_ns + of_registers * level.register_miss_ns
        return float(total) * 1e-9

    def misses(self, load: Load, size: int) -> tuple[float, float]:
        """In a cache of this size: those of tables, and those of registers."""
        tables: list[Classes] = []
        registers: list[Classes] = []
        overlaps: list[float] = []
        for number in self.workload.busy:
            item, usage = self.workload.footprint.items[number], self.workload.profile.usage[number]
            early = self.workload.totals[number].sum() - self.workload.late_uses[number]
            lines_of_a_use = usage.touches / early if usage.touches and early > 1e-9 else 1
            late = lines_of_a_use * load.late_uses[number]
            rate = max(lines_of_a_use * load.uses[number].sum() - late, 0)
            lines = usage.popularity.between(0, np.inf)
            if item.is_table:
                index = spread_over(lines, item.size * INDEX / LINE)
                tables += lines.scaled(item.lines, rate), index.scaled(1, rate)
            else:
                # A new flow may use any line.
                extent = max(item.size * item.stride / LINE, 1)
                anywhere = Classes(np.array([extent]), np.array([late / extent]))
                registers += lines.scaled(1, rate), anywhere
                # No answer decides where the next addition goes, so their misses overlap.
                is_read = load.uses[number, [steps.READ, steps.UPDATE]].any()
                overlaps += 2 * [1 if is_read else max(rate + late, 1) ** 0.5]
        ratios = miss_ratios(streams := tables + registers, size / LINE)
        counts = [ratio * float(n @ r) for ratio, (n, r) in zip(ratios, streams, strict=True)]
        return sum(counts[: len(tables)]), float(np.sum(np.divide(counts[len(tables) :], overlaps)))

    def _hits(self, item: Item, usage: Usage, store: Store) -> float:
        if store.entries >= item.size:
            return 1.0
        busiest = store.entries / self.flows
        # An entry moves to the NIC only after the host has found it.
        learning = usage.firsts * min(busiest / usage.popularity.ranks[-1], 1)
        return max(usage.popularity.held_by(busiest) - learning, 0)


def spread_over(entries: Classes, lines: float) -> Classes:
    """The popularity of an index's lines. The busiest entries are taken to have one each."""
    is_alone = np.cumsum(entries.counts) <= lines / 4
    others = entries.counts[~is_alone].sum()
    shared = max(lines * -np.expm1(-others / max(lines, 1)), 1)
    rate = entries.counts[~is_alone] @ entries.rates[~is_alone] / shared
    return Classes(
        np.append(entries.counts[is_alone], shared), np.append(entries.rates[is_alone], rate)
    )


def _sum(weights: Array, rows: Array) -> Array:
    return (weights @ rows.reshape(len(rows), -1)).reshape(rows.shape[1:])
