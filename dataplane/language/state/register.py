"""Registers: arrays of integers or records. Counters, meters and rule tables are built on them."""

import mmap
from array import array
from collections.abc import Iterator, Sequence
from typing import Generic, Self, TypeVar

from dataplane.language.layout import layout_of
from dataplane.language.records import convert, kind_of, name_of
from dataplane.language.state.base import State, check_size

Value = TypeVar("Value")


class Register(State, Generic[Value]):
    """`size` values that start at zero. The compiler proves every index to be in range."""

    def __init__(self, kind: type[Value], size: int = 1) -> None:
        self.size = check_size(size, "a register")
        self._layout = layout_of(kind_of(kind, "a register"))
        # A target may move the memory; reading the register afterwards still works.
        self._memory = memoryview(mmap.mmap(-1, max(size * self._layout.stride, 1)))
        self._written = False

    @classmethod
    def of(cls, kind: type[Value], values: Sequence[Value], size: int = 1) -> Self:
        """A register that starts with these values, and has room for at least `size`."""
        register = cls(kind, max(len(values), size, 1))
        for index, value in enumerate(values):
            register[index] = value
        return register

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Value]:
        return (self[index] for index in range(self.size))

    def __getitem__(self, index: int) -> Value:
        value: Value = self._layout.read(self._memory, self._offset(index))
        return value

    def __setitem__(self, index: int, value: Value) -> None:
        self._layout.write(self._memory, self._offset(index), convert(self._layout.kind, value))
        self._written = True

    def describe(self) -> str:
        return f"Register of {name_of(self._layout.kind)}"

    def _write_all(self, first: int, values: "array[int]") -> None:
        """As writing each integer in turn, and much faster."""
        start, last = self._offset(first), self._offset(first + len(values) - 1)
        self._memory[start : last + self._layout.stride] = values.tobytes()
        self._written = True

    def _offset(self, index: int) -> int:
        if not 0 <= index < self.size:
            raise IndexError(f"index {index} is outside a register of {self.size}")
        return index * self._layout.stride
