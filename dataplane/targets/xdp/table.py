"""An offload table, as the control plane sees it."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.native.library import Caller
from dataplane.native.memory import Memory
from dataplane.state import arena
from dataplane.state.arena import Geometry
from dataplane.targets.tier import Slots
from dataplane.targets.xdp import kernels, structs
from dataplane.targets.xdp.memory import HOST_SLOT, USES, WITH_HOST, OffloadLayout

_MOVES_AT_ONCE, _WRITE_BACKS_AT_ONCE = 512, 2048


class XdpTable:
    is_whole = False

    def __init__(
        self,
        name: str,
        shared: structs.OffloadTable,
        host: tuple[Memory, Geometry],
        nic: tuple[Memory, OffloadLayout],
        call: Caller,
    ) -> None:
        (self._arena, geometry), (memory, layout) = host, nic
        self.name, self.capacity, self.size = name, layout.capacity, geometry.size
        self._shared, self._call, self._header = shared, call, geometry.header
        places = layout.capacity + 1
        entries = np.ndarray((places, layout.stride // 4), np.uint32, memory.view, layout.entries)
        self._slots, self._uses = entries[:, HOST_SLOT // 4], entries[:, USES // 4]
        self._uses_read = np.zeros(places, np.uint32)
        sizes = {"places": geometry.size + 1, "copied": 2 * places, "free": places}
        sizes |= {"borrowed": places, "log": structs.LOG_SIZE, "other_log": structs.LOG_SIZE}
        lists = {field: np.zeros(size, np.uint32) for field, size in sizes.items()}
        self._places = lists["places"]
        self._lists = {each.ctypes.data: each for each in lists.values()}
        for field, each in lists.items():
            setattr(shared, field, each.ctypes.data)
        self._describe_nic(memory.address, layout)
        self._describe_host(geometry)

    def watch(self) -> None:
        """Before the host's first packet."""
        self._run("survey")
        words = self._arena.view.cast("Q")
        words[(self._header + arena.WATCHER_CONTEXT) // 8] = ctypes.addressof(self._shared)
        words[(self._header + arena.WATCHER) // 8] = kernels.library().address("watch")

    def __len__(self) -> int:
        return int(self._shared.places_used - self._shared.free_count)

    def holds(self, slots: Slots) -> NDArray[Any]:
        return np.not_equal(self._places[slots], 0)

    def host_uses(self) -> Slots:
        if not self._shared.log_length:
            return np.empty(0, np.uint32)
        self._run("turn_log")
        return self._lists[self._shared.other_log][: self._shared.other_length]

    def nic_uses(self) -> tuple[Slots, NDArray[Any]]:
        end = self._shared.places_used + 1
        slots, uses = self._slots[:end] & WITH_HOST - 1, self._uses[:end].copy()
        counts, self._uses_read[:end] = uses - self._uses_read[:end], uses
        places = slots.nonzero()
        return slots[places], counts[places]

    def install(self, slots: Slots) -> NDArray[Any]:
        outcomes = np.zeros(len(slots), bool)
        for first in range(0, len(slots), _MOVES_AT_ONCE):
            self._move("install", slots[first:], outcomes.ctypes.data + first)
        return outcomes

    def evict(self, slots: Slots) -> None:
        for first in range(0, len(slots), _MOVES_AT_ONCE):
            self._move("evict", slots[first:])

    def write_back(self) -> None:
        end = self._shared.places_used + 1
        for first in range(1, end, _WRITE_BACKS_AT_ONCE):
            self._run("write_back_all", first, min(first + _WRITE_BACKS_AT_ONCE, end))

    def _move(self, verb: str, slots: Slots, *more: int) -> None:
        some = np.ascontiguousarray(slots[:_MOVES_AT_ONCE], np.uint32)
        self._run(verb, some.ctypes.data, len(some), *more)

    def _run(self, name: str, *arguments: int) -> None:
        self._call(kernels.library().address(name), ctypes.addressof(self._shared), *arguments)

    def _describe_nic(self, memory: int, layout: OffloadLayout) -> None:
        for field, value in layout._asdict().items():
            start = memory * (field in ("host_count", "entries", "first_index", "filter"))
            setattr(self._shared, field, start + value)
        self._shared.memory = memory

    def _describe_host(self, geometry: Geometry) -> None:
        shared, start = self._shared, self._arena.address
        shared.arena, shared.journal, shared.header = (
            start,
            geometry.journal,
            start + geometry.header,
        )
        shared.host_entries, shared.host_stride = start + geometry.entries, geometry.stride
        shared.host_seen, shared.host_value = geometry.seen if geometry.tree else 0, geometry.value
        shared.value_size = geometry.idle - geometry.value
        shared.sides, shared.key_words = geometry.sides, geometry.key_words
