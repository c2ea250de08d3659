"""A table whose values are plain integers."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from dataplane.errors import LateenError
from dataplane.language.records import Record, convert_exactly, kind_of, record_type
from dataplane.language.state.table import FORWARD, Key, Table


class IntegerTable(Table[Key, Any]):
    """What `Table(key, u32)` makes. A lookup gives the integer, and `set` changes it."""

    def __init__(self, key: type[Key], value: Any, **options: Any) -> None:
        for name in options.keys() - {"size", "idle"}:
            raise LateenError(f"`{name}` is about entries, so put the {value} in a Record")
        integer: Any = kind_of(value, "a table's value")
        self._integer = integer
        super().__init__(key, _record_of(integer), **options)

    def lookup(self, key: Key) -> int | None:
        entry = self._find(FORWARD, key, True)
        return None if entry is None else entry.number

    def peek(self, key: Key) -> int | None:
        entry = self._find(FORWARD, key, False)
        return None if entry is None else entry.number

    def insert(self, key: Key, value: Any = 0) -> int | None:
        entry = self._insert((key,), self._value(value))
        return None if entry is None else entry.number

    def set(self, key: Key, value: int) -> bool:
        entry = self._find(FORWARD, key, True)
        if entry is None:
            return self.insert(key, value) is not None
        entry.number = value
        return True

    def items(self) -> Iterator[tuple[Key, int]]:
        return ((key, entry.number) for key, entry in super().items())

    def _stored(self, value: Any) -> Any:
        is_whole = isinstance(value, Record)
        return value if is_whole else self._value(convert_exactly(self._integer, value))


@cache
def _record_of(kind: Any) -> type[Record]:
    return record_type(kind.name, number=kind)  # type: ignore[no-any-return]
