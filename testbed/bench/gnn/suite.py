"""`bench gnn`: accuracy against bytes, and then time."""

from collections.abc import Iterator

from testbed.bench.gnn import accuracy, timing
from testbed.bench.rows import Row


def run(quick: bool) -> Iterator[Row]:
    for part in (accuracy, timing):
        yield from part.run(quick)
