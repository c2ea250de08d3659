"""How a value lies in memory, and its split into parts that fit a machine word."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from dataplane.language.bits import u64
from dataplane.language.records import Kind, flatten, kind_of, scalars, unflatten

if TYPE_CHECKING:
    import numpy as np

_FORMATS = {1: "B", 2: "H", 4: "I", 8: "Q"}


@dataclass(frozen=True)
class Leaf:
    """At most 64 bits of a value. A 128-bit field makes two leaves, the high half first."""

    name: str
    width: int
    size: int
    offset: int


class Layout:
    """Leaves in native byte order, the widest first so that each is aligned."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self._widths = [scalar.width for _, scalar in scalars(kind)]
        parts = [
            (".".join((*path, *half)), min(scalar.width, 64))
            for path, scalar in scalars(kind)
            for half in ((["high"], ["low"]) if scalar.width > 64 else ([],))
        ]
        sizes = [next(size for size in _FORMATS if width <= 8 * size) for _, width in parts]
        self._order = sorted(range(len(parts)), key=lambda index: -sizes[index])
        self._places = sorted(range(len(parts)), key=self._order.__getitem__)
        offsets, self.size = {}, 0
        for index in self._order:
            offsets[index] = self.size
            self.size += sizes[index]
        self.stride = round_up(self.size, max(sizes, default=1))
        self.leaves = [
            Leaf(name, width, sizes[index], offsets[index])
            for index, (name, width) in enumerate(parts)
        ]
        formats = "".join(_FORMATS[sizes[i]] for i in self._order)
        self._struct = struct.Struct(f"={formats}{self.stride - self.size}x")
        self._unpadded = struct.Struct(f"={formats}")

    @cached_property
    def dtype(self) -> "np.dtype[Any]":
        import numpy as np

        names, offsets = [x.name for x in self.leaves], [x.offset for x in self.leaves]
        formats = ["?" if x.width == 1 else f"u{x.size}" for x in self.leaves]
        whole: Any = {"names": names, "formats": formats, "offsets": offsets}
        return np.dtype(formats[0] if names == [""] else whole | {"itemsize": self.stride})

    def split(self, value: Any) -> list[int]:
        """A value's leaves."""
        return self._leaves(flatten(value))

    def join(self, leaves: Iterable[int]) -> Any:
        """The value with these leaves."""
        is_wide = len(self._widths) < len(self.leaves)
        return unflatten(self.kind, self._numbers(iter(leaves)) if is_wide else iter(leaves))

    def read(self, memory: memoryview, offset: int) -> Any:
        return self.join(map(self._unpadded.unpack_from(memory, offset).__getitem__, self._places))

    def write(self, memory: memoryview, offset: int, value: Any) -> None:
        memory[offset : offset + self.size] = self.pack(flatten(value))[: self.size]

    def pack(self, numbers: Sequence[int]) -> bytes:
        """A value that is given as `flatten` would give it, with its padding."""
        leaves = numbers if len(numbers) == len(self.leaves) else self._leaves(numbers)
        return self._struct.pack(*[leaves[place] for place in self._order])

    def _leaves(self, numbers: Sequence[int]) -> list[int]:
        if len(numbers) == len(self.leaves):
            return [*numbers]
        leaves = []
        for width, number in zip(self._widths, numbers, strict=True):
            leaves += [number >> 64, u64(number)] if width > 64 else [number]
        return leaves

    def _numbers(self, leaves: Iterator[int]) -> Iterator[int]:
        for width in self._widths:
            yield next(leaves) << 64 | next(leaves) if width > 64 else next(leaves)


layout_of: Callable[[Kind], Layout] = lru_cache(maxsize=1024)(Layout)  # type: ignore[assignment]


def dtype_of(kind: type) -> "np.dtype[Any]":
    """numpy's type for an integer or a record. A 128-bit field has a `.high` and a `.low`."""
    return layout_of(kind_of(kind, "an array")).dtype


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
