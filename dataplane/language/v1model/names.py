"""How a controller knows a program's objects, and how Python does."""

import keyword
import re
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from dataplane.language.bits import bits
from dataplane.language.records import Record

#: The widest key field, parameter, register or digest member.
MAX_FIELD_BITS = 128


class Named:
    """An object of P4Info. Without an `id`, its name decides that."""

    def __init__(self, name: str, *, id: int = 0, annotations: tuple[str, ...] = ()) -> None:
        self.name, self.id, self.annotations = name, id, annotations


class Field(NamedTuple):
    """Of a key, of an action's parameters, of a digest or of a controller's header."""

    name: str
    width: int
    #: In a key, its match kind.
    match: str = ""
    #: Without one, they count from 1.
    id: int = 0
    #: The `type` that it was declared with, if any.
    type_name: str = ""

    @property
    def ones(self) -> int:
        return (1 << self.width) - 1


def identifier(text: str, taken: Container[str] = ()) -> str:
    """A name that Python accepts and does not treat as private."""
    name = re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")
    name = name if name[:1].isalpha() else f"n{name}"
    unique, count = name + "_" * keyword.iskeyword(name), 1
    while unique in taken:
        count += 1
        unique = f"{name}_{count}"
    return unique


def attribute_names(fields: Iterable[Field]) -> list[str]:
    """Of the record that holds them."""
    names = {"run": None, "time": None}
    for field in fields:
        names[identifier(field.name, names)] = None
    return [*names][2:]


def record_of(name: str, fields: Iterable[Field], base: type[Record] = Record) -> type[Record]:
    listed = [*fields]
    kinds = (bits(max(field.width, 1) if field.width <= 64 else MAX_FIELD_BITS) for field in listed)
    annotations = dict(zip(attribute_names(listed), kinds, strict=True))
    return type(name, (base,), {"__annotations__": annotations})


def numbered(fields: Sequence[Field]) -> dict[int, Field]:
    """By their ids. Those without one take the lowest that are free."""
    own = {field.id for field in fields}
    free = (number for number in range(1, 2 * len(fields) + 1) if number not in own)
    return {field.id or next(free): field for field in fields}
