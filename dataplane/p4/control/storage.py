"""Reading and writing an NF's state by its keys' numbers. Writes are gathered until `commit`."""

from abc import ABC, abstractmethod
from collections import Counter as Tally
from collections import defaultdict
from typing import Any

from dataplane.language.records import convert, flatten, unflatten
from dataplane.language.state.actions import MatchTable, Rules
from dataplane.language.state.counters import Counter
from dataplane.language.state.meters import Meter
from dataplane.language.state.table import Table

Key = tuple[int, ...]


class Storage(ABC):
    """A register's, counter's or meter's key is its index. A value of None deletes an entry."""

    def __init__(self) -> None:
        self._pending: dict[Any, Rules] = defaultdict(dict)
        self._growth: Tally[Any] = Tally()

    def get(self, state: Any, key: Key) -> Any:
        pending = self._pending.get(state, {})
        return pending[key] if key in pending else self._get(state, key)

    def put(self, state: Any, key: Key, value: Any) -> None:
        if isinstance(state, MatchTable):
            self._growth[state] += (value is not None) - (self.get(state, key) is not None)
        self._pending[state][key] = value

    def items(self, state: Any) -> Rules:
        merged = self._items(state) | self._pending.get(state, {})
        return {key: value for key, value in merged.items() if value is not None}

    def room_in(self, state: Any) -> int:
        return int(state.size) - self._count(state) - self._growth[state]

    def commit(self) -> None:
        """In the order of their first writes, and deletions last, so that nothing dangles."""
        pending, self._pending, self._growth = self._pending, defaultdict(dict), Tally()
        deletions = {}
        for state, changes in pending.items():
            kept = {key: value for key, value in changes.items() if value is not None}
            if isinstance(state, Table) and self._count(state) + len(kept) <= state.size:
                deletions[state], changes = dict.fromkeys(changes.keys() - kept.keys()), kept
            self._write(state, changes)
        for state, changes in reversed(deletions.items()):
            self._write(state, changes)

    @abstractmethod
    def _get(self, state: Any, key: Key) -> Any: ...

    @abstractmethod
    def _items(self, state: Any) -> Rules: ...

    @abstractmethod
    def _count(self, state: Any) -> int: ...

    @abstractmethod
    def _write(self, state: Any, changes: Rules) -> None: ...


class OwnStorage(Storage):
    """The NF's own objects: in `__init__`, or between the packets of a test."""

    def __init__(self) -> None:
        super().__init__()
        self._rules: dict[MatchTable, Rules] = {}

    def _get(self, state: Any, key: Key) -> Any:
        if isinstance(state, Table):
            found = state.peek(unflatten(state._key, iter(key)))
            return None if found is None else convert(state._value, found)
        return (
            self._items(state).get(key)
            if isinstance(state, MatchTable)
            else register_of(state)[key[0]]
        )

    def _items(self, state: Any) -> Rules:
        if isinstance(state, Table):
            return {flatten(key): value for key, value in state.items()}
        if not isinstance(state, MatchTable):
            return {(index,): value for index, value in enumerate(register_of(state))}
        if state not in self._rules:
            self._rules[state] = state._numbered()
        return self._rules[state]

    def _count(self, state: Any) -> int:
        return len(state if isinstance(state, Table) else self._items(state))

    def _write(self, state: Any, changes: Rules) -> None:
        if isinstance(state, Table):
            for key, value in sorted(changes.items(), key=lambda change: change[1] is not None):
                own = unflatten(state._key, iter(key))
                state.delete(own) if value is None else state.put(own, value)
        elif isinstance(state, MatchTable):
            merged = self._items(state) | changes
            self._rules[state] = rules = {k: v for k, v in merged.items() if v is not None}
            state._fill(rules) if state._context is None else state._rebuilt(rules)()
        else:
            for (index,), value in changes.items():
                register_of(state)[index] = value


def register_of(state: Any) -> Any:
    return (
        state._counts
        if isinstance(state, Counter)
        else state._limits
        if isinstance(state, Meter)
        else state
    )
