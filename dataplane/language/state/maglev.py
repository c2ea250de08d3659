"""Consistent hashing after Maglev (Eisenbud and others, NSDI 2016)."""

from array import array
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from hashlib import blake2b
from math import isqrt
from typing import Generic, TypeVar

from dataplane.errors import LateenError
from dataplane.language.bits import u16, u32
from dataplane.language.state.base import State
from dataplane.language.state.hashing import Hash
from dataplane.language.state.register import Register

Key = TypeVar("Key")


class Maglev(State, Generic[Key]):
    """Spreads keys over members, in `groups` separate tables of `size` slots.

    The choice depends on the key and on the members' names and weights, and on nothing else.
    When one member leaves, few of the others' keys move. Members have numbers below `members`.
    """

    def __init__(
        self, key: type[Key], size: int = 16381, groups: int = 1, members: int = 0xFFFF
    ) -> None:
        if not self.allows(size):
            raise LateenError(f"the size of a Maglev table is a prime, such as 16381, not {size}")
        self.size = size
        self.groups = groups
        self._hash = Hash(key, seed=1)
        # A member's number plus one, or 0 in a group without members.
        self._slots = Register(u16 if members <= 0xFFFF else u32, groups * size)
        self._members = members

    @staticmethod
    def allows(size: int) -> bool:
        return size > 1 and all(size % factor for factor in range(2, isqrt(size) + 1))

    def fill(self, group: int, members: Mapping[int, tuple[str, int]]) -> None:
        """Replace a group's members, given as number to (name, weight). Not in `process`."""
        if not all(0 <= number < self._members for number in members):
            raise LateenError(f"Maglev's members have numbers from 0 to {self._members - 1:,}")
        active = sorted((*member, number) for number, member in members.items() if member[1] > 0)
        width = self._slots._layout.stride
        self._slots._write_all(group * self.size, _populate(self.size, width, tuple(active)))

    def pick(self, key: Key, group: int = 0) -> int | None:
        """The number of the member for this key, or None if the group has none."""
        slot = self._slots[group % self.groups * self.size + (self._hash(key) * self.size >> 32)]
        return slot - 1 if slot > 0 else None

    def describe(self) -> str:
        return f"Maglev, {self.groups} groups"


@lru_cache(maxsize=16)
def _populate(size: int, width: int, members: tuple[tuple[str, int, int], ...]) -> "array[int]":
    slots, turns = array("H" if width == 2 else "I", bytes(width * size)), array("q")
    for name, weight, number in members:
        skip, offset = divmod(int.from_bytes(blake2b(name.encode(), digest_size=16).digest()), size)
        # Its preferences reach every slot, since the size is prime.
        turns.extend((offset, skip % (size - 1) + 1, weight, number + 1))
    if members:
        heaviest = max(weight for _, weight, _ in members)
        places = slots.buffer_info()[0], width, size, turns.buffer_info()[0]
        _take_turns()(*places, len(members), heaviest)
    return slots


@cache
def _take_turns() -> Callable[..., int]:
    """Compiled, since a thousand services make 160 million probes."""
    from dataplane.native.library import Library

    source = "from dataplane.native.maglev import take_turns\n__all__ = ['take_turns']"
    return Library("Maglev", source).function("take_turns", 6)
