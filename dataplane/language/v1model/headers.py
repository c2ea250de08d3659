"""P4's headers and unions.

A packet's bytes stay as they arrived until its deparser runs. So only the fields that a program
writes are variables. The others are read where the header was found, and cost nothing until then.
"""

from typing import Any, ClassVar, Self

from dataplane.language.bits import u64
from dataplane.language.packets import header
from dataplane.language.packets.packet import Packet
from dataplane.language.records import declared_fields
from dataplane.language.v1model.structs import COUNT_BITS, Struct, Varbit, Wide, words_of
from dataplane.language.v1model.wide import Words

#: A written field or a word of one: its variable, first bit and width, and if it follows a varbit.
_Piece = tuple[str, int, int, bool]


class _Unwritten(header.Field):
    def __get__(self, header: Any, owner: type | None = None) -> int:
        return header._window._load(self.start, self.size) >> self.shift & self.mask  # type: ignore[no-any-return]

    def __set__(self, header: Any, value: int) -> None:
        raise TypeError("a P4 header's class must list this field in `writes=`")


class Header(Struct):
    """Annotate its fields in wire order, and list in `writes=` those that are assigned to."""

    valid: bool

    #: In bytes, less any varbit's; and those that come before the varbit.
    _size: ClassVar[int] = 0
    _head: ClassVar[int] = 0
    _varbit: ClassVar[str] = ""
    _most_varbit: ClassVar[int] = 0
    _pieces: ClassVar[tuple[_Piece, ...]] = ()

    def __init_subclass__(cls, writes: tuple[str, ...] = ()) -> None:
        position, cls._fields = 0, declared_fields(cls)
        for name, kind in cls._fields.items():
            if isinstance(kind, Varbit):
                cls._declare(name, kind)
                cls._varbit, cls._head, cls._most_varbit = name, position // 8, kind.most_bits // 8
                continue
            words = words_of(name, kind) if isinstance(kind, Wide) else {name: kind.width}
            position += kind.width
            pieces = tuple(
                (word, position - 64 * place - width, width, bool(cls._varbit))
                for place, (word, width) in enumerate(words.items())
            )
            if name in writes or cls._varbit:
                cls._declare(name, kind)
                cls._pieces += pieces
            elif pieces[0][1] % 8 + kind.width <= 64:
                setattr(cls, name, _Unwritten(pieces[0][1], kind.width))
            else:
                setattr(cls, name, _unwritten_words(pieces))
        cls._size = -(-position // 8)
        cls._head = cls._head if cls._varbit else cls._size

    def __init__(self, packet: Packet, name: str) -> None:
        super().__init__(packet, name)
        self._window = header.Header(packet, f"{name}.bytes")
        self._headers = (self,)
        self._siblings: tuple[Header, ...] = ()

    def set_valid(self) -> None:
        if not self.valid:
            self.clear()
            self._displace_siblings()
        self.valid = True

    def set_invalid(self) -> None:
        self._displace_siblings()
        self.valid = False

    def assign(self, other: Self) -> None:
        self._copy(other)
        self._displace_siblings()

    def clear(self) -> None:
        super().clear()
        self._window._room = 0

    def _copy(self, other: Self) -> None:
        super().assign(other)
        self._window.start, self._window._room = other._window.start, other._window._room

    def _displace_siblings(self) -> None:
        for sibling in self._siblings:
            sibling.valid = False

    def _take(self, start: int, varbit_size: int) -> None:
        self._displace_siblings()
        self.valid, self._window.start, self._window._room = True, start, self._head
        if self._varbit:
            setattr(self, self._varbit, (start + self._head) << COUNT_BITS | varbit_size)
        for name, first_bit, width, is_after in self._pieces:
            if is_after:
                value = read_bits(self._packet._bytes, start + varbit_size, first_bit, width)
            else:
                value = read_bits(self._window, 0, first_bit, width)
            setattr(self, name, value)

    @property
    def _span(self) -> tuple[int, int]:
        """Where its varbit's bytes lie, and how many there are."""
        return span_of(getattr(self, self._varbit)) if self._varbit else (0, 0)

    @property
    def _length(self) -> int:
        return self._size + self._span[1]

    def _lies_at(self, start: int) -> bool:
        offset, count = self._span
        is_head_there = self._head == 0 or (self._window.valid and self._window.start == start)
        return is_head_there and (count == 0 or offset == start + self._head)

    def _load_bytes(self) -> tuple[Words, Words]:
        head: Words = ()
        for first in tuple(range(0, self._head, 8)):
            head = (*head, self._window._load(first, min(self._head - first, 8)))
        varbit: Words = ()
        offset, count = self._span
        for first in tuple(range(0, self._most_varbit, 8)):
            varbit = (*varbit, load_some(self._packet, offset + first, count - first))
        return head, varbit

    def _store_bytes(self, start: int, head: Words, varbit: Words) -> None:
        for place, word in enumerate(head):
            self._packet._bytes._store(start + 8 * place, min(self._head - 8 * place, 8), word)
        for place, word in enumerate(varbit):
            _store_some(
                self._packet, start + self._head + 8 * place, self._span[1] - 8 * place, word
            )

    def _store_fields(self, start: int) -> None:
        for name, first_bit, width, is_after in self._pieces:
            at = start + self._span[1] if is_after else start
            _write_bits(self._packet._bytes, at, first_bit, width, getattr(self, name))


class Union(Struct):
    """Of headers, of which at most one is valid."""

    def __init__(self, packet: Packet, name: str) -> None:
        super().__init__(packet, name)
        for member in self._inner:
            member._siblings = tuple(other for other in self._inner if other is not member)

    @property
    def valid(self) -> bool:
        valid = False
        for member in self._inner:
            valid = valid or member.valid
        return valid


def span_of(varbit: int) -> tuple[int, int]:
    return varbit >> COUNT_BITS, varbit & (1 << COUNT_BITS) - 1


def read_bits(window: header.Header, start: int, first_bit: int, width: int) -> int:
    """`first_bit` and `width` are constants."""
    size = (first_bit % 8 + width + 7) // 8
    if size > 8:
        high = read_bits(window, start, first_bit, width - 32)
        return high << 32 | read_bits(window, start, first_bit + width - 32, 32)
    return window._load(start + first_bit // 8, size) >> -(first_bit + width) % 8 & (1 << width) - 1


def _write_bits(window: header.Header, start: int, first_bit: int, width: int, value: int) -> None:
    at, size = start + first_bit // 8, (first_bit % 8 + width + 7) // 8
    shift, mask = -(first_bit + width) % 8, (1 << width) - 1
    if size > 8:
        _write_bits(window, start, first_bit, width - 32, value >> 32)
        _write_bits(window, start, first_bit + width - 32, 32, value & 0xFFFF_FFFF)
    elif width == 8 * size:
        window._store(at, size, value)
    else:
        window._store(at, size, window._load(at, size) & u64(~(mask << shift)) | value << shift)


def load_some(packet: Packet, start: int, count: int) -> int:
    """Up to 8 bytes, with the first lowest."""
    word = 0
    for place in range(8):
        if place >= count:
            break
        word |= packet._bytes._load(start + place, 1) << 8 * place
    return u64(word)


def _store_some(packet: Packet, start: int, count: int, word: int) -> None:
    for place in range(8):
        if place >= count:
            break
        packet._bytes._store(start + place, 1, word >> 8 * place & 0xFF)


def _unwritten_words(pieces: tuple[_Piece, ...]) -> property:
    def get(self: Header) -> Any:
        words: Words = ()
        for _, first_bit, width, _ in pieces:
            words = (*words, read_bits(self._window, 0, first_bit, width))
        return words if len(words) > 1 else words[0]

    return property(get)
