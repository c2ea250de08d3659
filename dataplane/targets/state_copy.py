"""Letting an NF's own Python run on an engine's live state, without changing that state."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dataplane.compiler import ir
from dataplane.language.state.entries import FOREVER, Entries, Slot
from dataplane.language.state.record_queue import RecordQueue
from dataplane.language.state.register import Register
from dataplane.targets.engine import Engine


class _Borrowed(Entries):
    """Copies each entry from the live table when it is first asked for."""

    def __init__(self, table: ir.Table) -> None:
        super().__init__(table._value, table.size, table._sides)  # type: ignore[arg-type]
        self._live = table._contents
        self._copied: set[tuple[Any, ...]] = set()

    def __len__(self) -> int:
        return len(self._live) - len(self._copied) + super().__len__()

    def slot_with(self, side: int, key: Any) -> Slot | None:
        if key not in self.indexes[side]:
            found = self._live.find(side, key)
            if found and found[0] not in self._copied:
                self._copied.add(found[0])
                self._store(*found, 0, FOREVER)
        return super().slot_with(side, key)


@contextmanager
def state_copy(engine: Engine, worker: int) -> Iterator[None]:
    """Within it, the NF's state is a copy of what this worker sees."""
    states = engine.program.states.values()
    originals = [(state, dict(vars(state))) for state in states]
    rings = [state._ring for state in states if isinstance(state, RecordQueue)]
    engine.context.now = engine.now
    try:
        for state in engine.changed_state:
            if isinstance(state, Register):
                own = engine.view_of(state, worker)
                # Packets only write a queue's ring, which is long.
                state._memory = memoryview(
                    mmap.mmap(-1, len(own)) if state in rings else bytearray(own)
                )
                state._store, state._copies = None, []
        for table in engine.program.tables:
            table._entries = table._contents = _Borrowed(table)
        yield
    finally:
        for state, attributes in originals:
            vars(state).update(attributes)
