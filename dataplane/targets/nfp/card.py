"""Setting a card up from a device file and a layout."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.compiler import footprint as steps
from dataplane.compiler.footprint import BUCKETS, FRAMES, LINE, Footprint, Item, Specialised, Step
from dataplane.compiler.operations import KINDS
from dataplane.planner.device import Device, Link, Memory
from dataplane.planner.layout import INDEX, Layout, Store, install_ns
from dataplane.targets.nfp import structs
from dataplane.targets.soft.engine import SoftEngine

_MULTIPLIES = [KINDS.index(kind) for kind in ("multiply", "wide_multiply", "divide")]
_LOOKUPS = (steps.FOUND, steps.REFRESHED, steps.ABSENT, steps.CHANGE)
# The odd line keeps the threads' scripts out of each other's sets in this machine's own cache.
_SCRIPT_WORDS = 2 * structs.MOST_OPERATIONS + 8


class Card:
    def __init__(
        self, device: Device, footprint: Footprint, layout: Layout, host: SoftEngine
    ) -> None:
        assert device.flow_processors and device.mac and device.pcie
        footprint = footprint.under(layout.code)
        self.device, self.footprint, self.layout = device, footprint, layout
        self.processors, self._pcie = device.flow_processors, device.pcie
        #: Everything that compiled code has the address of.
        self.arrays: dict[int, NDArray[Any]] = {}
        self.shared = shared = structs.Card()
        self.address = ctypes.addressof(shared)
        self.memories = (structs.Memory * len(self.processors.memories))()
        for record, memory in zip(self.memories, self.processors.memories.values(), strict=True):
            self._describe_memory(record, memory)
        self.items = (structs.Item * len(footprint.items))()
        self.stores = (structs.Store * sum(map(len, layout.places)))()
        self._place_state(host)
        self._steps = (structs.Step * len(footprint.steps))(*map(self._step, footprint.steps))
        self.locks = (structs.Lock * structs.LOCKS)()
        shared.steps, shared.items = ctypes.addressof(self._steps), ctypes.addressof(self.items)
        shared.stores, shared.locks = ctypes.addressof(self.stores), ctypes.addressof(self.locks)
        if layout.code:
            self._load_paths(layout.code)
        self._start_threads()
        self._describe_the_rest(device.mac, host)

    def ticks(self, cycles: float) -> int:
        return round(cycles * structs.TICKS)

    def ticks_in(self, seconds: float) -> int:
        return self.ticks(seconds * self.processors.clock)

    def _array(self, count: int, kind: Any = np.int64) -> int:
        array = np.zeros(max(count, 1), kind)
        self.arrays[array.ctypes.data] = array
        return array.ctypes.data

    def _describe_memory(self, record: structs.Memory, memory: Memory) -> None:
        record.is_local, record.is_in_islands = memory.scope == "core", memory.scope == "island"
        record.latency, record.hot_window = self.ticks(memory.latency_cycles), memory.hot_window
        record.read, record.atomic = (self.ticks_in(1 / n) for n in (memory.reads, memory.atomics))
        record.quick_read = self.ticks_in(1 / memory.reads / memory.spread)
        record.quick_atomic = self.ticks_in(1 / memory.atomics / memory.spread)
        record.recent = self._array(4 * structs.RECENT_LINES)
        if cache := memory.cache:
            record.sets = cache.size // LINE // structs.WAYS
            record.tags = self._array(record.sets * structs.WAYS, np.uint32)
            record.miss_latency = self.ticks(cache.miss_cycles)
            record.transfer = self.ticks_in(1 / cache.transfers)

    def _place_state(self, host: SoftEngine) -> None:
        number, line, arena = 0, 1, host.arenas[0].address
        for item, stores, record in zip(
            self.footprint.items, self.layout.places, self.items, strict=True
        ):
            record.card, record.first_store, record.stores = self.address, number, len(stores)
            record.stride, record.lines = item.stride, item.lines
            if item.is_table:
                geometry = host.arena.tables[item.state]  # type: ignore[index]
                record.header, record.entries = arena + geometry.header, arena + geometry.entries
                record.host_stride, record.idle = geometry.stride, geometry.idle
            for store in stores:
                self.stores[number].first_line = line
                line += self._describe_store(self.stores[number], item, store)
                number += 1

    def _describe_store(self, record: structs.Store, item: Item, store: Store) -> int:
        """Return its lines."""
        memory = self.memories[[*self.processors.memories].index(store.memory)]
        record.memory, record.is_single = ctypes.addressof(memory), store.copies == "single"
        record.is_written = item.is_written or item.is_filled
        if not item.is_table:
            return item.size * item.stride // LINE + 1
        record.capacity, record.is_whole = store.entries, store.entries >= item.size
        record.index_lines = max(store.entries * INDEX // LINE, 1)
        record.holds = self._array(item.size + 1, np.bool_)
        record.uses = self._array(item.size + 1, np.uint32)
        record.log, record.other_log = (self._array(structs.LOG_SIZE, np.uint32) for _ in range(2))
        return int(record.index_lines + (item.size + 1) * item.lines)

    def _step(self, step: Step) -> structs.Step:
        host, (kind, number, work) = self.device.host, step
        if kind in (steps.FRAME, steps.WORK):
            nanoseconds = sum(work) * host.operation_ns
            nanoseconds += sum(work[each] for each in _MULTIPLIES) * host.multiply_ns
        elif kind == steps.INSERT:
            nanoseconds = host.insert_ns * self.footprint.items[number].sides
        else:
            item = self.footprint.items[number]
            is_remote = self.layout.places[number] and not (item.is_table or item.can_replicate)
            nanoseconds = (
                host.lookup_ns + host.word_ns * item.key_words
                if kind in _LOOKUPS
                else host.access_ns
            )
            nanoseconds += self._pcie.access_ns * bool(is_remote)
        cycles = sum(count * each for count, each in zip(work, self.processors.cycles, strict=True))
        return structs.Step(kind, number, self.ticks(cycles), self.ticks_in(nanoseconds * 1e-9))

    def _load_paths(self, code: Specialised) -> None:
        self._own_steps = [
            (structs.Step * len(own))(*map(self._step, own)) for own in code.paths.values()
        ]
        self._paths = (structs.Path * len(code.paths))()
        for path, numbers, own in zip(self._paths, code.paths, self._own_steps, strict=True):
            path.length, path.steps = len(numbers), ctypes.addressof(own)
            path.numbers = self._array(len(numbers))
            self.arrays[path.numbers][:] = numbers
        shared, others = self.shared, map(code.off_path, self.footprint.steps)
        self._off_path = (structs.Step * len(self._steps))(*map(self._step, others))
        shared.off_path, shared.path_count = ctypes.addressof(self._off_path), len(code.paths)
        shared.paths = ctypes.addressof(self._paths)

    def _start_threads(self) -> None:
        shared, cores = self.shared, self.layout.cores
        count = cores * self.processors.threads
        self.cores, self._threads = (structs.Server * cores)(), (structs.Thread * count)()
        shared.island_count = islands = min(cores, self.processors.islands)
        room = self.processors.island_queue
        self._waiting = (structs.Thread * (room * islands))()
        holders = [shared.packet, *self._threads, *self._waiting]
        scripts = self._array(_SCRIPT_WORDS * len(holders))
        for number, holder in enumerate(holders):
            holder.script = scripts + 8 * _SCRIPT_WORDS * number
        for number, island in enumerate(shared.islands[:islands]):
            island.idle, island.room = self._array(count), room
            island.waiting = ctypes.addressof(self._waiting[number * room])
        for number, thread in enumerate(self._threads):
            thread.core = ctypes.addressof(self.cores[number % cores])
            thread.island = number % cores % islands
            island = shared.islands[thread.island]
            self.arrays[island.idle][island.count] = number
            island.threads = island.count = island.count + 1
        shared.threads, shared.leaves = ctypes.addressof(self._threads), 1 << count.bit_length()
        shared.events = self._array(2 * shared.leaves)
        self.arrays[shared.events][:] = structs.NEVER

    def _describe_the_rest(self, mac: Link, host: SoftEngine) -> None:
        shared, processors, layout = self.shared, self.processors, self.layout
        for name in ("firmware", "access", "post", "backlog", "remote"):
            setattr(shared, name, self.ticks(getattr(processors, f"{name}_cycles")))
        for name, link, queue in (
            ("mac", mac, shared.ingress),
            ("pcie", self._pcie, shared.host_queue),
        ):
            setattr(shared, f"{name}_gap", self.ticks_in(1 / link.packets))
            setattr(shared, f"{name}_byte", self.ticks_in(8 * structs.BYTE_PARTS / link.bits))
            setattr(shared, f"{name}_overhead", link.overhead)
            queue.times, queue.depth = self._array(link.queue), link.queue
        shared.host_cores = layout.host_cores
        shared.host_packet = max(self.ticks_in(self.device.host.packet_ns * 1e-9), 1)
        install = install_ns(self.device, layout) * 1e-9
        shared.host_install = self.ticks_in(install / layout.host_cores)
        shared.reinstall = self.ticks_in(install)
        shared.nic_buckets, shared.is_steered = BUCKETS - layout.host_buckets, layout.is_steered
        for bucket in range(shared.nic_buckets):
            shared.homes[bucket] = layout.island_of(bucket, shared.island_count)
        shared.has_code[:] = [family in layout.frames for family in FRAMES]
        shared.process, shared.arena = host.library.address("process"), host.arenas[0].address
