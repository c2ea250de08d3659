"""A hook's state as text."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from controlplane.api import control_pb2 as pb
from controlplane.tables.schema import INDEX, Schema
from controlplane.tables.text import as_text
from dataplane.hooks.loading import HookImage, LoadedHook
from dataplane.state.slots import Rows

_FIELDS_AT_ONCE = 20_000


@dataclass
class TablePart:
    schema: Schema
    number: int

    def read(self, hook: LoadedHook) -> tuple[Rows, None]:
        return hook.image.tables[self.number].format.rows(hook.slots(self.number)), None


@dataclass
class RegisterPart:
    schema: Schema
    row: np.dtype[Any]
    offset: int
    size: int

    def read(self, hook: LoadedHook) -> tuple[Rows, NDArray[Any]]:
        """The values that are not zero, and their indexes."""
        rows = np.frombuffer(hook.memory, self.row, self.size, self.offset)
        indexes = np.flatnonzero(rows != np.zeros(1, self.row))
        return rows[indexes], indexes


@dataclass
class BuiltHook:
    image: HookImage
    parts: dict[str, TablePart | RegisterPart]


def contents(
    built: BuiltHook, hook: LoadedHook, limit: int, reasons: Mapping[int, str]
) -> Iterator[pb.HookEntries]:
    """A field named `reason` is shown by the text that it is the number of."""
    for name, part in built.parts.items():
        (rows, indexes), schema = part.read(hook), part.schema
        order = np.arange(len(rows))
        if "value.packets" in (rows.dtype.names or ()):
            order = np.argsort(~rows["value.packets"], kind="stable")
        order, step = order[: limit or None], _FIELDS_AT_ONCE // (len(schema.fields) + 1)
        columns = [INDEX] * (indexes is not None) + [field.name for field in schema.fields]
        for first in range(0, max(len(order), 1), step):
            some = order[first : first + step]
            message = pb.HookEntries(table=name, columns=columns, total=len(rows))
            for place, entry in zip(some, schema.unpack(rows[some]), strict=True):
                text = as_text(schema, entry)
                text |= {
                    k: reasons.get(entry[k], v) for k, v in text.items() if k.endswith(".reason")
                }
                message.entries.add(
                    fields=text | ({} if indexes is None else {INDEX: str(indexes[place])})
                )
            yield message
