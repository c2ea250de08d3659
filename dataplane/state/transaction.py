"""Writes to a deployment's state that are collected, and then made together between two bursts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from dataplane.compiler import ir
from dataplane.errors import NoRoomError
from dataplane.language.state.entries import Contents, Found
from dataplane.language.state.register import Register
from dataplane.native.library import call_directly
from dataplane.state import verbs
from dataplane.state.contents import slot_of
from dataplane.state.durable import DurableState
from dataplane.state.slots import Slots


class _Collected:
    """It stands for a table's contents. Reading shows them as they still are."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        #: The last word on each key: an entry, or None to delete it.
        self.changes: dict[Any, Found | None] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.contents, name)

    def __len__(self) -> int:
        return len(self.contents)

    def __iter__(self) -> Iterator[Found]:
        return iter(self.contents)

    def put(self, keys: tuple[Any, ...], value: Any) -> bool:
        self.changes[keys[0]] = keys, value
        return True

    add = put

    def delete(self, key: Any) -> bool:
        self.changes[key] = None
        return True


class Transaction:
    def __init__(self, state: DurableState) -> None:
        self._state = state
        #: What to do while no packet is under way, before the tables change.
        self.writes: list[Callable[[], None]] = []
        self._tables = {table: _Collected(table._contents) for table in state.program.tables}
        self._entries: dict[ir.Table, tuple[Slots, Slots]] = {}

    @contextmanager
    def collecting(self) -> Iterator[None]:
        stores = {register: register._store for register in self._state.arena.registers}
        for register, store in stores.items():
            register._store = partial(self._collect, register, store)
        for table, collected in self._tables.items():
            table._contents = collected
        try:
            yield
        finally:
            for register, store in stores.items():
                register._store = store
            for table, collected in self._tables.items():
                table._contents = collected.contents
            self._entries = {t: self._slots(t) for t, own in self._tables.items() if own.changes}

    def check(self) -> None:
        """Raise `NoRoomError` unless each entry will find a place."""
        state, names = self._state, {s: name for name, s in self._state.program.states.items()}
        for table, (deleted, put) in self._entries.items():
            gone, replaced = (
                int((state.edit(table, verbs.LOCATE, slots.copy()) == verbs.DONE).sum())
                for slots in (deleted, put)
            )
            if len(table) - gone + len(put) - replaced > state.capacity_of(table):
                raise NoRoomError(f"`{names[table]}` has room for {table.size:,} entries")
            if state.is_torn(table, put).any():
                raise NoRoomError(f"two workers own the keys of a new entry of `{names[table]}`")

    def commit(self) -> None:
        """While no packet is under way."""
        editors = [each.editor for each in (self._state, *self._state.others)]
        call = editors[0].call
        try:
            for editor in editors:
                editor.call = call_directly
            for write in self.writes:
                write()
            for table, (deleted, put) in self._entries.items():
                self._state.edit(table, verbs.DELETE, deleted)
                self._state.edit(table, verbs.REPLACE, put)
        finally:
            for editor in editors:
                editor.call = call

    def note_initial_entries(self) -> None:
        """So that the next version knows them for the settings' own."""
        for name, stored in self._state.description.tables.items():
            if (table := self._state.program.states[name]) in self._entries:
                deleted, put = map(stored.format.rows, self._entries[table])
                keys = stored.format.keys_of(np.concatenate([deleted, put], dtype=put.dtype))
                kept = stored.initial[~np.isin(stored.format.keys_of(stored.initial), keys)]
                stored.initial = np.concatenate([kept, put], dtype=put.dtype)

    def _collect(self, register: Register[Any], store: Any, offset: int, content: bytes) -> None:
        def write() -> None:
            store(offset, content)
            register._written = True

        self.writes.append(write)

    def _slots(self, table: ir.Table) -> tuple[Slots, Slots]:
        geometry, changes = self._state.arena.tables[table], self._tables[table].changes
        deleted = [((key,), table._blank) for key, entry in changes.items() if entry is None]

        def slots(entries: list[Found]) -> Slots:
            words = bytearray().join(slot_of(table, geometry, *entry) for entry in entries)
            return np.frombuffer(words, np.uint64).reshape(len(entries), geometry.stride // 8)

        return slots(deleted), slots([*filter(None, changes.values())])
