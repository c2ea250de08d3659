"""Whose a table's entries are: making room when it is full, and limiting each holder."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dataplane.errors import LateenError
from dataplane.language.bits import u32, u64
from dataplane.language.records import Record
from dataplane.language.state.actions import MatchTable
from dataplane.language.state.eviction import victim_for
from dataplane.language.state.hashing import absorb, scramble


class _Holding(Record):
    entries: u32


def fold(holder: int) -> int:
    """An address of up to 128 bits, in 64."""
    return u64(u64(holder) + scramble(u64(holder >> 64)))


class HeldEntries(MatchTable):
    """The part of an exact-match table that its `holder` and `limit` decide."""

    if TYPE_CHECKING:
        size: int
        _blank: Any
        _on_expiry: Any
        _on_import: Any
        _on_write: Any
        key: Callable[..., Any]
        _find: Callable[..., Any]
        _insert: Callable[..., Any]
        _remove: Callable[..., Any]
        _entry_at: Callable[..., Any]

        def __len__(self) -> int: ...

    def _set_holder(self, holder: Any, limit: int | None, *, expires: bool) -> None:
        self._holder, self._limit = holder, limit
        self._evicts = holder is not None and expires
        named = {*getattr(self._value, "_fields", ()), *dir(self._value)}
        self._has_standing = named >= {"closed", "confirmed"}
        if limit is not None:
            self._count_by_holder(limit)

    def is_at_limit(self, key: Any, value: Any = None) -> bool:
        """Whether the holder of such an entry has all that it may."""
        if self._limit is None:
            return False
        holding = self._holdings.peek(self._holder_of(key, self._blank if value is None else value))
        return holding is not None and holding.entries >= self._limit

    def _admit(self, keys: tuple[Any, ...], value: Any) -> Any:
        """Insert an entry that has a holder."""
        if self.is_at_limit(keys[0], value):
            return None
        entry = self._insert(keys, value)
        if self._evicts and entry is None:
            holder = self._holder_of(keys[0], self._blank if value is None else value)
            entry = self._insert(keys, value) if self._make_room(keys, holder) else None
        if self._limit is not None and entry is not None:
            self._count(entry)
        return entry

    def _make_room(self, keys: tuple[Any, ...], holder: int) -> bool:
        for side, key in enumerate(keys):
            if len(self) < self.size or self._find(side, key, False) is not None:
                return False
        seed = absorb(holder, self._key, keys[0])
        return self._evict(holder, seed, self.size, None, 0) is not None

    def _evict(self, holder: int, seed: int, members: int, uses: Any, group: int) -> Any:
        # A packet that is sent again meets another sample.
        seed = scramble(seed + self._entry_at(0)[1]) >> 32
        victim = victim_for(self, holder, seed, members, uses, group)
        if victim is None:
            return None
        self._remove(victim, evicts=True)
        if self._on_expiry is not None:
            self._on_expiry(victim)
        return victim

    def _holder_of(self, key: Any, value: Any) -> int:
        return fold(self._holder(key, value))

    def _count_by_holder(self, limit: int) -> None:
        from dataplane.language.state.table import Table

        if self._holder is None or not isinstance(limit, int) or limit < 1:
            raise LateenError("a table's `limit` is at least 1, and needs a `holder`")
        self._holdings = Table(u64, _Holding, size=self.size, users="entries")
        self._expired, self._imported = self._on_expiry, self._on_import
        self._written_to = self._on_write
        self._on_expiry, self._on_import = self._after_expiry, self._after_import
        self._on_write = self._after_write

    def _count(self, entry: Any) -> None:
        holding = self._holdings.get_or_insert(self._holder_of(self.key(entry), entry))
        if holding is not None:
            self._holdings.acquire(holding)

    def _uncount(self, entry: Any) -> None:
        holding = self._holdings.peek(self._holder_of(self.key(entry), entry))
        if holding is not None:
            self._holdings.release(holding)

    def _after_expiry(self, entry: Any) -> None:
        self._uncount(entry)
        if self._expired is not None:
            self._expired(entry)

    def _after_import(self, entry: Any) -> None:
        self._count(entry)
        if self._imported is not None:
            self._imported(entry)

    def _after_write(self, entry: Any) -> None:
        self._count(entry)
        if self._written_to is not None:
            self._written_to(entry)
