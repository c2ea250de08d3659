"""Exact-match tables, whose entries the dataplane can insert, change and let expire."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from dataplane.errors import LateenError
from dataplane.language.bits import Bits
from dataplane.language.layout import layout_of
from dataplane.language.records import Record, convert, convert_exactly, name_of
from dataplane.language.state.actions import Action, MatchTable
from dataplane.language.state.base import check_size
from dataplane.language.state.entries import FOREVER, Contents, Entries, copy_of

Key = TypeVar("Key")
if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import TypeVar as Defaulted

    Value = Defaulted("Value", bound=Record, default=Record)
else:
    Value = TypeVar("Value", bound=Record)

FORWARD, REVERSE = 0, 1


def milliseconds(seconds: float) -> int:
    """An idle time as tables keep it."""
    if not isinstance(seconds, int | float) or not 1 <= seconds * 1000 < FOREVER:
        raise LateenError(f"an idle time is from 0.001 seconds to 24 days, not {seconds!r}")
    return round(seconds * 1000)


class ExactTable(MatchTable, Generic[Key, Value]):
    """What `Table` and `TwoWayTable` share.

    An entry that no `lookup` finds for `idle` seconds is removed before the next packet, and then
    passed to `on_expiry`. When a deployment is updated or restarts, each entry that it keeps is
    passed to `on_import`, whose other name is `on_inherit`.
    """

    _sides = 1

    def __init__(
        self,
        key: type[Key],
        value: type[Value] | Sequence[type[Action]] = Record,  # type: ignore[assignment]
        *,
        size: int,
        idle: float | None = None,
        on_expiry: Callable[[Value], None] | None = None,
        on_import: Callable[[Value], None] | None = None,
        default: Action | None = None,
        on_inherit: Callable[[Value], None] | None = None,
    ) -> None:
        super().__init__(key, value, default)
        if isinstance(self._value, Bits):
            raise LateenError(f"entries change in place, so put the {self._value} in a Record")
        if not isinstance(self._key, Bits) and not self._key._fields:
            raise LateenError("a table's key needs a field")
        self.size = check_size(size, "a table")
        self._idle = FOREVER if idle is None else milliseconds(idle)
        self._on_expiry = on_expiry
        self._on_import = on_import or on_inherit
        self._blank = self._value()
        self._entries = Entries(self._value, size, self._sides)
        self._contents: Contents = self._entries

    def lookup(self, key: Key) -> Value | None:
        """The entry with this key, or None. Finding it restarts its idle time."""
        return self._find(FORWARD, key, True)

    def peek(self, key: Key) -> Value | None:
        """As `lookup`, but the idle time runs on."""
        return self._find(FORWARD, key, False)

    def __contains__(self, key: Key) -> bool:
        return self.peek(key) is not None

    def key(self, entry: Value) -> Key:
        return self._key_of(FORWARD, entry)

    def remove(self, entry: Value) -> None:
        """Remove an entry, without calling `on_expiry`."""
        self._own_entries().remove(self._entries.slot_of(entry))

    def set_idle(self, entry: Value, seconds: float) -> None:
        """Restart an entry's idle time, with a new length that is fixed at compile time."""
        slot = self._own_entries().slot_of(entry)
        if slot.idle:
            self._entries.arm(slot, self._now, milliseconds(seconds))

    def __len__(self) -> int:
        return len(self._contents)

    def items(self) -> Iterator[tuple[Key, Value]]:
        """A copy of each key and entry. For Python code outside `process`, such as a test."""
        return ((keys[FORWARD], convert(self._value, entry)) for keys, entry in self._contents)

    def array(
        self, where: "Callable[[NDArray[Any]], NDArray[Any]] | None" = None
    ) -> "NDArray[Any]":
        """A copy of the values, of `dtype_of(value)`; or of those that `where` gives a mask of."""
        import numpy as np

        layout = layout_of(self._value)
        if in_place := getattr(self._contents, "values_in_place", None):
            values, is_live = in_place(layout.dtype)
        else:
            values, is_live = np.zeros(len(self), layout.dtype), np.ones(len(self), bool)
            for number, (_, entry) in enumerate(self._contents):
                layout.write(values.view(np.uint8).data, number * layout.stride, entry)
        # numpy copies opaque rows whole, and records field by field.
        rows: NDArray[Any] = values.view(f"V{layout.stride}")
        return np.asarray(rows[is_live & where(values) if where else is_live].view(layout.dtype))

    def delete(self, key: Any) -> bool:
        """Expire this key's entry now, if there is one. For Python code outside `process`."""
        key = convert_exactly(self._key, key)
        slot = self._entries.slot_with(FORWARD, key) if self._contents is self._entries else None
        was_there = self._contents.delete(key)
        if slot and self._on_expiry:
            self._on_expiry(slot.entry)  # type: ignore[arg-type]
        return was_there

    def describe(self) -> str:
        idle = "" if self._idle == FOREVER else f", idle {self._idle / 1000:g} s"
        return f"{type(self).__name__} from {name_of(self._key)} to {name_of(self._value)}{idle}"

    def _add(self, keys: tuple[Any, ...], value: Any, *, replaces: bool = False) -> None:
        stored = self._blank if value is None else self._stored(value)
        write = self._contents.put if replaces else self._contents.add
        if not write(tuple(convert_exactly(self._key, key) for key in keys), stored):
            problem = "the table is full" if len(self) == self.size else "the key is taken"
            raise LateenError(f"cannot add {keys[FORWARD]!r}: {problem}")

    def _expire(self) -> None:
        while slot := self._entries.pop_expired(self._now):
            if self._on_expiry is not None:
                self._on_expiry(slot.entry)  # type: ignore[arg-type]

    def _own_entries(self) -> Entries:
        if self._contents is not self._entries:
            raise LateenError("outside `process`, only `add`, `put` and `delete` change a table")
        return self._entries

    @property
    def _now(self) -> int:
        return self._context.now if self._context else 0

    # The compiler has an instruction for each of these, and for `remove`, `set_idle` and `len`.

    def _find(self, side: int, key: Key, refresh: bool) -> Value | None:
        if self._contents is not self._entries:
            found = self._contents.find(side, convert(self._key, key))
            return None if found is None else copy_of(self._value, found)  # type: ignore[arg-type,return-value]
        slot = self._entries.slot_with(side, convert(self._key, key))
        if slot is None:
            return None
        if refresh:
            slot.seen = self._now
        return slot.entry  # type: ignore[return-value]

    def _insert(self, keys: tuple[Key, ...], value: Value | None) -> Value | None:
        stored = self._blank if value is None else self._stored(value)
        converted = tuple(convert(self._key, key) for key in keys)
        slot = self._own_entries().insert(converted, stored, self._now, self._idle)
        return None if slot is None else slot.entry  # type: ignore[return-value]

    def _key_of(self, side: int, entry: Value) -> Key:
        return self._entries.slot_of(entry).keys[side]  # type: ignore[no-any-return]


