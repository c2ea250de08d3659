"""The entries of an exact-match table, in plain Python: the reference for every target.

Entries live in numbered slots, and the slot freed last is used first. That fixes the two things
an NF could otherwise tell apart between targets: the order in which entries with one deadline
expire, and what it sees in an entry that it has removed.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from dataplane.language.bits import MILLISECOND
from dataplane.language.records import Record

#: An idle time, in milliseconds, that stands for "never expires".
FOREVER = 2**31 - 1

#: An entry's keys and value.
Found = tuple[tuple[Any, ...], Any]


@dataclass
class Slot:
    number: int
    entry: Record
    keys: tuple[Any, ...] = ()
    seen: int = 0
    #: Milliseconds, or 0 while the slot is free.
    idle: int = 0

    @property
    def deadline(self) -> int | None:
        return None if self.idle in (0, FOREVER) else self.seen + self.idle * MILLISECOND


def copy_of(kind: type[Record], found: Found) -> Record:
    """An entry that knows its keys, and is in no table."""
    entry = object.__new__(kind)
    vars(entry).update(vars(found[1]), _slot=Slot(0, entry, found[0]))
    return entry


class Contents(Protocol):
    """A table as Python code outside `process` sees it, on whichever target holds it."""

    @property
    def evictions(self) -> int:
        """How many entries have given way to others."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Found]: ...

    def find(self, side: int, key: Any) -> Found | None: ...

    def add(self, keys: tuple[Any, ...], value: Any) -> bool:
        """Insert an entry that never expires."""

    def put(self, keys: tuple[Any, ...], value: Any) -> bool:
        """As `add`, or in place of the entry with these keys."""

    def delete(self, key: Any) -> bool: ...


class Entries:
    def __init__(self, kind: type[Record], size: int, sides: int) -> None:
        self.indexes: list[dict[Any, Slot]] = [{} for _ in range(sides)]
        self.evictions = 0
        self._kind = kind
        self._size = size
        self._slots: list[Slot] = []
        self._free: list[Slot] = []
        # A heap of (a time no later than the slot's deadline, the slot's number).
        self._due: list[tuple[int, int]] = []
        self._queued: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.indexes[0])

    def __iter__(self) -> Iterator[Found]:
        return ((slot.keys, slot.entry) for slot in self._slots if slot.idle)

    def find(self, side: int, key: Any) -> Found | None:
        slot = self.slot_with(side, key)
        return None if slot is None else (slot.keys, slot.entry)

    def slot_with(self, side: int, key: Any) -> Slot | None:
        return self.indexes[side].get(key)

    @property
    def slots_used(self) -> int:
        return len(self._slots)

    def slot_at(self, number: int) -> Slot | None:
        return self._slots[number] if number < len(self._slots) else None

    def add(self, keys: tuple[Any, ...], value: Any) -> bool:
        return self.insert(keys, value, 0, FOREVER) is not None

    def put(self, keys: tuple[Any, ...], value: Any) -> bool:
        self.delete(keys[0])
        return self.add(keys, value)

    def delete(self, key: Any) -> bool:
        if slot := self.slot_with(0, key):
            self.remove(slot)
        return slot is not None

    def slot_of(self, entry: Any) -> Slot:
        slot: Slot = vars(entry)["_slot"]
        return slot

    def insert(self, keys: tuple[Any, ...], value: Record, now: int, idle: int) -> Slot | None:
        if any(self.slot_with(*side) for side in enumerate(keys)) or len(self) >= self._size:
            return None
        return self._store(keys, value, now, idle)

    def _store(self, keys: tuple[Any, ...], value: Record, now: int, idle: int) -> Slot:
        slot = self._free.pop() if self._free else self._new_slot()
        vars(slot.entry).update(vars(value), _slot=slot)
        slot.keys = keys
        for key, index in zip(keys, self.indexes, strict=True):
            index[key] = slot
        self.arm(slot, now, idle)
        return slot

    def remove(self, slot: Slot) -> None:
        if slot.idle:
            for key, index in zip(slot.keys, self.indexes, strict=True):
                del index[key]
            slot.idle = 0
            self._free.append(slot)

    def arm(self, slot: Slot, now: int, idle: int) -> None:
        slot.seen, slot.idle = now, idle
        self._queue(slot)

    def pop_expired(self, now: int) -> Slot | None:
        """Remove and return the entry whose deadline passed first."""
        while self._due and self._due[0][0] <= now:
            time, number = heapq.heappop(self._due)
            slot = self._slots[number]
            if self._queued.get(number) == time:
                del self._queued[number]
                if slot.deadline == time:
                    self.remove(slot)
                    return slot
                self._queue(slot)
        return None

    def _queue(self, slot: Slot) -> None:
        deadline = slot.deadline
        if deadline is not None and deadline < self._queued.get(slot.number, deadline + 1):
            self._queued[slot.number] = deadline
            heapq.heappush(self._due, (deadline, slot.number))

    def _new_slot(self) -> Slot:
        slot = Slot(len(self._slots), object.__new__(self._kind))
        self._slots.append(slot)
        return slot
