"""A set of ranges that is data, so that changing it compiles nothing."""

from array import array
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from dataplane.errors import NoRoomError
from dataplane.language.bits import Bits, index, u64
from dataplane.language.records import record_type
from dataplane.language.state.base import State, check_size
from dataplane.language.state.register import Register

#: Keys of up to so many bits get a bitmap.
_NARROW = 16
#: A search has a step for each bit of a place. It skips those that few ranges do not need.
_TIERS = (26, 7, 3, 0)


class RangeSet(State):
    def __init__(self, kind: Bits, room: int) -> None:
        self._kind, self._room = kind, check_size(room, "a set's room")
        self._is_bitmap = kind.width <= _NARROW
        if self._is_bitmap:
            self._bitmap = Register(u64, (kind(-1) >> 6) + 1)
            return
        self._spans: Register[Any] = Register(record_type("Span", low=kind, high=kind), room)
        hull = record_type("Hull", low=kind, high=kind, last=index(room))
        self._hull: Register[Any] = Register(hull)
        depth = (room - 1).bit_length()
        self._tiers = tuple(
            (least, min(most, depth)) for most, least in pairwise(_TIERS) if least < depth
        )

    def fill(self, ranges: Sequence[range]) -> None:
        """They are in order, and apart."""
        if self._is_bitmap:
            ones = sum((1 << span.stop) - (1 << span.start) for span in ranges)
            self._bitmap._write_bytes(0, ones.to_bytes(8 * len(self._bitmap), "little"))
            return
        if len(ranges) > self._room:
            raise NoRoomError(f"a set of addresses has room for {self._room:,} ranges")
        # An empty set is one range that ends before it begins.
        ends = [end for span in ranges for end in (span.start, span.stop - 1)] or [1, 0]
        if self._kind.width in (32, 64):
            self._spans._write_all(0, array("I" if self._kind.width == 32 else "Q", ends))
        else:
            self._spans._write_numbers([*zip(ends[::2], ends[1::2], strict=True)])
        self._hull._write_numbers([(ends[0], ends[-1], len(ends) // 2 - 1)])

    def __contains__(self, key: int) -> bool:
        key = self._kind(key)
        if self._is_bitmap:
            return self._bitmap[key >> 6] >> (key & 63) & 1 != 0
        hull = self._hull[0]
        if key < hull.low or key > hull.high:
            return False
        return hull.last == 0 or self._search(key, hull.last)

    def _search(self, key: int, last: int) -> bool:
        place = 0
        for least, most in self._tiers:
            if last >> least:
                for step in range(most - least):
                    probe = min(place + (1 << most - 1 >> step), last)
                    place = probe if self._spans[probe].low <= key else place
        return key <= self._spans[place].high  # type: ignore[no-any-return]
