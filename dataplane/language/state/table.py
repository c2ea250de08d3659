"""Exact-match tables, whose entries the dataplane can insert, change and let expire."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from dataplane.errors import LateenError
from dataplane.language.bits import Bits
from dataplane.language.layout import layout_of
from dataplane.language.records import Record, convert, convert_exactly, name_of
from dataplane.language.state.actions import Action
from dataplane.language.state.base import check_size
from dataplane.language.state.entries import FOREVER, Contents, Entries, copy_of
from dataplane.language.state.holders import HeldEntries

Key = TypeVar("Key")
if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import TypeVar as Defaulted

    Value = Defaulted("Value", default=Record)
else:
    Value = TypeVar("Value")

FORWARD, REVERSE = 0, 1


def milliseconds(seconds: float) -> int:
    """An idle time as tables keep it."""
    if not isinstance(seconds, int | float) or not 1 <= seconds * 1000 < FOREVER:
        raise LateenError(f"an idle time is from 0.001 seconds to 24 days, not {seconds!r}")
    return round(seconds * 1000)


class ExactTable(HeldEntries, Generic[Key, Value]):
    """What `Table` and `TwoWayTable` share.

    An entry that no `lookup` finds for `idle` seconds is removed before the next packet, and then
    passed to `on_expiry`. When a deployment is updated or restarts, each entry that it keeps is
    passed to `on_import`, whose other name is `on_inherit`. Each that its API writes is passed to
    `on_write`.

    `holder(key, value)` says whose an entry is. With it, entries that expire give way when the
    table is full, and `limit` is the most that one holder may have.

    `users` names a field that counts an entry's users, for `acquire` and `release`.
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
        on_write: Callable[[Value], object] | None = None,
        holder: Callable[[Key, Value], int] | None = None,
        limit: int | None = None,
        users: str | None = None,
    ) -> None:
        super().__init__(key, value, default)
        if isinstance(self._value, Bits):
            raise LateenError(f"an entry with two keys is a Record, so put the {value} in one")
        if not isinstance(self._key, Bits) and not self._key._fields:
            raise LateenError("a table's key needs a field")
        self.size = check_size(size, "a table")
        self._idle = FOREVER if idle is None else milliseconds(idle)
        self._on_expiry, self._on_import = on_expiry, on_import or on_inherit
        self._on_write = on_write
        self._set_holder(holder, limit, expires=idle is not None)
        self._users = users
        if users is not None and not isinstance(self._value._fields.get(users), Bits):
            raise LateenError(f"`users` names an integer field of {name_of(self._value)}")
        self._replaced: Mapping[Any, Any] = {}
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
        self._remove(entry)
        if self._limit is not None:
            self._uncount(entry)

    def expire(self, entry: Value) -> None:
        """Remove an entry, and pass it to `on_expiry`."""
        self._remove(entry)
        if self._on_expiry is not None:
            self._on_expiry(entry)

    def acquire(self, entry: Value) -> None:
        """Count one more user. A count with its top bit set stays, and its entry with it."""
        if not self._is_permanent(entry):
            setattr(entry, self._users_field, getattr(entry, self._users_field) + 1)

    def release(self, entry: Value) -> None:
        """Count one user less. The entry expires with its last."""
        users = getattr(entry, self._users_field)
        if users <= 1:
            self.expire(entry)
        elif not self._is_permanent(entry):
            setattr(entry, self._users_field, users - 1)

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

        layout, found = layout_of(self._value), []
        # Each worker may have a part.
        for part in getattr(self._contents, "parts", [self._contents]):
            if in_place := getattr(part, "values_in_place", None):
                values, is_live = in_place(layout.dtype)
            else:
                values, is_live = np.zeros(len(part), layout.dtype), np.ones(len(part), bool)
                for number, (_, entry) in enumerate(part):
                    layout.write(values.view(np.uint8).data, number * layout.stride, entry)
            # numpy copies opaque rows whole, and records field by field.
            rows: NDArray[Any] = values.view(f"V{layout.stride}")
            found.append(rows[is_live & where(values) if where else is_live])
        return np.asarray((np.concatenate(found) if found[1:] else found[0]).view(layout.dtype))

    def delete(self, key: Any) -> bool:
        """Expire this key's entry now, if there is one. For Python code outside `process`."""
        key = convert_exactly(self._key, key)
        slot = self._entries.slot_with(FORWARD, key) if self._contents is self._entries else None
        was_there = self._contents.delete(key)
        if slot and self._on_expiry:
            self._on_expiry(slot.entry)
        return was_there

    def replace(self, entries: Mapping[Any, Any]) -> None:
        """Put these entries in place of those of the last call. For `__init__` and `reconfigure`.

        In a `TwoWayTable`, each key leads to a pair: the reverse key, and the value.
        """
        for key in self._replaced.keys() - entries.keys():
            self.delete(key)
        for key, given in entries.items():
            if key not in self._replaced or self._replaced[key] != given:
                *reverse_key, value = given if self._sides > 1 else (given,)
                self._add((key, *reverse_key), value, replaces=True)
        self._replaced = dict(entries)

    def describe(self) -> str:
        idle = "" if self._idle == FOREVER else f", idle {self._idle / 1000:g} s"
        return f"{type(self).__name__} from {name_of(self._key)} to {name_of(self._value)}{idle}"

    def _add(self, keys: tuple[Any, ...], value: Any, *, replaces: bool = False) -> None:
        stored = self._blank if value is None else self._stored(value)
        write = self._contents.put if replaces else self._contents.add
        if not write(tuple(convert_exactly(self._key, key) for key in keys), stored):
            problem = "the table is full" if len(self) == self.size else "the key is taken"
            raise LateenError(f"cannot add {keys[FORWARD]!r}: {problem}")

    def _is_permanent(self, entry: Value) -> bool:
        kind = self._value._fields[self._users_field]  # type: ignore[union-attr]
        return getattr(entry, self._users_field) >> kind.width - 1 != 0  # type: ignore[union-attr,no-any-return]

    @property
    def _users_field(self) -> str:
        return self._users or "users"

    def _expire(self) -> None:
        while slot := self._entries.pop_expired(self._now):
            if self._on_expiry is not None:
                self._on_expiry(slot.entry)

    def _own_entries(self) -> Entries:
        if self._contents is not self._entries:
            raise LateenError("outside `process`, only `add`, `put` and `delete` change a table")
        return self._entries

    @property
    def _now(self) -> int:
        return self._context.now if self._context else 0

    # The compiler has an instruction for each of these, and for `set_idle` and `len`.

    def _remove(self, entry: Value, evicts: bool = False) -> None:
        self._own_entries().remove(self._entries.slot_of(entry))
        self._entries.evictions += evicts

    def _slots_used(self) -> int:
        return self._own_entries().slots_used

    def _entry_at(self, number: int) -> tuple[Value | None, int]:
        """The entry in a slot, if there is one that expires, and for how long it has been idle."""
        slot = self._own_entries().slot_at(number)
        if slot is None or slot.deadline is None:
            return None, 0
        return slot.entry, self._now - slot.seen  # type: ignore[return-value]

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

    # Type checkers infer a table's types from `__init__` only if it has no `__new__`.
    if not TYPE_CHECKING:

        def __new__(cls, key: Any = None, value: Any = Record, **options: Any) -> Any:
            from dataplane.language.state.integer_table import IntegerTable

            is_integer = cls is Table and (value is bool or isinstance(value, Bits))
            return super().__new__(IntegerTable if is_integer else cls)

    def insert(self, key: Key, value: Value | None = None) -> Value | None:
        """A new entry, or None if the table is full or has this key."""
        return (self._insert if self._holder is None else self._admit)((key,), value)

    def get_or_insert(self, key: Key) -> Value | None:
        """The entry with this key, new if need be. None if the table is full."""
        entry = self.lookup(key)
        if entry is None:
            return self.insert(key)
        return entry

    def set(self, key: Key, value: Value) -> bool:
        """Give a key this value, whether or not it has one. False if the table is full."""
        self.discard(key)
        return self.insert(key, value) is not None

    def discard(self, key: Key) -> None:
        """Remove this key's entry, if there is one."""
        entry = self._find(FORWARD, key, False)
        if entry is not None:
            self.remove(entry)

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
        return (self._insert if self._holder is None else self._admit)((key, reverse_key), value)

    def add(self, key: Any, reverse_key: Any, value: Value | None = None) -> None:
        """Insert an entry that never expires. For Python code outside `process`."""
        self._add((key, reverse_key), value)
