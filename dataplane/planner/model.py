"""The throughput of any layout, from the IR's steps, a profile and a device file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dataplane.compiler.footprint import FRAMES
from dataplane.planner.accesses import Accesses
from dataplane.planner.device import Device, Link
from dataplane.planner.layout import Layout, install_ns
from dataplane.planner.plan import Signs
from dataplane.planner.queueing import Network
from dataplane.planner.split import FINDS, Split
from dataplane.planner.workload import Workload

HOST, MAC, PCIE, CORES, THREADS = "host cores", "MAC", "PCIe", "NIC cores", "NIC threads"
BURSTS = "host cores, in bursts of new flows"
INSERTIONS = "switch insertions"
_RULES_FOR_A_FLOW = 2
#: A resource that is this busy is the bottleneck. If none is, threads are waiting for memory.
_SATURATED = 0.9


class Tenant(NamedTuple):
    """One of the NFs on a device, and its share of all the packets."""

    workload: Workload
    layout: Layout
    share: float = 1
    name: str = ""
    #: Those that the device's NIC could take for it.
    frames: tuple[str, ...] = FRAMES


class Prediction(NamedTuple):
    pps: float
    #: The packets a second at which each resource would be full.
    ceilings: dict[str, float]
    #: For each packet: the host's time, and the time for which it keeps a NIC's thread.
    host_seconds: float
    thread_seconds: float
    splits: list[Split]

    @property
    def bottleneck(self) -> str:
        lowest = min(self.ceilings, key=self.ceilings.__getitem__)
        return THREADS if self.pps < _SATURATED * self.ceilings[lowest] else lowest


def predict(device: Device, tenants: Sequence[Tenant]) -> Prediction:
    splits = [Split(t.workload, t.layout, device.cost_model) for t in tenants]
    shared = list(zip(tenants, splits, strict=True))
    host = sum(t.share * _host_seconds(device, split) for t, split in shared)
    seconds = {HOST: host / tenants[0].layout.host_cores}
    if device.mac:
        seconds[MAC] = sum(t.share * _link_seconds(device.mac, split) for t, split in shared)
    if device.pcie:
        link = device.pcie
        seconds[PCIE] = sum(t.share * s.host.packets * _link_seconds(link, s) for t, s in shared)
    if device.switch:
        rules = _RULES_FOR_A_FLOW * sum(t.share * split.installs for t, split in shared)
        seconds[INSERTIONS] = rules / device.switch.insertions
    ceilings = {name: 1 / each for name, each in seconds.items() if each > 1e-15}
    pps, thread_seconds = min(ceilings.values()), 0.0
    if device.flow_processors:
        pps, thread_seconds = _on_flow_processors(device, shared, ceilings)
    if len(tenants) == 1 and device.mac and (bursty := _with_bursts(splits[0], ceilings, pps)):
        ceilings[BURSTS] = pps = bursty
    return Prediction(pps, ceilings, host, thread_seconds, splits)


def signs_of(split: Split) -> Signs:
    workload = split.workload
    finds = split.nic.uses[:, FINDS].sum(axis=1)
    first = sum(count * hits[0] for count, hits in zip(finds, split.hits, strict=True) if hits)
    return Signs(
        nic_share=round(split.nic_share, 4),
        new_entries=round(sum(usage.inserts for usage in workload.profile.usage), 4),
        size=round(workload.profile.mean_size, 1),
        first_hits=round(first / finds.sum(), 4) if finds.any() else None,
    )


def _host_seconds(device: Device, split: Split) -> float:
    seconds = split.seconds(device.host, split.host, split.layout.host_cores)
    if device.ports:
        seconds += split.host.packets * device.ports.seconds_for(split.workload.profile.mean_size)
    if device.kernel:
        seconds += split.seconds(device.kernel, split.nic, split.layout.host_cores)
    if pcie := device.pcie:
        each = install_ns(device, split.layout)
        seconds += 1e-9 * (split.installs * each + split.remote_accesses * pcie.access_ns)
    return seconds


def _link_seconds(link: Link, split: Split) -> float:
    sizes = split.workload.profile.sizes
    return sum(share * link.seconds_for(size) for size, share in sizes.items())


def _on_flow_processors(
    device: Device, shared: list[tuple[Tenant, Split]], ceilings: dict[str, float]
) -> tuple[float, float]:
    """Add their ceilings. Return the throughput, and a packet's time in a thread."""
    processors = device.flow_processors
    assert processors is not None
    clock = processors.clock
    demands = [(tenant.share, Accesses(split, processors)) for tenant, split in shared]
    network = Network(processors, demands)
    rate = network.throughput(min(ceilings.values()) / clock)
    ceilings |= {name: clock / busy for name, busy in network.busy.items() if busy > 1e-6}
    cycles = 0.0
    for number, ((tenant, _), (share, accesses)) in enumerate(zip(shared, demands, strict=True)):
        owner = f" of {tenant.name}" * (len(shared) > 1)
        ceilings[CORES + owner] = clock * network.core_ceiling(number)
        cycles += share * network.thread_cycles(number)
        for lock in accesses.locks:
            name, ceiling = f"lock on {lock.name}{owner}", network.lock_ceiling(number, lock, rate)
            ceilings[name] = min(clock * ceiling, ceilings.get(name, np.inf))
    return rate * clock, cycles / clock


def _with_bursts(split: Split, ceilings: dict[str, float], pps: float) -> float | None:
    """The rate over the whole profile, if the host holds some spells of it up."""
    intervals, host = split.workload.profile.intervals, split.host.packets
    if host < 1e-9:
        return None
    relative = 1 + (intervals - intervals.mean()) * split.attempted / host
    by_host = min(ceilings[HOST], ceilings.get(PCIE, np.inf))
    by_nic = min(rate for name, rate in ceilings.items() if name not in (HOST, PCIE))
    rate = 1 / float(
        np.maximum(relative / by_host, 1 / (pps if pps < 0.99 * by_host else by_nic)).mean()
    )
    return rate if rate < 0.99 * pps else None
