"""Placing an NF's state in the arenas of several workers."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane.compiler import ir
from dataplane.compiler.sharding.plan import Sharding
from dataplane.compiler.sharding.steering import BUCKETS
from dataplane.errors import LateenError
from dataplane.language.state.entries import Contents, Found
from dataplane.language.state.port_pool import CLASSES, PortPool


def assign_buckets(sharding: Sharding, program: ir.Program, workers: int) -> None:
    """Choose each bucket's owner, before any entry has a place."""
    ends = [
        [sharding.bucket_of(table, side, keys[side]) for side in (0, -1 % table._sides)]
        for table in filter(sharding.is_held, program.tables)
        for keys, _ in table._contents
    ]
    owners = owners_for(program, workers, np.array(ends, np.int64).reshape(-1, 2))
    sharding.owners._write_all(0, array("B", owners.tobytes()))


def owners_for(program: ir.Program, workers: int, ends: NDArray[Any]) -> NDArray[np.uint8]:
    """`ends` has the buckets of each entry's two keys, which need one owner."""
    # Neighbours stay together, so that every worker has ports of both parities.
    rest, owners = np.arange(BUCKETS) // 2, np.zeros(BUCKETS, np.int64)
    if any(isinstance(state, PortPool) for state in program.states.values()):
        owners, rest = rest % (CLASSES // 2), 0 * rest
    # The sum of the digits splits any run of values evenly, and any stride too.
    while rest.any():
        rest, digit = np.divmod(rest, workers)
        owners += digit
    owners %= workers
    if (owners[ends[:, 0]] != owners[ends[:, 1]]).any():
        owners = owners[_leaders(ends[ends[:, 0] != ends[:, 1]])]
    return owners.astype(np.uint8)


def _leaders(links: NDArray[Any]) -> NDArray[Any]:
    """For each bucket, the lowest that links lead to."""
    leaders = np.arange(BUCKETS)
    while len(links := links[leaders[links[:, 0]] != leaders[links[:, 1]]]):
        pairs = leaders[links]
        np.minimum.at(leaders, pairs.max(axis=1), pairs.min(axis=1))
        while ((jumped := leaders[leaders]) != leaders).any():
            leaders = jumped
    return leaders


def ports_of(sharding: Sharding, worker: int) -> int:
    """A bit for each port that a worker may hand out."""
    owners = np.frombuffer(sharding.owners._memory, np.uint8)[np.arange(1 << 16) % BUCKETS]
    return int.from_bytes(np.packbits(owners == worker, bitorder="little").tobytes(), "little")


class SplitContents:
    """A table of which each worker holds a part."""

    def __init__(self, table: ir.Table, parts: Sequence[Contents], sharding: Sharding) -> None:
        self._table = table
        self.parts = parts
        self._sharding = sharding

    @property
    def evictions(self) -> int:
        return sum(part.evictions for part in self.parts)

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __iter__(self) -> Iterator[Found]:
        return chain(*self.parts)

    def find(self, side: int, key: Any) -> Found | None:
        return self._holder(side, key).find(side, key)

    def add(self, keys: tuple[Any, ...], value: Any) -> bool:
        first, *others = (self._holder(*side) for side in enumerate(keys))
        if any(other is not first for other in others):
            raise LateenError("these two keys belong to different workers. Add them in `__init__`.")
        return first.add(keys, value)

    def put(self, keys: tuple[Any, ...], value: Any) -> bool:
        return self._holder(0, keys[0]).put(keys, value)

    def delete(self, key: Any) -> bool:
        return self._holder(0, key).delete(key)

    def _holder(self, side: int, key: Any) -> Contents:
        return self.parts[self._sharding.owners[self._sharding.bucket_of(self._table, side, key)]]


class CopiedContents:
    """A table that packets only read, of which each worker has a copy."""

    evictions = 0

    def __init__(self, copies: Sequence[Contents]) -> None:
        self._copies = copies

    def __len__(self) -> int:
        return len(self._copies[0])

    def __iter__(self) -> Iterator[Found]:
        return iter(self._copies[0])

    def find(self, side: int, key: Any) -> Found | None:
        return self._copies[0].find(side, key)

    def add(self, keys: tuple[Any, ...], value: Any) -> bool:
        return all(copy.add(keys, value) for copy in self._copies)

    def put(self, keys: tuple[Any, ...], value: Any) -> bool:
        return all(copy.put(keys, value) for copy in self._copies)

    def delete(self, key: Any) -> bool:
        return all(copy.delete(key) for copy in self._copies)
