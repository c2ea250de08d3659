"""The flow processors as a closed network of queues: threads go round cores and memories."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dataplane.compiler.footprint import LINE
from dataplane.planner.accesses import Accesses, Lock, Stream
from dataplane.planner.device import FlowProcessors
from dataplane.planner.layout import Store
from dataplane.planner.popularity import miss_ratios

DRAM = "DRAM"
#: Fitted to the emulator. With 1, a core would be an open queue.
_CROWDING = 0.8


class Network:
    """Times are in cycles, and rates in packets a cycle, of all the NFs together."""

    def __init__(
        self, processors: FlowProcessors, tenants: Sequence[tuple[float, Accesses]]
    ) -> None:
        self._processors, self._tenants = processors, tenants
        #: For each engine: its time for a packet, and how many accesses that is.
        self.busy: dict[str, float] = defaultdict(float)
        self._served: dict[str, float] = defaultdict(float)
        #: For each NF: the cycles that a packet waits on an idle card, and its waits by engine.
        self._idle_waits = [0.0] * len(tenants)
        self._waits: list[dict[str, float]] = [defaultdict(float) for _ in tenants]
        for name in processors.memories:
            self._load_memory(name)

    def core_ceiling(self, tenant: int) -> float:
        share, accesses = self._tenants[tenant]
        return accesses.split.layout.cores / (share * accesses.cycles * accesses.imbalance)

    def lock_ceiling(self, tenant: int, lock: Lock, rate: float) -> float:
        return 1 / (self._tenants[tenant][0] * max(lock.rates) * self._hold(tenant, lock, rate))

    def thread_cycles(self, tenant: int) -> float:
        return self._tenants[tenant][1].cycles + self._idle_waits[tenant]

    def throughput(self, most: float) -> float:
        """The rate at which every thread is taken, or `most` if that is lower."""
        cores = map(self.core_ceiling, range(len(self._tenants)))
        low, high = 0.0, min(most, *cores, *(1 / busy for busy in self.busy.values() if busy))
        if self._can_keep_up(high * 0.9999):
            return high
        while high - low > 2e-4 * high:
            middle = (low + high) / 2
            low, high = (middle, high) if self._can_keep_up(middle) else (low, middle)
        return low

    def _can_keep_up(self, rate: float) -> bool:
        for tenant, (share, accesses) in enumerate(self._tenants):
            away = self._idle_waits[tenant]
            away += sum(n * self._delay(engine, rate) for engine, n in self._waits[tenant].items())
            for lock in accesses.locks:
                hold = self._hold(tenant, lock, rate)
                if rate * share * max(lock.rates) * hold >= 1:
                    return False
                away += sum(n * _queueing(rate * share * n * hold, hold) for n in lock.rates)
            busy = _core_utilisation(self._processors.threads, away / accesses.cycles)
            if rate > busy * self.core_ceiling(tenant):
                return False
        return True

    def _delay(self, engine: str, rate: float) -> float:
        busy = self.busy[engine]
        return _queueing(rate * busy, busy / self._served[engine]) if busy else 0

    def _hold(self, tenant: int, lock: Lock, rate: float) -> float:
        """From the grant, which brings the data, until the holder has had its core and written."""
        accesses, processors = self._tenants[tenant][1], self._processors
        turns = 1 + sum(stream.waits for stream in accesses.streams)
        # A packet's first turn on the core has the firmware's work too.
        turn = (accesses.cycles - processors.firmware_cycles) / turns
        left = ((turn + processors.firmware_cycles) ** 2 + (turns - 1) * turn**2) / accesses.cycles
        # Few threads share a core, and those that wait for the lock do not crowd it.
        load = min(rate / self.core_ceiling(tenant), 1)
        for_core = load * left / (2 * (1 - _CROWDING * load))
        delay = self._delay(lock.store.memory, rate)
        return self._latency(accesses, lock.store) + delay + for_core + lock.cycles

    def _latency(self, accesses: Accesses, store: Store) -> float:
        memory = self._processors.memories[store.memory]
        is_remote = memory.scope == "island" and store.copies == "single"
        remote = self._processors.remote_cycles * is_remote * (1 - 1 / accesses.islands)
        return memory.latency_cycles + remote

    def _load_memory(self, name: str) -> None:
        memory, clock = self._processors.memories[name], self._processors.clock
        users = [
            (tenant, share, stream)
            for tenant, (share, accesses) in enumerate(self._tenants)
            for stream in accesses.streams
            if stream.store.memory == name
        ]
        lines = [stream.lines.scaled(1, share) for _, share, stream in users]
        touches = [float(counts @ rates) for counts, rates in lines]
        for (tenant, share, stream), (counts, rates), own in zip(
            users, lines, touches, strict=True
        ):
            accesses, speed = self._tenants[tenant][1], 1 / memory.spread
            if memory.hot_window and own:
                cold = np.clip(1 - rates / sum(touches), 0, 1) ** memory.hot_window
                speed = 1 - (1 - speed) * float(counts @ (rates * cold)) / own
            part = share * (1 if stream.store.copies == "single" else accesses.busiest)
            seconds = stream.reads / memory.reads + stream.atomics / memory.atomics
            self.busy[name] += part * seconds * clock * speed
            self._served[name] += part * (stream.reads + stream.atomics)
            self._idle_waits[tenant] += stream.waits * self._latency(accesses, stream.store)
            self._waits[tenant][name] += stream.waits
        if memory.cache and users:
            ratios = miss_ratios(lines, memory.cache.size / LINE)
            for (tenant, share, stream), ratio, own in zip(users, ratios, touches, strict=True):
                self._load_dram(name, tenant, stream, ratio * own / share)

    def _load_dram(self, name: str, tenant: int, stream: Stream, misses: float) -> None:
        cache, share = self._processors.memories[name].cache, self._tenants[tenant][0]
        assert cache is not None
        misses = max(misses, min(stream.fresh, stream.reads + stream.atomics))
        transfers = share * misses * (1 + stream.is_written)
        self.busy[DRAM] += transfers * self._processors.clock / cache.transfers
        self._served[DRAM] += share * misses
        waited = min(misses, stream.waits)
        self._idle_waits[tenant] += waited * cache.miss_cycles
        self._waits[tenant][DRAM] += waited


def _queueing(utilisation: float, service: float) -> float:
    """The mean wait for a server that takes a constant time (M/D/1)."""
    return utilisation * service / (2 * max(1 - utilisation, 1e-9))


def _core_utilisation(threads: int, away: float) -> float:
    """Of a core whose threads are away for so many times their turn: 1 less Erlang's B."""
    idle = 1.0
    for count in range(1, threads + 1):
        idle = away * idle / (count + away * idle)
    return 1 - idle
