"""Numbered lists: multicast groups, clone sessions, and the groups of action selectors."""

from typing import Any

from dataplane.language.bits import bits, u16, u32, u64
from dataplane.language.records import Record
from dataplane.language.state.table import Table

_PORT = bits(9)


class Head(Record):
    count: u32
    #: Of a clone session: the bytes of each clone that are kept, or 0 for all.
    longest: u32


class Place(Record):
    list: u64
    place: u32


class Replica(Record):
    port: _PORT  # type: ignore[valid-type]
    instance: u16


class Lists:
    """`size` counts the items of all of them."""

    def __init__(self, item: type[Record], size: int, longest: int) -> None:
        self.longest = longest
        self.heads: Table[int, Head] = Table(u64, Head, size=size)
        self.items: Table[Place, Any] = Table(Place, item, size=size)

    def count(self, number: int) -> int:
        head = self.heads.lookup(number)
        return 0 if head is None else head.count

    def at(self, number: int, place: int) -> Any:
        """None past its end."""
        return self.items.lookup(Place(number, place))
