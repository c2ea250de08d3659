"""Choosing layouts: one decision at a time, for as long as the model says that it helps."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from dataplane.compiler.footprint import BUCKETS, FRAMES, Footprint, Specialised
from dataplane.errors import LateenError
from dataplane.planner import layout as layouts
from dataplane.planner import paths
from dataplane.planner.device import CostModel, Device
from dataplane.planner.greedy import Limits, frames_that_fit, greedy
from dataplane.planner.layout import Layout
from dataplane.planner.model import Prediction, Tenant, predict
from dataplane.planner.moves import places_for

Layouts = tuple[Layout, ...]
Codes = tuple[Specialised | None, ...]

_ROUNDS = 3
#: Between equal throughputs, less of the host's time wins, and then less of a thread's.
_FOR_THE_HOST, _FOR_THREADS = 2e-3, 1e-3
#: Unless host cores are offered, each 1% that goes to the host must raise throughput by 4%.
_FOR_THE_NIC = 4
#: A store that holds only some entries costs moves, and rests on popularity staying as it was.
_FOR_A_TABLE = 0.02
#: Code for only some paths rests on the traffic too.
_FOR_SOME_PATHS = 0.02
#: Cores are given up only while this many times fewer would still do.
_SPARE_CORES = 1.1
_HOST_BUCKETS = (0, 2, 5, 10, 20, 35, 50, 70, 90)


def plan(
    device: Device,
    tenants: Sequence[Tenant],
    limits: Limits,
    rate: float | None = None,
    *,
    may_specialise: bool = True,
) -> list[Tenant]:
    """For the highest throughput, or else for the fewest host cores at `rate` packets a second.

    The tenants' own layouts are ignored. If none reaches the rate, the nearest is returned.
    """
    search = _Search(device, tenants, limits, rate)
    starts = [[*search.starts((None,) * len(tenants))]]
    if may_specialise and device.cost_model == CostModel.FLOW_PROCESSORS:
        options = zip(*(paths.candidates(t.workload, device) for t in tenants), strict=True)
        specialised = [[*search.starts(codes)] for codes in options if any(codes)]
        # Only the most promising is worth a whole search.
        starts += sorted(specialised, key=lambda each: max(map(search.score, each)))[-1:]
    found: list[Layouts] = []
    for each in starts:
        found += map(search.descend, each)
        found.append(search.bolder(found[-1]))
    best = max(*found, search.host_only(starts[0][0]), key=search.score)
    return search.tenants_with(search.trimmed(best))


class _Search:
    def __init__(
        self, device: Device, tenants: Sequence[Tenant], limits: Limits, rate: float | None
    ) -> None:
        self._device, self._tenants, self._rate = device, tenants, rate
        self._anatomies = [tenant.workload.footprint for tenant in tenants]
        can_share = all(footprint.has_sharding_key for footprint in self._anatomies)
        most = device.host.cores if can_share or device.cost_model != CostModel.HOST else 1
        self._host_cores = min(limits.host_cores or (most if rate else 1), most)
        self._cores = (limits.cores or layouts.cores_of(device)) * bool(layouts.cores_of(device))
        self._limits, self._spares_host = limits, rate is None and limits.host_cores is None
        self._predictions: dict[Layouts, Prediction] = {}
        if 0 < self._cores < len(tenants):
            raise LateenError(f"{len(tenants)} NFs cannot share {self._cores} cores")

    def tenants_with(self, chosen: Layouts) -> list[Tenant]:
        return [t._replace(layout=each) for t, each in zip(self._tenants, chosen, strict=True)]

    def score(self, chosen: Layouts) -> float:
        prediction = self._predict(chosen)
        host = math.log(prediction.host_seconds + 1e-11)
        burden = _FOR_THREADS * math.log(prediction.thread_seconds + 1e-7)
        burden += _FOR_A_TABLE * sum(map(self._offload_tables, chosen, self._anatomies))
        burden += _FOR_SOME_PATHS * sum(each.code is not None for each in chosen)
        if self._rate is None:
            on_nic = sum(
                t.share * s.nic_share for t, s in zip(self._tenants, prediction.splits, strict=True)
            )
            preference = _FOR_THE_NIC * on_nic * self._spares_host
            return math.log(prediction.pps) + preference - _FOR_THE_HOST * host - burden
        # Spare throughput counts for a little: it is what later decisions can spend.
        spare = math.log(prediction.pps / self._rate)
        return (1000 if spare < 0 else 0.01) * spare - host - burden

    def starts(self, codes: Codes) -> Iterator[Layouts]:
        """The smallest state in the fastest memory; and everything in the largest, split or not."""
        memories = [*layouts.memories_of(self._device)]
        for allowed in dict.fromkeys((tuple(memories), tuple(memories[-1:]))):
            chosen: Layouts = ()
            for number, tenant in enumerate(self._tenants):
                cores = len(range(number, self._cores, len(self._tenants)))
                limits = Limits(cores, self._host_cores, self._limits.entries)
                footprint, taken = self._anatomies[number], self._taken(chosen)
                used = tenant.workload.under(codes[number]).on_nic
                idle = set(range(len(footprint.items))) - set(used)
                layout = greedy(
                    footprint,
                    self._device,
                    limits,
                    memories=allowed,
                    taken=taken,
                    idle=idle,
                    code=codes[number],
                )
                chosen += (self._with_busiest_frames(layout, tenant),)
            yield chosen
        # A small store also sends packets to the host, and would hide that a split does it better.
        for number in range(len(chosen)):
            chosen = self._split(chosen, number)
        yield chosen

    def descend(self, chosen: Layouts) -> Layouts:
        for _ in range(_ROUNDS):
            before = self.score(chosen)
            for number, tenant in enumerate(self._tenants):
                for item in tenant.workload.under(chosen[number].code).on_nic:
                    chosen = self._best(chosen, number, self._placings(chosen, number, item))
                chosen = self._split(chosen, number)
            chosen = self._share_cores(chosen)
            if self.score(chosen) < before + 1e-3:
                break
        return chosen

    def bolder(self, chosen: Layouts) -> Layouts:
        """While the host is the limit, a faster NIC shows no gain. So give the NIC too much."""
        if not any(each.host_buckets for each in chosen):
            return chosen
        fewer = (each._replace(host_buckets=each.host_buckets * 3 // 4) for each in chosen)
        return self.descend(tuple(fewer))

    def host_only(self, chosen: Layouts) -> Layouts:
        return tuple(
            each._replace(host_buckets=BUCKETS, places=((),) * len(each.places)) for each in chosen
        )

    def trimmed(self, chosen: Layouts) -> Layouts:
        """Without the cores that make no difference."""
        enough = 0.999 * min(self._rate or math.inf, self._predict(chosen).pps)
        if self._rate:
            for count in range(1, self._host_cores):
                fewer = tuple(each._replace(host_cores=count) for each in chosen)
                if self._predict(fewer).pps >= enough:
                    chosen = fewer
                    break
        if self._limits.cores or not self._cores:
            return chosen
        for number, layout in enumerate(chosen):
            low, high = 0, layout.cores
            while high - low > 1:
                middle = (low + high) // 2
                fewer = _with(chosen, number, layout._replace(cores=middle))
                is_enough = self._fits(fewer) and self._predict(fewer).pps >= enough
                low, high = (low, middle) if is_enough else (middle, high)
            spared = layout._replace(cores=min(math.ceil(high * _SPARE_CORES), layout.cores))
            if self._predict(_with(chosen, number, spared)).pps >= enough:
                chosen = _with(chosen, number, spared)
        return chosen

    @staticmethod
    def _offload_tables(layout: Layout, footprint: Footprint) -> int:
        placed = zip(footprint.items, layout.places, strict=True)
        return sum(store.entries < item.size for item, stores in placed for store in stores)

    def _with_busiest_frames(self, layout: Layout, tenant: Tenant) -> Layout:
        """They get the code store first."""
        shares: Counter[str] = Counter()
        footprint = tenant.workload.footprint.under(layout.code)
        for share, path in tenant.workload.profile.paths:
            shares[FRAMES[footprint.steps[path[0]].item]] += share  # type: ignore[assignment]
        order = sorted(tenant.frames, key=lambda family: -shares[family])
        return layout._replace(frames=frames_that_fit(footprint, self._device, order))

    def _placings(self, chosen: Layouts, number: int, item: int) -> Iterator[Layout]:
        layout, footprint = chosen[number], self._anatomies[number]
        taken = self._taken(chosen, number)
        memories = layouts.memories_of(self._device)
        for stores in places_for(item, footprint, self._device, layout, self._limits, taken):
            yield layout.with_place(item, stores)
            if len(stores) == 1 and memories[stores[0].memory].scope == "core":
                return

    def _split(self, chosen: Layouts, number: int) -> Layouts:
        if self._device.cost_model != CostModel.FLOW_PROCESSORS or self._spares_host:
            return chosen
        layout = chosen[number]
        chosen = self._best(
            chosen, number, (layout._replace(host_buckets=n) for n in _HOST_BUCKETS)
        )
        for step in (8, 4, 2, 1) if chosen[number].host_buckets else (1,):
            now = chosen[number].host_buckets
            near = (n for n in (now - step, now + step) if 0 <= n < BUCKETS)
            chosen = self._best(chosen, number, (layout._replace(host_buckets=n) for n in near))
        return chosen

    def _share_cores(self, chosen: Layouts) -> Layouts:
        """Move one at a time, from any NF to the one that needs it most."""
        while len(chosen) > 1 and self._cores:
            options = [
                tuple(
                    each._replace(cores=each.cores + (n == taker) - (n == giver))
                    for n, each in enumerate(chosen)
                )
                for giver in range(len(chosen))
                for taker in range(len(chosen))
                if giver != taker and chosen[giver].cores > 1
            ]
            best = max([chosen, *filter(self._fits, options)], key=self.score)
            if best is chosen:
                break
            chosen = best
        return chosen

    def _best(self, chosen: Layouts, number: int, options: Iterable[Layout]) -> Layouts:
        return max([chosen, *(_with(chosen, number, each) for each in options)], key=self.score)

    def _taken(self, chosen: Layouts, but: int = -1) -> Counter[str]:
        others = (n for n in range(len(chosen)) if n != but)
        return sum(
            (layouts.usage(self._anatomies[n], self._device, chosen[n]) for n in others), Counter()
        )

    def _fits(self, chosen: Layouts) -> bool:
        return not layouts.overflows(self._device, zip(self._anatomies, chosen, strict=True))

    def _predict(self, chosen: Layouts) -> Prediction:
        if chosen not in self._predictions:
            self._predictions[chosen] = predict(self._device, self.tenants_with(chosen))
        return self._predictions[chosen]


def _with(chosen: Layouts, number: int, layout: Layout) -> Layouts:
    return (*chosen[:number], layout, *chosen[number + 1 :])
