"""What P4Runtime's tables, counters and meters have in common."""

import zlib
from abc import ABC, abstractmethod
from typing import Any

from finsy.proto import p4i, p4r

from controlplane.tables.schema import Entry, Field
from controlplane.tables.view import View
from dataplane import LateenError


class Ids:
    """An id comes from its object's name, so it stays the same across updates."""

    def __init__(self) -> None:
        self._taken: set[int] = set()

    def preamble(self, prefix: int, name: str, alias: str | None = None) -> p4i.Preamble:
        suffix = zlib.crc32(name.encode())
        while (number := prefix << 24 | suffix % 0xFFFFFF + 1) in self._taken:
            suffix += 1
        self._taken.add(number)
        return p4i.Preamble(id=number, name=name, alias=alias or name)


class Entity(ABC):
    """One of the NF's tables, as P4Runtime sees it. A message is its part of a `p4.v1.Entity`."""

    id: int

    def __init__(self, name: str, view: View) -> None:
        self.name = name
        self.view = view

    @abstractmethod
    def decode(self, kind: "p4r.Update.Type.ValueType", message: Any) -> tuple[int, Entry]:
        """The verb and the entry to write. FIND is for an update that changes nothing."""

    @abstractmethod
    def encode(self, entry: Entry, message: Any) -> None: ...

    @abstractmethod
    def key_in(self, query: Any) -> Entry | None:
        """The key of the one entry that a read asks for, if it is not a wildcard."""

    def read(self, query: Any, start: int, most: int) -> tuple[list[Entry], int | None]:
        schema = self.view.schema
        if (key := self.key_in(query)) is not None:
            return schema.unpack(self.view.find(schema.pack([key]))), None
        rows, following = self.view.page(start, most)
        return schema.unpack(rows), following


def to_bytes(number: int) -> bytes:
    """The canonical form is the shortest."""
    return number.to_bytes(max(-(-number.bit_length() // 8), 1))


def from_bytes(field: Field, given: bytes) -> int:
    """For matches and parameters, the specification asks for INVALID_ARGUMENT, not OUT_OF_RANGE."""
    if not given or (number := int.from_bytes(given)) >> field.kind.width:
        raise LateenError(f"`{field.name}` takes from 1 byte up to {field.kind.width} bits")
    return number
