"""A profile's paths, summed up so that any layout can be judged in a few array operations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dataplane.compiler import footprint as steps
from dataplane.compiler import operations
from dataplane.compiler.footprint import FRAMES, Footprint, Specialised, Step
from dataplane.planner.device import CostModel
from dataplane.planner.popularity import Array
from dataplane.planner.profile import Profile

_BULK = operations.KINDS.index("bulk")


class Needs(NamedTuple):
    """What must hold for a packet to get so far on the NIC."""

    frame: int
    #: Items that the NIC must have, and tables whose entry it must have or know to be absent.
    used: frozenset[int] = frozenset()
    found: frozenset[int] = frozenset()
    absent: frozenset[int] = frozenset()
    is_bulky: bool = False
    #: It changes state otherwise than by adding, which no fixed-function switch can do.
    computes: bool = False
    is_for_host: bool = False


class _Sums:
    def __init__(self, items: int) -> None:
        self.work = np.zeros(len(operations.KINDS))
        self.uses = np.zeros((items, steps.KINDS))


class Workload:
    """Arrays have a row for each `Needs`. All counts are for one packet of the whole traffic."""

    def __init__(
        self, footprint: Footprint, profile: Profile, code: Specialised | None = None
    ) -> None:
        self.footprint, self.profile = footprint.under(code), profile
        self._under: dict[Specialised | None, Workload] = {code: self}
        #: The packets that update an entry on the host for lack of code. It is installed again.
        self.reinstalls = 0.0
        items = len(footprint.items)
        self._stages: dict[Needs, _Sums] = defaultdict(lambda: _Sums(items))
        self._wholes: dict[Needs, _Sums] = defaultdict(lambda: _Sums(items))
        self._ends: dict[Needs, float] = defaultdict(float)
        #: The work that is done while each item is locked.
        self.locked_work = np.zeros((items, len(operations.KINDS)))
        #: By item: the uses by packets that have already needed the host. A profile lacks them.
        self.late_uses = np.zeros(items)
        for share, path in profile.paths:
            general = [footprint.steps[number] for number in path]
            own = code.paths.get(tuple(path)) if code else general
            if code and not own:
                needs = self._walk_on_nic(share, [*map(code.off_path, general)])
                needs = needs._replace(is_for_host=True)
                self.reinstalls += share * self._updates_an_entry(general)
            else:
                needs = self._walk_on_nic(share, own or general)
            self._walk_on_host(share, general, needs)
        #: The share of packets for which the NF reads the time.
        self.clock_reads = sum(s for s, path in profile.paths if footprint.timed.intersection(path))
        rows = list({**self._stages, **self._ends})
        #: What is done with these needs; the packets that end with them; and all that those do.
        self.work = np.array([self._stages[row].work for row in rows])
        self.uses = np.array([self._stages[row].uses for row in rows])
        self.ends = np.array([self._ends[row] for row in rows])
        self.whole_work = np.array([self._wholes[row].work for row in rows])
        self.whole_uses = np.array([self._wholes[row].uses for row in rows])
        #: By item and kind of step.
        self.totals: Array = self.whole_uses.sum(axis=0)
        rates = self.totals.sum(axis=1)
        #: The items that packets use, the busiest first.
        self.busy = sorted((n for n in range(items) if rates[n]), key=lambda n: -rates[n])
        #: Those of them that the NIC's code uses.
        self.on_nic = [n for n in self.busy if self.uses[:, n].any()]
        self._frames = np.array([row.frame for row in rows])
        self._used, self._found, self._absent = (
            np.array(
                [[item in getattr(row, name) for item in range(items)] for row in rows], np.bool_
            )
            for name in ("used", "found", "absent")
        )
        self._is_bulky = np.array([row.is_bulky for row in rows])
        self._computes = np.array([row.computes for row in rows])
        self._is_for_host = np.array([row.is_for_host for row in rows])

    def under(self, code: Specialised | None) -> "Workload":
        if code not in self._under:
            self._under[code] = Workload(self.footprint, self.profile, code)
        return self._under[code]

    def needs_the_host(self, path: Sequence[int]) -> bool:
        return any(self.footprint.steps[number].kind >= steps.INSERT for number in path)

    def reached(
        self, frames: tuple[str, ...], hits: Array, is_whole: Array, model: CostModel
    ) -> Array:
        """The share of each row's packets that is still on the NIC.

        `hits` is the share of each item's entries that it finds, or -1 for one on the host.
        Tables that are keyed by the same flow hold the same flows, so the least share counts.
        """
        has_code = np.array([family in frames for family in FRAMES])[self._frames]
        stops = (self._used & (hits < 0) | self._absent & ~is_whole).any(axis=1) | self._is_for_host
        stops |= (
            ~has_code
            | self._is_bulky & (model != CostModel.FLOW_PROCESSORS)
            | self._computes & (model == CostModel.SWITCH)
        )
        return np.where(stops, 0, np.where(self._found, hits, 1).min(axis=1, initial=1))

    def _walk_on_nic(self, share: float, path: Sequence[Step]) -> Needs:
        needs, since = Needs(path[0].item), np.zeros(len(operations.KINDS))
        for (kind, item, work), is_sequel in _with_sequels(path):
            if kind in (steps.FRAME, steps.WORK):
                if work[_BULK]:
                    needs = needs._replace(is_bulky=True)
                amount = share * np.array(work)
                self._stages[needs].work += amount
                since += amount
                continue
            if kind == steps.UPDATE:
                self.locked_work[item] += since
            since[:] = 0
            if is_sequel:
                continue
            if kind in (steps.INSERT, steps.CHANGE):
                needs = needs._replace(is_for_host=True)
                continue
            if kind in (steps.UPDATE, steps.STORE, steps.FETCH_ADD):
                needs = needs._replace(computes=True)
            if item not in needs.used:
                needs = needs._replace(used=needs.used | {item})
            self._stages[needs].uses[item, kind] += share
            if kind in (steps.FOUND, steps.REFRESHED):
                needs = needs._replace(found=needs.found | {item})
            elif kind == steps.ABSENT:
                needs = needs._replace(absent=needs.absent | {item})
        return needs

    def _walk_on_host(self, share: float, path: Sequence[Step], needs: Needs) -> None:
        self._ends[needs] += share
        whole, is_late = self._wholes[needs], False
        for (kind, item, work), is_sequel in _with_sequels(path):
            if kind in (steps.FRAME, steps.WORK):
                whole.work += share * np.array(work)
            elif not is_sequel:
                whole.uses[item, kind] += share
                is_late |= kind >= steps.INSERT
                self.late_uses[item] += share * is_late

    def _updates_an_entry(self, path: Sequence[Step]) -> bool:
        kinds = {
            s.kind for s in path if s.kind > steps.WORK and self.footprint.items[s.item].is_table
        }
        return steps.UPDATE in kinds and steps.INSERT not in kinds


def _with_sequels(path: Sequence[Step]) -> Iterator[tuple[Step, bool]]:
    """Updates that follow each other take one lock."""
    last = None
    for step in path:
        yield step, step.kind == steps.UPDATE and last == step
        last = step if step.kind > steps.WORK else last
