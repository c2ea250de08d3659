"""An offload table that is only a flag for each of the host's slots: the state has one copy."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.targets.tier import Slots

_MOVES_AT_ONCE = 512


class FlaggedTable:
    def __init__(
        self, name: str, store: Any, arrays: Mapping[int, NDArray[Any]], run: Callable[..., None]
    ) -> None:
        """`store` is a structure that `run` shares, and `arrays` has what it points to.

        `run` takes "install" or "evict" with the address and count of some slots, or "turn_log".
        """
        self._store, self._arrays, self._run = store, arrays, run
        self._holds, self._uses = arrays[store.holds], arrays[store.uses]
        self.name, self.capacity, self.size = name, store.capacity, len(self._holds) - 1
        self.is_whole = bool(store.is_whole)
        #: All that are resident, and some that no longer are. A whole table needs no such list.
        self._installed = np.empty(0, np.uint32)
        self._is_listed = np.zeros_like(self._holds)

    def __len__(self) -> int:
        return int(self._store.held)

    def holds(self, slots: Slots) -> NDArray[Any]:
        return self._holds.take(slots)

    def host_uses(self) -> Slots:
        if not self._store.log_length:
            return np.empty(0, np.uint32)
        self._run("turn_log")
        return self._arrays[self._store.other_log][: self._store.other_length]

    def nic_uses(self) -> tuple[Slots, NDArray[Any]]:
        if self.is_whole:
            slots = self._holds.nonzero()[0].astype(np.uint32)
        else:
            is_held = self._is_listed[self._installed] = self.holds(self._installed)
            slots = self._installed = self._installed[is_held]
        uses = self._uses.take(slots)
        self._uses[slots] = 0
        return slots, uses

    def install(self, slots: Slots) -> NDArray[Any]:
        self._move("install", slots)
        is_held = self.holds(slots)
        if not self.is_whole:
            new = np.unique(slots[is_held & ~self._is_listed.take(slots)]).astype(np.uint32)
            self._is_listed[new], self._installed = True, np.append(self._installed, new)
        return is_held

    def evict(self, slots: Slots) -> None:
        self._move("evict", slots)

    def _move(self, verb: str, slots: Slots) -> None:
        for first in range(0, len(slots), _MOVES_AT_ONCE):
            some = np.ascontiguousarray(slots[first : first + _MOVES_AT_ONCE], np.uint32)
            self._run(verb, some.ctypes.data, len(some))
