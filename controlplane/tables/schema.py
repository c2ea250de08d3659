"""The fields of a table's entries, and entries as packed rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any, Literal, Self

import numpy as np

from dataplane import LateenError, u64
from dataplane.language.bits import Bits
from dataplane.language.records import Kind, flatten, scalars
from dataplane.state.slots import Rows, full_name

#: A key that is not exact takes two fields. The second, its length, mask or end, is an `operand`.
Match = Literal["exact", "lpm", "ternary", "range", "operand"]
Entry = dict[str, int]

CHOICE, PRIORITY, INDEX = "value.choice", "priority", "index"


@dataclass(frozen=True)
class Field:
    name: str
    kind: Bits
    #: None for what is not part of the key.
    match: Match | None = None
    default: int = 0

    @property
    def columns(self) -> list[tuple[str, str]]:
        if self.kind.width > 64:
            return [(f"{self.name}.high", ">u8"), (f"{self.name}.low", ">u8")]
        size = next(size for size in (1, 2, 4, 8) if self.kind.width <= 8 * size)
        return [(self.name, f">u{size}")]


def fields_of(part: str, kind: Kind, match: Match | None = None) -> list[Field]:
    defaults = (0,) if isinstance(kind, Bits) else flatten(kind())
    return [
        Field(full_name(part, kind, ".".join(path)), scalar, match, default)
        for (path, scalar), default in zip(scalars(kind), defaults, strict=True)
    ]


def row_type(fields: Iterable[Field]) -> np.dtype[Any]:
    return np.dtype([column for field in fields for column in field.columns])


@dataclass(frozen=True)
class Schema:
    #: The key's come first.
    fields: list[Field]
    #: What `CHOICE` numbers.
    actions: Sequence[str] = ()

    @cached_property
    def row(self) -> np.dtype[Any]:
        return row_type(self.fields)

    @cached_property
    def keys(self) -> list[Field]:
        return [field for field in self.fields if field.match]

    def matches(self) -> Iterator[tuple[Field, Field | None]]:
        """Each part of the key, with its operand."""
        for field, following in zip_longest(self.keys, self.keys[1:]):
            if field.match != "operand":
                yield field, None if field.match == "exact" else following

    def parameters(self, choice: int) -> list[Field]:
        """The fields besides the key that count in an entry with this action."""
        prefix = f"value.{self.actions[choice]}." if self.actions else ""
        return [field for field in self.fields if not field.match and field.name.startswith(prefix)]

    def pack(self, entries: Sequence[Entry]) -> Rows:
        rows = np.empty(len(entries), self.row)
        for field in self.fields:
            numbers = [entry.get(field.name, field.default) for entry in entries]
            if field.kind.width > 64:
                rows[f"{field.name}.high"] = [number >> 64 for number in numbers]
                rows[f"{field.name}.low"] = list(map(u64, numbers))
            else:
                rows[field.name] = numbers
        return rows

    def unpack(self, rows: Rows) -> list[Entry]:
        columns = []
        for field in self.fields:
            parts = [rows[name].tolist() for name, _ in field.columns]
            if len(parts) == 2:
                parts[0] = [high << 64 | low for high, low in zip(*parts, strict=True)]
            columns.append(parts[0])
        names = [field.name for field in self.fields]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def read_packed(self, packed: bytes) -> Rows:
        """Compiled code relies on every value fitting its type."""
        if len(packed) % self.row.itemsize:
            raise LateenError(f"a packed entry of this table has {self.row.itemsize} bytes")
        rows = np.frombuffer(packed, self.row)
        for field in self.fields:
            most = (
                len(self.actions) - 1 if self.actions and field.name == CHOICE else field.kind(-1)
            )
            if field.kind.width < 64 and (wrong := np.flatnonzero(rows[field.name] > most)).size:
                raise LateenError(f"entry {wrong[0]}: `{field.name}` is at most {most:,}")
        return rows

    def keys_of(self, rows: Rows) -> Rows:
        """As opaque values, which numpy can sort and compare."""
        size = row_type(self.keys).itemsize
        whole = np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), self.row.itemsize)
        return np.ascontiguousarray(whole[:, :size]).view(f"V{size}").ravel()

    def can_hold(self, former: Self) -> bool:
        widths = {field.name: field.kind.width for field in self.fields}
        keys, former_keys = ({(f.name, f.kind.width) for f in s.keys} for s in (self, former))
        return (
            keys == former_keys
            and list(former.actions) == list(self.actions[: len(former.actions)])
            and all(widths.get(field.name, 0) >= field.kind.width for field in former.fields)
        )
