"""Consistent hashing after Maglev (Eisenbud and others, NSDI 2016)."""

from array import array
from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import blake2b
from math import isqrt
from typing import Generic, TypeVar

from dataplane.errors import LateenError
from dataplane.language.bits import u16
from dataplane.language.state.base import State
from dataplane.language.state.hashing import Hash
from dataplane.language.state.register import Register

Key = TypeVar("Key")

MAX_MEMBERS = 0xFFFF


class Maglev(State, Generic[Key]):
    """Spreads keys over members, in `groups` separate tables of `size` slots.

    The choice depends on the key and on the members' names and weights, and on nothing else.
    When one member leaves, few of the others' keys move.
    """

    def __init__(self, key: type[Key], size: int = 16381, groups: int = 1) -> None:
        if not self.allows(size):
            raise LateenError(f"the size of a Maglev table is a prime, such as 16381, not {size}")
        self.size = size
        self.groups = groups
        self._hash = Hash(key, seed=1)
        # A member's number plus one, or 0 in a group without members.
        self._slots = Register(u16, groups * size)

    @staticmethod
    def allows(size: int) -> bool:
        return size > 1 and all(size % factor for factor in range(2, isqrt(size) + 1))

    def fill(self, group: int, members: Mapping[int, tuple[str, int]]) -> None:
        """Replace a group's members, given as number to (name, weight). Not in `process`."""
        if not all(0 <= number < MAX_MEMBERS for number in members):
            raise LateenError(f"Maglev's members have numbers from 0 to {MAX_MEMBERS - 1:,}")
        active = sorted((*member, number) for number, member in members.items() if member[1] > 0)
        self._slots._write_all(group * self.size, _populate(self.size, tuple(active)))

    def pick(self, key: Key, group: int = 0) -> int | None:
        """The number of the member for this key, or None if the group has none."""
        slot = self._slots[group % self.groups * self.size + (self._hash(key) * self.size >> 32)]
        return slot - 1 if slot > 0 else None

    def describe(self) -> str:
        return f"Maglev, {self.groups} groups"


@lru_cache(maxsize=16)
def _populate(size: int, members: tuple[tuple[str, int, int], ...]) -> "array[int]":
    """Members take turns, as often as their weights say, to claim their favourite free slot."""
    slots, free = array("H", bytes(2 * size)), size if members else 0
    heaviest = max((weight for _, weight, _ in members), default=1)
    turns = [(_preferences(name, size), weight, number) for name, weight, number in members]
    round_number = 0
    while free:
        for preferences, weight, number in turns:
            if free and round_number * weight % heaviest < weight:
                slots[next(slot for slot in preferences if not slots[slot])] = number + 1
                free -= 1
        round_number += 1
    return slots


def _preferences(name: str, size: int) -> Iterator[int]:
    """Every slot once, since the size is prime."""
    skip, offset = divmod(int.from_bytes(blake2b(name.encode(), digest_size=16).digest()), size)
    skip = skip % (size - 1) + 1
    return map(size.__rmod__, range(offset, offset + skip * size, skip))