class Table(ExactTable[Key, Value]):
    """A hash table of at most `size` entries. Without a value type it is a set."""

    def insert(self, key: Key, value: Value | None = None) -> Value | None:
        """A new entry, or None if the table is full or has this key."""
        return self._insert((key,), value)

    def get_or_insert(self, key: Key) -> Value | None:
        """The entry with this key, new if need be. None if the table is full."""
        entry = self.lookup(key)
        if entry is None:
            return self.insert(key)
        return entry

    def add(self, key: Any, value: Value | Action | None = None) -> None:
        """Insert an entry that never expires. For Python code outside `process`."""
        self._add((key,), value)

    def put(self, key: Any, value: Value | Action | None = None) -> None:
        """As `add`, or in place of the entry with this key."""
        self._add((key,), value, replaces=True)


class TwoWayTable(ExactTable[Key, Value]):
    """A table whose entries have two keys, so that both directions of a flow share one entry."""

    _sides = 2

    def lookup_reverse(self, key: Key) -> Value | None:
        return self._find(REVERSE, key, True)

    def peek_reverse(self, key: Key) -> Value | None:
        return self._find(REVERSE, key, False)

    def reverse_key(self, entry: Value) -> Key:
        return self._key_of(REVERSE, entry)

    def insert(self, key: Key, reverse_key: Key, value: Value | None = None) -> Value | None:
        """A new entry, or None if the table is full or either key is taken."""
        return self._insert((key, reverse_key), value)

    def add(self, key: Any, reverse_key: Any, value: Value | None = None) -> None:
        """Insert an entry that never expires. For Python code outside `process`."""
        self._add((key, reverse_key), value)
