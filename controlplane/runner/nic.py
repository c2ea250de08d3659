"""A deployment's NIC tier, and the API's requests about what it holds."""

import threading
from typing import Any

import numpy as np
from grpc import StatusCode
from numpy.typing import NDArray

from controlplane.api import control_pb2 as pb
from controlplane.errors import ControlError
from controlplane.residency.manager import Keeper, Residency
from dataplane import LateenError
from dataplane.bpf.maps import Block
from dataplane.compiler import ir
from dataplane.targets.soft.durable.engine import DurableEngine
from dataplane.targets.soft.durable.slots import Rows
from dataplane.targets.soft.durable.statefile import State
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.tier import XdpTier

_Move = pb.MoveEntriesRequest
#: Host slots, by their table's name.
SlotsByTable = dict[str, NDArray[Any]]


class Nic:
    def __init__(self, design: Design, engine: DurableEngine) -> None:
        self.design, self._engine = design, engine
        self.block = Block.create("memory", design.layout.size)
        self.tier = XdpTier(design, self.block, engine, engine.call)
        self.residency = Residency(self.tier.shelves)
        self._is_watching = False
        # The health checks have a thread of their own.
        self._mirroring = threading.Lock()

    def begin(self, former: State | None, resident: SlotsByTable, pinned: SlotsByTable) -> None:
        """With the entries that the last version had on its NIC, by their slots in `former`."""
        with self._mirroring:
            self.tier.begin()
            self._is_watching = True
        for name, keeper in self.residency.keepers.items() if former else ():
            assert former is not None
            keeper.pin(self._successors(former, name, pinned))
            others = self._successors(former, name, resident)
            others = others[~keeper.shelf.holds(others)]
            keeper.install(others[: keeper.shelf.capacity - len(keeper.shelf)])

    def mirror(self) -> None:
        with self._mirroring:
            if self._is_watching:
                self.tier.mirror()

    def holdings(self) -> tuple[SlotsByTable, SlotsByTable]:
        """The slots that are resident, and those that are pinned."""
        keepers = self.residency.keepers
        resident = {name: keeper.shelf.nic_uses()[0] for name, keeper in keepers.items()}
        return resident, {name: keeper.pinned for name, keeper in keepers.items()}

    def describe(self) -> pb.Residency:
        described = pb.Residency(policy=self.residency.policy)
        for name, keeper in self.residency.keepers.items():
            sizes = {"capacity": keeper.shelf.capacity, "resident": len(keeper.shelf)}
            described.shelves.add(
                table=name, pinned=len(keeper.pinned), **sizes, **vars(keeper.counts)
            )
        return described

    def places_of(self, name: str, rows: Rows) -> list[Any]:
        places = np.full(len(rows), pb.HOST)
        if (keeper := self.residency.keepers.get(name)) and len(keeper.shelf):
            slots = self._locate(name, rows)
            places[keeper.shelf.holds(slots)] = pb.NIC
            places[np.isin(slots, keeper.pinned)] = pb.PINNED
        return places.tolist()  # type: ignore[no-any-return]

    def move(self, name: str, move: int, keys: Rows) -> None:
        if move not in (_Move.PIN, _Move.UNPIN, _Move.EVICT):
            raise LateenError("`move` is PIN, UNPIN or EVICT")
        keeper = self._keeper(name)
        slots = self._locate(name, keys)
        if not slots.all():
            message = f"entry {slots.argmin()}: there is no entry with this key"
            raise ControlError(StatusCode.NOT_FOUND, message)
        if move != _Move.PIN:
            keeper.unpin(slots)
            keeper.evict(slots[: len(slots) * (move == _Move.EVICT)])
        elif not (is_held := keeper.pin(slots)).all():
            raise ControlError(
                StatusCode.RESOURCE_EXHAUSTED,
                f"entry {is_held.argmin()}: the NIC has no place for it. "
                f"It has pinned {len(keeper.pinned):,} of {keeper.shelf.capacity:,}.",
            )

    def _keeper(self, name: str) -> Keeper:
        if name not in self.residency.keepers:
            message = f"the NIC never looks an entry of `{name}` up, so it holds none"
            raise ControlError(StatusCode.FAILED_PRECONDITION, message)
        return self.residency.keepers[name]

    def _table(self, name: str) -> ir.Table:
        return self._engine.program.states[name]  # type: ignore[return-value]

    def _locate(self, name: str, rows: Rows) -> NDArray[np.uint32]:
        table = self._table(name)
        return self._engine.locate(table, self._engine.formats[table].slots(rows))

    def _successors(self, former: State, name: str, slots: SlotsByTable) -> NDArray[np.uint32]:
        stored = former.description.tables.get(name)
        if name not in slots or stored is None:
            return np.empty(0, np.uint32)
        if self._engine.formats[self._table(name)].obstacle(stored.format):
            return np.empty(0, np.uint32)
        found = self._locate(name, stored.format.rows(former.slots(stored)[slots[name]]))
        return found[found > 0]
