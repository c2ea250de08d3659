"""The API's requests about where entries live."""

from typing import Any

import numpy as np
from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.residency.manager import Residency, TableManager
from dataplane import LateenError
from dataplane.state.durable import DurableState
from dataplane.state.slots import Rows

_Move = pb.MoveEntriesRequest


class Placement:
    def __init__(self, residency: Residency, state: DurableState) -> None:
        self.residency, self._state = residency, state

    def places_of(self, name: str, rows: Rows) -> list[Any]:
        places = np.full(len(rows), pb.HOST)
        if (manager := self.residency.managers.get(name)) and len(manager.table):
            slots = self._state.locate(name, rows)
            places[manager.table.holds(slots)] = pb.NIC
            places[np.isin(slots, manager.pinned)] = pb.PINNED
        return places.tolist()  # type: ignore[no-any-return]

    def move(self, name: str, move: int, keys: Rows) -> None:
        if move not in (_Move.PIN, _Move.UNPIN, _Move.EVICT):
            raise LateenError("`move` is PIN, UNPIN or EVICT")
        manager = self._manager(name)
        slots = self._state.locate(name, keys)
        if not slots.all():
            message = f"entry {slots.argmin()}: there is no entry with this key"
            raise ControlError(StatusCode.NOT_FOUND, message)
        if move != _Move.PIN:
            manager.unpin(slots)
            manager.evict(slots[: len(slots) * (move == _Move.EVICT)])
        elif not (is_held := manager.pin(slots)).all():
            raise ControlError(
                StatusCode.RESOURCE_EXHAUSTED,
                f"entry {is_held.argmin()}: the NIC has no place for it. "
                f"It has pinned {len(manager.pinned):,} of {manager.table.capacity:,}.",
            )

    def _manager(self, name: str) -> TableManager:
        if name not in self.residency.managers:
            message = f"the NIC never looks an entry of `{name}` up, so it holds none"
            raise ControlError(StatusCode.FAILED_PRECONDITION, message)
        return self.residency.managers[name]
