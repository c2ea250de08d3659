"""Placing an NF's state in the arenas of several workers."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from dataplane.compiler import ir
from dataplane.compiler.sharding.plan import Sharding
from dataplane.compiler.sharding.steering import BUCKETS
from dataplane.errors import LateenError
from dataplane.language.state.entries import Contents, Found


def assign_buckets(sharding: Sharding, tables: list[ir.Table], workers: int) -> None:
    """Choose each bucket's owner."""
    # Neighbours stay together, so that every worker has ports of both parities. The sum of the
    # remaining digits splits any run of values evenly, and any stride too.
    rest, owners = np.arange(BUCKETS) // 2, np.zeros(BUCKETS, np.int64)
    while rest.any():
        rest, digit = np.divmod(rest, workers)
        owners += digit
    # Both keys of an entry that `__init__` added, such as a port forward, need one owner.
    leaders = list(range(BUCKETS))

    def leader(bucket: int) -> int:
        while leaders[bucket] != bucket:
            leaders[bucket] = bucket = leaders[leaders[bucket]]
        return bucket

    for table in filter(sharding.is_held, tables):
        for keys, _ in table._contents:
            ends = [leader(sharding.bucket_of(table, *side)) for side in enumerate(keys)]
            leaders[ends[-1]] = ends[0]
    chosen = owners[list(map(leader, range(BUCKETS)))] % workers
    sharding.owners._write_all(0, array("B", chosen.tolist()))


def ports_of(sharding: Sharding, worker: int) -> int:
    """A bit for each port that a worker may hand out."""
    owners = np.frombuffer(sharding.owners._memory, np.uint8)[np.arange(1 << 16) % BUCKETS]
    return int.from_bytes(np.packbits(owners == worker, bitorder="little").tobytes(), "little")


class SplitContents:
    """A table of which each worker holds a part."""

    def __init__(self, table: ir.Table, parts: Sequence[Contents], sharding: Sharding) -> None:
        self._table = table
        self._parts = parts
        self._sharding = sharding

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def __iter__(self) -> Iterator[Found]:
        return chain(*self._parts)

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
        return self._parts[self._sharding.owners[self._sharding.bucket_of(self._table, side, key)]]


class CopiedContents:
    """A table that packets only read, of which each worker has a copy."""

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
