"""All of a deployment's tables, and the logs that make writes to them durable."""

from collections.abc import Callable, Container, Iterator
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
from grpc import StatusCode

from controlplane.api.errors import ControlError
from controlplane.tables import writelog
from controlplane.tables.arrays import CounterView, MeterView, RegisterView
from controlplane.tables.exact import ExactView
from controlplane.tables.rules import Hold, PrefixView, TernaryView
from controlplane.tables.view import Outcomes, View
from controlplane.tables.writelog import Net
from dataplane import Counter, Meter, PrefixTable, Register, TernaryTable
from dataplane.errors import did_you_mean
from dataplane.language.state.table import ExactTable
from dataplane.state import verbs
from dataplane.state.durable import DurableState
from dataplane.state.handover import entry_count
from dataplane.state.slots import Rows, select

# A log is folded once it is this much larger than four times its table's entries.
_SLACK = 32 << 20


class Store:
    """`on_damage` sets a file aside, and is given the reason."""

    def __init__(
        self,
        state: DurableState,
        hold: Hold,
        folder: Path,
        on_damage: Callable[[Path, str], None],
    ) -> None:
        self.views = dict(_views(state, hold))
        self.state = state
        self._folder = folder
        self._on_damage = on_damage
        #: The logs that are known to be fit to append to.
        self._sound: set[str] = set()
        self._outdated: list[str] = []

    def view(self, name: str) -> View:
        if name not in self.views:
            hint = did_you_mean(name, self.views)
            raise ControlError(StatusCode.NOT_FOUND, f"there is no table `{name}`. {hint}")
        return self.views[name]

    def write(self, name: str, verb: int, rows: Rows) -> Outcomes:
        view, path = self.view(name), self._path(name)
        if name not in self._sound and not writelog.can_append(path, view.schema):
            self._fold(name)
        if path.stat().st_size > _SLACK + 4 * len(view) * view.schema.row.itemsize:
            self._fold(name)
        outcomes = view.write(verb, rows)
        # Until the append succeeds, the log may end in half a record.
        self._sound.discard(name)
        if len(done := select(rows, outcomes == verbs.DONE)):
            writelog.append(path, done, is_put=verb != verbs.DELETE)
        self._sound.add(name)
        return outcomes

    def replay(self, carried: Container[object]) -> dict[str, str]:
        """Redo the writes to state that was not carried over. Return what cannot be redone."""
        losses = {}
        for name in self._logged():
            view = self.views.get(name)
            if view is None:
                lost = len(writelog.read(self._path(name)).put)
                reason = "the NF no longer has it"
            elif view.backing in carried:
                continue
            elif (net := self._net(name)).schema is not view.schema:
                lost, reason = len(net.put), "its fields have changed"
            else:
                view.write(verbs.DISCARD, net.deleted)
                lost = int((view.write(verbs.PUT, net.put) > verbs.DONE_TO_FLOW).sum())
                reason = "it has no room, or their keys are taken"
            if lost or view is None:
                self._outdated.append(name)
            if lost and not isinstance(view, CounterView):
                losses[name] = f"`{name}` cannot keep {entry_count(lost)}: {reason}"
        return losses

    def tidy(self) -> None:
        """Bring the logs into line with what `replay` did, now that there is no way back."""
        for name in self._outdated:
            if name in self.views:
                self._fold(name)
            else:
                self._path(name).unlink()

    def _fold(self, name: str) -> None:
        view, path = self.views[name], self._path(name)
        nothing = np.empty(0, view.schema.row)
        net = self._net(name) if path.exists() else None
        if net is None or net.schema is not view.schema:
            net = Net(view.schema, nothing, nothing)
        # What has since been removed by packets, or did not fit an update, must not come back.
        put = select(net.put, view.has(net.put))
        deleted = net.deleted
        if len(deleted):
            # Otherwise a power cut could leave a state file that still has what is forgotten here.
            self.state.sync()
            keys, own = map(view.schema.keys_of, (deleted, view.made_by_nf()))
            deleted = select(deleted, np.isin(keys, own))
        writelog.rewrite(path, Net(view.schema, put, deleted))

    def _net(self, name: str) -> Net:
        """In the table's own schema, if that can hold it."""
        schema, path = self.views[name].schema, self._path(name)
        net = writelog.read(path)
        if net.damage:
            self._on_damage(path, net.damage)
            writelog.rewrite(path, net)
        if not schema.can_hold(net.schema):
            return net
        if schema.row == net.schema.row:
            return net._replace(schema=schema)
        put, deleted = (schema.pack(net.schema.unpack(rows)) for rows in (net.put, net.deleted))
        return Net(schema, put, deleted)

    def _logged(self) -> list[str]:
        return [unquote(path.stem) for path in sorted(self._folder.glob("*.log"))]

    def _path(self, name: str) -> Path:
        return self._folder / f"{quote(name, safe='')}.log"


def _views(state: DurableState, hold: Hold) -> Iterator[tuple[str, View]]:
    """The registers inside a port pool, a meter and the like are those objects' own business."""
    owners: tuple[str, ...] = ("(",)
    for name, item in state.program.states.items():
        if isinstance(item, ExactTable):
            yield name, ExactView(state, name, item)
        elif name.startswith(owners):
            continue
        elif isinstance(item, Register):
            yield name, RegisterView(state, item)
        elif isinstance(item, Counter):
            yield name, CounterView(state, item)
        elif isinstance(item, Meter):
            yield name, MeterView(state, item)
        elif isinstance(item, PrefixTable) and item.size:
            yield name, PrefixView(item, hold)
        elif isinstance(item, TernaryTable) and item.size:
            yield name, TernaryView(item, hold)
        owners += (f"{name}.",)
