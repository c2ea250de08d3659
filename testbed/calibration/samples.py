"""NFs that are timed and profiled on the same packets."""

import gc
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import groupby

import numpy as np

from dataplane import NetworkFunction, targets
from dataplane.planner.device import CostModel
from dataplane.planner.layout import Layout, Store
from dataplane.planner.split import Split
from dataplane.ports.batch import Batch
from testbed import frames
from testbed.bench import wire, xdp
from testbed.bench.feeder import Feeder
from testbed.bench.forwarding import TRACE_LENGTH
from testbed.bench.framing import trace_of
from testbed.bench.planning.loads import Load
from testbed.bench.planning.rig import Rig
from testbed.bench.ring import Ring
from testbed.bench.rows import needing_bpf
from testbed.bench.workloads import Workload
from testbed.calibration.fitting import Timing
from testbed.lab.namespaces import Lab

log = logging.getLogger("lateen")

Makers = Mapping[str, Callable[[], NetworkFunction]]
Case = tuple[str, Load]

_PACKETS, _XDP_PACKETS = 1 << 19, 1 << 17
#: In seconds.
_FLOOD = 0.1


def on_soft(cases: Sequence[Case], makers: Makers, rounds: int) -> dict[Case, Timing]:
    """In a ring of packets in memory, as `bench nat` has them."""
    splits = _splits(cases, makers, on_nic=False)
    times = _quickest({case: _soft_timer(makers[case[0]](), case[1]) for case in cases}, rounds)
    return {case: Timing(split, split.host, times[case]) for case, split in splits.items()}


def on_xdp(cases: Sequence[Case], makers: Makers, rounds: int) -> dict[Case, Timing]:
    """Of resident flows, which are uniform."""
    needing_bpf()
    splits = _splits(cases, makers, on_nic=True)
    times = _quickest({case: _xdp_timer(makers[case[0]](), case[1]) for case in cases}, rounds)
    return {case: Timing(split, split.nic, times[case]) for case, split in splits.items()}


def on_dpdk(
    workloads: Sequence[Workload], rounds: int, length: int = TRACE_LENGTH
) -> dict[Case, Timing]:
    """Deployed, on the ports of `bench wire`."""
    splits, rigs = dict[Case, Split](), []
    with ExitStack() as labs:
        for each in workloads:
            log.info("Deploying %s on DPDK ports, with %s.", each.name, each.case)
            rigs.append(rig := wire.Rig(labs.enter_context(Lab()), each, length))
            rig.add("lateen")
            case = each.name, Load(each.count, size=round(each.framing.sizes.mean()))
            makers = {each.name: partial(each.make, rig.devices.capacity)}
            splits |= _splits([case], makers, on_nic=False)
        rates = [[rig.flood("lateen", _FLOOD).rate for rig in rigs] for _ in range(rounds)]
    timed = zip(splits.items(), np.median(rates, axis=0), strict=True)
    return {case: Timing(split, split.host, 1e3 / rate) for (case, split), rate in timed}


def _splits(cases: Sequence[Case], makers: Makers, *, on_nic: bool) -> dict[Case, Split]:
    splits = {}
    for name, own in groupby(cases, key=lambda case: case[0]):
        log.info("Profiling %s.", name)
        rig = Rig(makers[name]())
        for _, load in own:
            rig.offer(load, min(4 * load.flows + _XDP_PACKETS // 2, _PACKETS))
            splits[name, load] = _split(rig, on_nic=on_nic)
    # Engines lie in cycles of references, and the last ones that were timed hold gigabytes.
    gc.collect()
    return splits


def _split(rig: Rig, *, on_nic: bool) -> Split:
    places = tuple((Store("map", item.size),) * on_nic for item in rig.footprint.items)
    return Split(rig.workload, Layout(0, 1, 0, ("ipv4",) * on_nic, places), CostModel.KERNEL)


def _soft_timer(nf: NetworkFunction, load: Load) -> Callable[[], float]:
    engine = targets.start(nf)
    engine.claim_memory()
    ring, seeds = Ring(engine), iter(range(1 << 30))

    ring.play(_trace_of(load.opening()))
    if load.newcomers:
        return lambda: 1e3 / ring.play(_trace_of(load.packets(_PACKETS // 16, next(seeds))))
    return lambda: 1e3 / ring.play(_steady_trace(load))


@cache
def _steady_trace(load: Load) -> frames.Column:
    return _trace_of(load.packets(_PACKETS, 0))


def _trace_of(batches: Iterator[Batch]) -> frames.Column:
    return np.concatenate([frames.frame_array(batch) for batch in batches])


def _xdp_timer(nf: NetworkFunction, load: Load) -> Callable[[], float]:
    node, flows, _ = xdp.resident(nf, load.numbered(np.arange(load.flows)), two_way=False)
    chosen = np.random.default_rng(0).integers(len(flows), size=_XDP_PACKETS)
    feeder = Feeder(trace_of(flows[chosen]))
    feed = partial(feeder.feed, count=_XDP_PACKETS)
    return lambda: feed(node.nic.program if node.nic else None) - min(feed(None), feed(None))


def _quickest(timers: Mapping[Case, Callable[[], float]], rounds: int) -> dict[Case, float]:
    """They take turns, so that all meet the same noise, which only ever adds time.

    Each runs twice in a turn, since the others have pushed its state out of the caches.
    """
    with _on_one_core():
        times = [[min(timer(), timer()) for timer in timers.values()] for _ in range(rounds)]
    return dict(zip(timers, np.quantile(times, 0.2, axis=0).tolist(), strict=True))


@contextmanager
def _on_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
