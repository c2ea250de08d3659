"""Registers: arrays of integers or records. Counters, meters and rule tables are built on them."""

import mmap
from array import ArrayType
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from dataplane.language.layout import layout_of
from dataplane.language.records import convert, flatten, kind_of, name_of
from dataplane.language.state.base import State, check_size

if TYPE_CHECKING:
    from numpy.typing import NDArray

Value = TypeVar("Value")


class Register(State, Generic[Value]):
    """`size` values that start at zero. The compiler proves every index to be in range."""

    def __init__(self, kind: type[Value], size: int = 1) -> None:
        self.size = check_size(size, "a register")
        self._layout = layout_of(kind_of(kind, "a register"))
        # A target may move the memory; reading the register afterwards still works.
        self._memory = memoryview(mmap.mmap(-1, max(size * self._layout.stride, 1)))
        self._written = self._starts_afresh = False
        self._moves: Mapping[int, int] | None = None
        #: The other workers' memory, if each has a copy that packets only read.
        self._copies: list[memoryview] = []
        #: In a deployment, it writes bytes at an offset between two bursts, and journals them.
        self._store: Callable[[int, bytes], None] | None = None

    @classmethod
    def of(cls, kind: type[Value], values: Sequence[Value], size: int = 1) -> Self:
        """A register that starts with these values, and has room for at least `size`."""
        checked = kind_of(kind, "a register")
        return cls._of_numbers(kind, [flatten(convert(checked, value)) for value in values], size)

    @classmethod
    def _of_numbers(cls, kind: Any, rows: Sequence[Sequence[int]], size: int = 1) -> Self:
        register = cls(kind, max(len(rows), size, 1))
        if rows:
            register._write_numbers(rows)
        return register

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Value]:
        return (self[index] for index in range(self.size))

    def __getitem__(self, index: int) -> Value:
        value: Value = self._layout.read(self._memory, self._offset(index))
        return value

    def __setitem__(self, index: int, value: Value) -> None:
        content = memoryview(bytearray(self._layout.stride))
        self._layout.write(content, 0, convert(self._layout.kind, value))
        self._write_bytes(self._offset(index), bytes(content))

    def array(self) -> "NDArray[Any]":
        """A read-only view of the values, of `dtype_of(kind)`. For Python outside `process`."""
        import numpy as np

        return np.frombuffer(self._memory.toreadonly(), self._layout.dtype, self.size)

    def assign(self, values: "NDArray[Any] | int") -> None:
        """Write every value at once. For Python outside `process`."""
        import numpy as np

        self._write_bytes(0, np.full(self.size, values, self._layout.dtype).tobytes())

    def start_afresh(self) -> None:
        """In `import_state`: the last version's values mean nothing now, so do not keep them."""
        self._starts_afresh = True

    def renumber(self, moves: Mapping[int, int]) -> None:
        """In `import_state`: keep only the values at these former indexes, each at its new one."""
        self._moves = moves

    def describe(self) -> str:
        return f"Register of {name_of(self._layout.kind)}"

    def _write_all(self, first: int, values: "ArrayType[int]") -> None:
        """As writing each integer in turn, and much faster."""
        self._write_bytes(self._offset(first), values.tobytes())

    def _write_numbers(self, rows: Sequence[Sequence[int]]) -> None:
        """The first values, each as `flatten` would give it."""
        self._write_bytes(0, b"".join(map(self._layout.pack, rows)))

    def _write_bytes(self, offset: int, content: bytes) -> None:
        if self._store:
            self._store(offset, content)
            self._written = True
        else:
            self._write_at_rest(offset, content)

    def _write_at_rest(self, offset: int, content: bytes | memoryview) -> None:
        """While no packet is under way."""
        for memory in (self._memory, *self._copies):
            memory[offset : offset + len(content)] = content
        self._written = True

    def _offset(self, index: int) -> int:
        if not 0 <= index < self.size:
            raise IndexError(f"index {index} is outside a register of {self.size}")
        return index * self._layout.stride
