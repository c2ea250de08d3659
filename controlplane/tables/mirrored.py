"""Reading a standby's exact-match tables, which lie in its mirror until it is promoted."""

from copy import copy
from functools import cached_property
from pathlib import Path

import numpy as np

from controlplane.tables.exact import ExactView
from controlplane.tables.store import Store
from controlplane.tables.view import Outcomes, View
from dataplane.errors import UnsupportedError
from dataplane.state.slots import Rows, Slots, row_type, select
from dataplane.state.statefile import State


class MirroredView(View):
    kind = "exact"

    def __init__(self, own: ExactView, mirror: State, name: str) -> None:
        self.schema, self.capacity = own.schema, own.capacity
        self._mirror, self._name, self._stored = mirror, name, mirror.description.tables[name]
        self._format = self._stored.format

    @cached_property
    def _slots(self) -> Slots:
        return self._mirror.whole_table(self._name)

    def __len__(self) -> int:
        is_split = self._name in self._mirror.description.joins
        parts = [self._mirror, *(self._mirror.others if is_split else ())]
        return sum(int(part.words[self._stored.count // 8]) for part in parts)

    def page(self, start: int, most: int) -> tuple[Rows, int | None]:
        rows = self._format.rows(self._format.live(self._slots[start : start + most]))
        return rows, start + most if start + most < len(self._slots) else None

    def find(self, keys: Rows) -> Rows:
        rows, _ = self.page(0, len(self._slots))
        return select(rows, np.isin(self.schema.keys_of(rows), self.schema.keys_of(keys)))

    def write(self, verb: int, rows: Rows) -> Outcomes:
        raise UnsupportedError("a standby takes its writes from the active deployment")


def mirrored(store: Store, path: Path) -> Store:
    """Of the tables that the mirror has in the same form, as it has except during an update."""
    mirror, found = State.read(path, check=False), copy(store)
    stored = mirror.description.tables
    found.views = {
        name: MirroredView(view, mirror, name)
        for name, view in store.views.items()
        if isinstance(view, ExactView) and name in stored
        if row_type(stored[name].format.columns) == view.schema.row
    }
    return found
