"""What an NF does with some traffic: all that the model knows about that traffic."""

import math
from typing import NamedTuple

from dataplane.planner.popularity import Array, Popularity


class Usage(NamedTuple):
    """Of one item."""

    #: By entry for a table, and by line for a register.
    popularity: Popularity
    #: For each packet: the different entries or lines that it uses, and the entries that it adds.
    touches: float
    inserts: float
    #: The share of lookups that are the first to find a new entry.
    firsts: float
    #: In each interval: the busiest few's shares of updates, and each one's bucket, or -1.
    hottest: list[list[tuple[float, int]]]


class Remote(NamedTuple):
    """Whose packets use a register that has one copy. From the host, each use crosses PCIe."""

    #: The share of its uses in each bucket.
    buckets: Array
    #: The busiest flow table. For each of its ranks: the share of the register's uses that so many
    #: of the busiest flows have, less their share of the packets.
    table: int | None
    excess: Array


class Profile(NamedTuple):
    packets: int
    #: Each frame length that occurs, and its share.
    sizes: dict[int, float]
    #: The share of packets that take each sequence of steps.
    paths: list[tuple[float, list[int]]]
    usage: list[Usage]
    #: The share of all packets that each interval has in each bucket.
    buckets: Array
    #: The share of packets that only the host can complete, in equal intervals.
    intervals: Array
    #: By item.
    remote: dict[int, Remote]

    @property
    def entropy(self) -> float:
        """Of the paths, in bits."""
        return -sum(share * math.log2(share) for share, _ in self.paths)

    @property
    def mean_size(self) -> float:
        return sum(size * share for size, share in self.sizes.items())
