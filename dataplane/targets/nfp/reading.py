"""What the emulator has found. Every figure here is emulated."""

import ctypes

import numpy as np

from dataplane.planner.plan import Signs
from dataplane.targets.nfp import structs
from dataplane.targets.nfp.card import Card
from dataplane.targets.tier import Reading

_WORTH_SHOWING = 0.001


def read(card: Card) -> Reading | None:
    """Of a card that has drained. None if no packet has come."""
    counts, second = card.shared.counts, card.ticks_in(1)
    if not counts.packets:
        return None
    busy = _busy(card)
    # The first packet's own way through is no part of a rate.
    span = max(counts.last_finish - counts.first_finish, *busy.values())
    sent, cache = sum(counts.latencies), card.memories[-1]
    return Reading(
        counts.packets,
        counts.finished * second / span,
        (counts.finished - counts.newcomers - counts.lost_others) * second / span,
        counts.latency / sent / second if sent else None,
        _percentile(counts, 0.99) / second if sent else None,
        {name: t / span for name, t in busy.items() if t > _WORTH_SHOWING * span},
        1 - cache.misses / cache.accesses if cache.accesses else None,
        card.shared.host.busy * card.layout.host_cores / second / counts.packets,
        Signs(
            nic_share=counts.on_nic / counts.packets,
            new_entries=counts.inserts / counts.packets,
            size=counts.bytes / counts.packets,
            first_hits=counts.first_hits / counts.finds if counts.finds else None,
        ),
    )


def restart(card: Card) -> None:
    """Of a card that has drained: its clock and counts go back to 0, and its caches stay."""
    shared = card.shared
    servers = [*card.cores, shared.mac, shared.pcie, shared.host]
    for memory in card.memories:
        servers += (memory.dram, *memory.engines)
        memory.accesses = memory.misses = 0
    for part in (*servers, shared.counts, card.locks):
        ctypes.memset(ctypes.addressof(part), 0, ctypes.sizeof(part))
    shared.now = 0
    for queue in (shared.ingress, shared.host_queue):
        card.arrays[queue.times][:] = 0


def _busy(card: Card) -> dict[str, float]:
    shared = card.shared
    busy: dict[str, float] = {"MAC": shared.mac.busy, "PCIe": shared.pcie.busy}
    busy["NIC cores"] = sum(core.busy for core in card.cores) / len(card.cores)
    busy["host cores"] = shared.host.busy
    for name, memory in zip(card.processors.memories, card.memories, strict=True):
        busy[name] = max(engine.busy for engine in memory.engines)
    busy["DRAM"] = card.memories[-1].dram.busy
    placed = zip(card.footprint.items, card.layout.places, strict=True)
    owners = [item.name for item, stores in placed for _ in stores]
    locks = np.frombuffer(card.locks, np.dtype(structs.Lock))  # type: ignore[call-overload]
    for store in np.unique(locks["store"][locks["busy"] > 0]):
        name, longest = f"lock on {owners[store]}", locks["busy"][locks["store"] == store].max()
        busy[name] = max(busy.get(name, 0), int(longest))
    return busy


def _percentile(counts: structs.Counts, share: float) -> float:
    """The middle of its bin."""
    totals = np.cumsum(counts.latencies)
    place = int(np.searchsorted(totals, share * totals[-1]))
    doublings = max(place // structs.BINS_TO_DOUBLE - 1, 0)
    return (place - structs.BINS_TO_DOUBLE * doublings + 0.5) * (1 << doublings)
