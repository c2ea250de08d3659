"""P4's variables. Each is made once, and its fields start at 0 for every packet."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from dataplane.language.bits import Bits, bits, u16
from dataplane.language.packets.packet import Packet
from dataplane.language.packets.parts import Cell, Part
from dataplane.language.records import declared_fields
from dataplane.language.v1model.wide import Words, widths_of

#: A varbit holds its bytes' offset in the packet as that arrived, above their count.
COUNT_BITS = 20


@dataclass(frozen=True)
class Wide:
    """The type of a field of more than 64 bits."""

    width: int


@dataclass(frozen=True)
class Varbit:
    most_bits: int


class Variable(Cell):
    is_widened = is_public = True


class Struct(Part):
    """Annotate its fields with `bits(n)`, `Wide(n)`, `Varbit(n)`, or subclasses of this."""

    _fields: ClassVar[dict[str, Any]] = {}
    #: The names of its integers of up to 64 bits, and of the structs within it.
    _variables: ClassVar[tuple[str, ...]] = ()
    _members: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        for name, kind in declared_fields(cls).items():
            cls._fields = cls._fields | {name: kind}
            cls._declare(name, kind)

    @classmethod
    def _declare(cls, name: str, kind: Any) -> None:
        if isinstance(kind, Wide):
            words = words_of(name, kind)
            for word, width in words.items():
                cls._add_variable(word, bits(width))
            setattr(cls, name, _joined(tuple(words)))
        elif isinstance(kind, Varbit):
            cls._add_variable(name, bits(2 * COUNT_BITS))
        elif kind is bool or isinstance(kind, Bits):
            cls._add_variable(name, kind)
        else:
            cls._members += (name,)

    @classmethod
    def _add_variable(cls, name: str, kind: Any) -> None:
        variable = Variable(kind)
        variable.__set_name__(cls, name)
        setattr(cls, name, variable)
        cls._variables += (name,)

    def __init__(self, packet: Packet, name: str) -> None:
        super().__init__(packet, name)
        self._inner: tuple[Any, ...] = tuple(
            self._fields[member](packet, f"{name}.{member}".lstrip(".")) for member in self._members
        )
        vars(self).update(zip(self._members, self._inner, strict=True))
        #: All the headers within it, in order.
        self._headers: tuple[Any, ...] = tuple(h for each in self._inner for h in each._headers)

    def assign(self, other: Self) -> None:
        for name in self._variables:
            setattr(self, name, getattr(other, name))
        for own, given in zip(self._inner, other._inner, strict=True):
            own._copy(given)

    def clear(self) -> None:
        """Every integer becomes 0, and every header invalid."""
        for name in self._variables:
            setattr(self, name, 0)
        for each in self._inner:
            each.clear()

    def _copy(self, other: Self) -> None:
        """As part of what holds it."""
        self.assign(other)


class Stack(Struct):
    """`Stack.of(kind, size)` is the type of a stack of headers, or of unions."""

    next_index: u16

    @classmethod
    def of(cls, kind: type[Struct], size: int) -> Any:
        elements = {str(place): kind for place in range(size)}
        return type(f"{kind.__name__}[{size}]", (cls,), {"__annotations__": elements})

    def __getitem__(self, index: int) -> Any:
        """By a constant."""
        return self._inner[index]

    def load(self, index: int, into: Struct) -> None:
        into.clear()
        for place, element in enumerate(self._inner):
            if index == place:
                into.assign(element)

    def store(self, index: int, given: Struct) -> None:
        for place, element in enumerate(self._inner):
            if index == place:
                element.assign(given)

    def push_front(self, count: int) -> None:
        for place in tuple(range(len(self._inner) - 1, -1, -1)):
            self._move(place, place - count)
        self.next_index = min(self.next_index + count, len(self._inner))

    def pop_front(self, count: int) -> None:
        for place in tuple(range(len(self._inner))):
            self._move(place, place + count)
        self.next_index = max(self.next_index - count, 0)

    def _move(self, place: int, source: int) -> None:
        if 0 <= source < len(self._inner):
            self._inner[place].assign(self._inner[source])
        else:
            self._inner[place].clear()


def words_of(name: str, kind: Wide) -> dict[str, int]:
    """The variables that hold a wide field, with their widths."""
    return {f"{name} {place}": width for place, width in enumerate(widths_of(kind.width))}


def _joined(names: tuple[str, ...]) -> property:
    def get(self: Struct) -> Words:
        words: Words = ()
        for name in names:
            words = (*words, getattr(self, name))
        return words

    def put(self: Struct, words: Words) -> None:
        for name, word in zip(names, words, strict=True):
            setattr(self, name, word)

    return property(get, put)
