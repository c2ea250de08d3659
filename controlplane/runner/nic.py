"""A deployment's NIC tier, and the API's requests about what it holds."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from grpc import StatusCode
from numpy.typing import NDArray

from controlplane.api import control_pb2 as pb
from controlplane.errors import ControlError
from controlplane.residency.manager import Keeper, Residency
from controlplane.residency.policies import NOTHING
from controlplane.runner import counts
from controlplane.runner.channel import Tally
from controlplane.runner.drift import DriftWatch
from dataplane import LateenError
from dataplane.compiler import ir
from dataplane.planner.drift import FEWEST_PACKETS
from dataplane.planner.plan import Signs
from dataplane.ports.batch import Batch
from dataplane.targets.soft.durable.engine import DurableEngine
from dataplane.targets.soft.durable.slots import Rows
from dataplane.targets.soft.durable.statefile import State
from dataplane.targets.tier import Tier

if TYPE_CHECKING:
    from controlplane.runner.nic_ports import NicPorts

#: Seconds between reviews, as a rule and in overload, and between copies of the NIC's changes.
_REVIEWS, _URGENT_REVIEWS, _WRITE_BACKS = 0.1, 0.02, 5
_Move = pb.MoveEntriesRequest
#: Host slots, by their table's name.
SlotsByTable = dict[str, NDArray[Any]]


class Nic(ABC):
    #: Those of a tier that takes packets from the interfaces itself.
    ports: "NicPorts | None" = None
    #: Of a tier that must see what it has missed: `process`, `advance`, and their first argument.
    host_code: tuple[int, int, int] | None = None
    warnings: Sequence[str] = ()
    drift: DriftWatch

    def __init__(self, tier: Tier, engine: DurableEngine, *, is_live: bool) -> None:
        """Unless it `is_live`, it runs on injected packets."""
        self.tier, self._engine, self.is_live = tier, engine, is_live
        self.residency = Residency(tier.shelves)
        self._reviewed = self._written_back = time.monotonic()
        self._followed = Tally()
        self._is_watching = False
        # The health checks have a thread of their own.
        self._mirroring = threading.Lock()

    def begin(self, former: State | None, resident: SlotsByTable, pinned: SlotsByTable) -> None:
        """With the entries that the last version had on its NIC, by their slots in `former`."""
        with self._mirroring:
            self.tier.begin()
            self._is_watching = True
        if former:
            names = self.residency.keepers
            self.take_in(
                *(
                    {n: self._successors(former, n, each) for n in names}
                    for each in (resident, pinned)
                )
            )

    def take_in(self, resident: SlotsByTable, pinned: SlotsByTable) -> None:
        for name, keeper in self.residency.keepers.items():
            keeper.pin(pinned.get(name, NOTHING))
            others = resident.get(name, NOTHING)
            others = others[~keeper.shelf.holds(others)]
            keeper.install(others[: keeper.shelf.capacity - len(keeper.shelf)])

    @abstractmethod
    def replay(self, batch: Batch) -> Tally:
        """Without ports. Return what the host has not counted."""

    @abstractmethod
    def live_counts(self) -> Tally:
        """The same, of packets from the ports."""

    def parting_counts(self) -> Tally:
        """Those of `live_counts` that the next version could not find for itself."""
        return Tally()

    def pause(self) -> None:
        self.tier.write_back()

    def resume(self) -> None:  # noqa: B027
        """A successor has failed."""

    def do_chores(self, tally: Callable[[], Tally], *, is_urgent: bool) -> None:
        now = time.monotonic()
        rest = max(self.residency.rest, _URGENT_REVIEWS if is_urgent else _REVIEWS)
        if now - self._reviewed >= rest:
            self._reviewed = now
            if self.is_live:
                self.residency.review(self._engine.now)
            self.follow_traffic(tally)
        if now - self._written_back >= _WRITE_BACKS:
            self._written_back = now
            self.tier.write_back()

    def follow_traffic(self, tally: Callable[[], Tally]) -> None:
        if self.drift.expected:
            now = tally()
            since = now - self._followed
            if since[counts.PACKETS] >= FEWEST_PACKETS:
                self._followed = now
                self.drift.see(
                    Signs(nic_share=min(since[counts.ON_NIC] / since[counts.PACKETS], 1))
                )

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
        described = pb.Residency(policy=self.residency.policy, drift=self.drift.finding)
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
