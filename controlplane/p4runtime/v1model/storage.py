"""A deployment's state, whose writes are logged."""

from typing import Any

from controlplane.tables.rules import RuleView
from controlplane.tables.store import Store
from controlplane.tables.view import FAILURES
from dataplane import Meter, NoRoomError
from dataplane.language.records import flatten
from dataplane.language.state.actions import Rules
from dataplane.p4.control.storage import OwnStorage, register_of
from dataplane.state import verbs


class DeployedStorage(OwnStorage):
    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store
        self._names = {view.backing: name for name, view in store.views.items()}

    def _items(self, state: Any) -> Rules:
        view = self._store.views[self._names[register_of(state)]]
        return view.rules if isinstance(view, RuleView) else super()._items(state)

    def _write(self, state: Any, changes: Rules) -> None:
        name = self._names[register_of(state)]
        schema = self._store.views[name].schema
        names = [field.name for field in schema.fields]
        for verb in (verbs.DELETE, verbs.PUT):
            chosen = ((k, v) for k, v in changes.items() if (v is None) == (verb == verbs.DELETE))
            entries = [dict(zip(names, (*k, *_numbers(state, v)), strict=False)) for k, v in chosen]
            if entries and verbs.FULL in self._store.write(name, verb, schema.pack(entries)):
                raise NoRoomError(FAILURES[verbs.FULL][1])


def _numbers(state: Any, value: Any) -> tuple[int, ...]:
    if isinstance(state, Meter):
        committed, peak = value.committed, value.peak
        return committed.per_second, committed.burst, peak.per_second, peak.burst, value.is_set
    return () if value is None else flatten(value)
