"""Headers: named bit fields laid over a packet's bytes."""

from __future__ import annotations

from typing import Any, ClassVar

from dataplane.errors import LateenError
from dataplane.language.bits import Bits, bits, join128
from dataplane.language.packets.parts import ANY_OPTIONS, OFFSET, Cell, Part
from dataplane.language.records import declared_fields

MAX_HEADER_SIZE = 256


class Field:
    """A field of at most 64 bits, in network byte order."""

    def __init__(self, first_bit: int, width: int) -> None:
        self.start = first_bit // 8
        self.size = (first_bit % 8 + width + 7) // 8
        self.shift = -(first_bit + width) % 8
        self.mask = (1 << width) - 1
        self.whole_bytes = width == 8 * self.size

    def __get__(self, header: Header, owner: type | None = None) -> int:
        return header._load(self.start, self.size) >> self.shift & self.mask

    def __set__(self, header: Header, value: int) -> None:
        header._write(self.start, self.size, self.kept(header) | (value & self.mask) << self.shift)

    def kept(self, header: Header) -> int:
        """The bits of other fields that share this field's bytes."""
        return (
            0
            if self.whole_bytes
            else header._load(self.start, self.size) & ~(self.mask << self.shift)
        )


class WideField:
    """A field of 128 bits."""

    def __init__(self, first_bit: int) -> None:
        self.start = first_bit // 8

    def __get__(self, header: Header, owner: type | None = None) -> int:
        return join128(header._load(self.start, 8), header._load(self.start + 8, 8))

    def __set__(self, header: Header, value: int) -> None:
        header._write(self.start, 8, value >> 64 & (1 << 64) - 1)
        header._write(self.start + 8, 8, value & (1 << 64) - 1)


class Header(Part):
    """Declare a header by annotating its fields in wire order.

    A field that is not in the packet reads as 0, and writing it does nothing.
    """

    _size: ClassVar[int] = 0
    _fields: ClassVar[dict[str, Bits]] = {}

    #: Another header has the same bytes, so a trace leaves this one out.
    _is_alias = False

    #: Where the header begins in the packet.
    start = Cell(OFFSET)
    #: How many of its bytes are there.
    _room = Cell(OFFSET)

    def __init_subclass__(cls) -> None:
        position, fields = 8 * cls._size, dict(cls._fields)
        for name, declared in declared_fields(cls).items():
            fields[name] = bits(1) if declared is bool else declared
            setattr(cls, name, cls._make_field(name, position, fields[name]))
            position += fields[name].width
        if position % 8 or position > 8 * MAX_HEADER_SIZE:
            raise LateenError(
                f"{cls.__name__} has {position} bits. "
                f"A header fills whole bytes, at most {MAX_HEADER_SIZE} of them."
            )
        cls._size, cls._fields = position // 8, fields

    @classmethod
    def _make_field(cls, name: str, position: int, kind: object) -> Field | WideField:
        field = f"{cls.__name__}.{name}"
        if not isinstance(kind, Bits):
            raise LateenError(f"{field} needs a fixed-width type such as u16 or bits(5)")
        if (name in vars(Header) and name != "is_whole") or name in cls._fields:
            raise LateenError(f"{field}: a header already has `{name}`. Choose another name.")
        if position % 8 and position % 8 + kind.width > 64:
            raise LateenError(f"{field} spans more than 8 bytes. Start it on a byte boundary.")
        return WideField(position) if kind.width > 64 else Field(position, kind.width)

    @property
    def valid(self) -> bool:
        """Whether the packet has this header."""
        return self._room != 0

    @property
    def complete(self) -> bool:
        """Whether all its fields were captured. Only a standard header can be cut short."""
        return self._room >= self._size

    @property
    def end(self) -> int:
        """Where the next header begins. Override this for a header of variable length."""
        return self.start + self._size

    @property
    def is_whole(self) -> bool:
        """Whether the packet has all of it, up to an `end` that is no less than its fields'."""
        limit = self._packet._limit(self.start)
        return self.complete and self.start + self._size <= self.end <= limit

    def extract(self, start: int) -> bool:
        """Find this header at offset `start`, if the packet has room for it there."""
        self._room = 0
        if start >= 0 and start + self._size <= self._packet._limit(start):
            self._place(start)
        return self.valid

    def push(self, start: int, extra: int = 0) -> None:
        """Insert this header at offset `start`, and `extra` bytes after it, all zeros."""
        if self._insert(start, extra):
            self._place(start)

    def pop(self) -> None:
        """Remove this header, if the packet has it."""
        self._remove()

    def _insert(self, start: int, extra: int, options: int = ANY_OPTIONS) -> bool:
        return self._packet._splice(start, self._size + OFFSET(extra), options)

    def _remove(self) -> bool:
        change = min(self.start - self.end, 0)
        return self.valid and self._packet._splice(self.start, change, ANY_OPTIONS)

    def _place(self, start: int) -> None:
        self.start = start
        self._room = self._size

    def _place_within(self, start: int, limit: int) -> None:
        self.start = start
        self._room = max(0, min(self._size, limit - start))

    def _write(self, start: int, size: int, new: int) -> None:
        if start >= 0 and start + size <= self._room:
            old = self._load(start, size)
            self._packet._is_changed = True
            self._store(start, size, new)
            self._changed(start, size, old, new)

    def _changed(self, start: int, size: int, old: int, new: int) -> None:
        """Tell the checksums that cover these bytes."""
        self._packet.inner._bytes_changed(self.start + start, size, old, new)
        self._packet._bytes_changed(self.start + start, size, old, new)

    # The only two ways to a packet's bytes. The compiler has an instruction for each.

    def _load(self, start: int, size: int) -> int:
        first = self.start + start
        return int.from_bytes(self._packet._data[first : first + size]) * self._holds(start, size)

    def _store(self, start: int, size: int, value: int) -> None:
        first = self.start + start
        if self._holds(start, size):
            self._packet._data[first : first + size] = (value % (1 << 8 * size)).to_bytes(size)

    def _holds(self, start: int, size: int) -> bool:
        return 0 <= start <= min(self._room, len(self._packet._data) - self.start) - size


def size_of(kind: Any) -> int:
    if not isinstance(kind, Bits) or kind.width % 8 or kind.width > 64:
        raise TypeError("a packet is read and written in whole bytes, from u8 to u64")
    return kind.width // 8
