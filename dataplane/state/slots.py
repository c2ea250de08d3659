"""A table's slots as numpy arrays, and as rows that do not depend on where anything lies.

A row has a big-endian column for each leaf of the entry, named `key.src`, `reverse_key.src`,
`value.phase` and so on.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dataplane.compiler import ir
from dataplane.language.layout import Layout, layout_of
from dataplane.language.records import Kind
from dataplane.language.state.entries import FOREVER
from dataplane.state.arena import Geometry, is_swapped, key_parts

#: A structured array.
Rows = NDArray[Any]
#: Two dimensions: the slots, and each one's words.
Slots = NDArray[np.uint64]

SIDES = ("key", "reverse_key")


class Column(NamedTuple):
    name: str
    width: int
    size: int
    #: Where it lies in a slot.
    word: int
    shift: int
    is_swapped: bool = False

    @property
    def is_whole_bytes(self) -> bool:
        """Only a key's fields share bytes."""
        fills_them = self.width == 8 * self.size or self.name.startswith("value")
        return fills_them and self.shift % 8 == 0

    def within(self, slots: Slots) -> NDArray[Any]:
        start, order = 8 * self.word + self.shift // 8, ">" if self.is_swapped else "<"
        return slots.view(np.uint8)[:, start : start + self.size].view(f"{order}u{self.size}")[:, 0]

    def values_in(self, slots: Slots) -> NDArray[Any]:
        if self.is_whole_bytes:
            return self.within(slots)
        values = (slots[:, self.word] >> self.shift & (1 << self.width) - 1).astype(f"u{self.size}")
        return values.byteswap() if self.is_swapped else values


def full_name(part: str, kind: Kind, name: str) -> str:
    """A field's name in a row. An action's parameters go under the action's own name."""
    first, dot, rest = name.partition(".")
    actions = {f"action{n}": each.__name__ for n, each in enumerate(getattr(kind, "_actions", ()))}
    return f"{part}.{actions.get(first, first)}{dot}{rest}" if name else part


def value_columns(layout: Layout, offset: int = 0) -> list[Column]:
    return [
        Column(
            full_name("value", layout.kind, leaf.name),
            leaf.width,
            leaf.size,
            (offset + leaf.offset) // 8,
            8 * ((offset + leaf.offset) % 8),
        )
        for leaf in layout.leaves
    ]


def row_type(columns: list[Column]) -> np.dtype[Any]:
    return np.dtype([(column.name, f">u{column.size}") for column in columns])


def select(rows: Rows, which: NDArray[Any]) -> Rows:
    """As `rows[which]`, which would copy field by field."""
    opaque: Rows = rows.view(f"V{rows.dtype.itemsize}")[which]
    return opaque.view(rows.dtype)


@dataclass(frozen=True)
class SlotFormat:
    columns: list[Column]
    #: The names of the actions that the value chooses between, in order.
    actions: list[str]
    words: int
    #: The word with the time that an entry was last seen, or None if entries never expire.
    seen: int | None
    #: The half word with an entry's idle time.
    idle: int

    @classmethod
    def of(cls, table: ir.Table, geometry: Geometry) -> Self:
        keys = [
            Column(
                full_name(SIDES[side], table._key, leaf.name),
                leaf.width,
                leaf.size,
                side * geometry.key_words + part.word,
                part.shift,
                is_swapped(leaf),
            )
            for side in range(geometry.sides)
            for leaf, part in key_parts(table).items()
        ]
        return cls(
            keys + value_columns(layout_of(table._value), geometry.value),
            [action.__name__ for action in getattr(table._value, "_actions", ())],
            geometry.stride // 8,
            geometry.seen // 8 if geometry.tree else None,
            geometry.idle // 4,
        )

    def idle_times(self, slots: Slots) -> NDArray[np.int32]:
        return slots.view(np.int32)[:, self.idle]

    def live(self, slots: Slots) -> Slots:
        return slots[self.idle_times(slots) > 0]

    def rows(self, slots: Slots) -> Rows:
        rows = np.empty(len(slots), row_type(self.columns))
        for column in self.columns:
            rows[column.name] = column.values_in(slots)
        return rows

    def slots(self, rows: Rows) -> Slots:
        """Entries that never expire. A column that the rows lack is zero."""
        slots = np.zeros((len(rows), self.words), np.uint64)
        for column in (c for c in self.columns if c.name in (rows.dtype.names or ())):
            name, _, size, word, shift, swapped = column
            if column.is_whole_bytes:
                column.within(slots)[:] = rows[name]
            else:
                values = rows[name].astype(f"u{size}")
                slots[:, word] |= (values.byteswap() if swapped else values).astype("u8") << shift
        self.idle_times(slots)[:] = FOREVER
        return slots

    def keys_of(self, rows: Rows) -> Rows:
        """As opaque values, which numpy can sort and compare."""
        size = sum(column.size for column in self.columns if column.name.startswith("key"))
        whole = np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), rows.dtype.itemsize)
        return np.ascontiguousarray(whole[:, :size]).view(f"V{size}").ravel()

    def obstacle(self, former: Self) -> str | None:
        """Why entries of a former format would mean something else in this one."""
        widths = {column.name: column.width for column in self.columns}
        if _keys(former.columns) != _keys(self.columns):
            return "its key is of another type"
        if former.actions != self.actions[: len(former.actions)]:
            return "its actions differ, and new ones can only be added at the end"
        for column in former.columns:
            if widths.get(column.name, 0) < column.width:
                return f"its field `{column.name.removeprefix('value.')}` is narrower or gone"
        return None

    def converted(self, former: Self, slots: Slots, blank: Slots, now: int) -> Slots:
        """Slots of a former format in this one. New fields are as they are in `blank`."""
        if former == self:
            return slots
        slots = former.live(slots)
        rows = np.repeat(self.rows(blank), len(slots))
        old_rows = former.rows(slots)
        for column in former.columns:
            rows[column.name] = old_rows[column.name]
        converted = self.slots(rows)
        if self.seen is not None:
            self.idle_times(converted)[:] = former.idle_times(slots)
            converted[:, self.seen] = now if former.seen is None else slots[:, former.seen]
        return converted


def _keys(columns: list[Column]) -> set[tuple[str, int]]:
    return {(each.name, each.width) for each in columns if not each.name.startswith("value")}
