"""A table in the arena, as Python code outside `process` sees it."""

import ctypes
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from dataplane.compiler import ir
from dataplane.language.layout import Leaf, layout_of
from dataplane.language.state.entries import FOREVER, Found
from dataplane.state import verbs
from dataplane.state.arena import (
    COUNT,
    EVICTIONS,
    SLOTS_USED,
    STAGED_KEY,
    Geometry,
    is_swapped,
    key_parts,
)
from dataplane.state.editor import Editor

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class ArenaContents:
    def __init__(self, table: ir.Table, editor: Editor) -> None:
        self._table, self._editor = table, editor
        self._geometry, self._memory = editor.arena.tables[table], editor.memory
        self._words = self._memory.view.cast("Q")
        self._key, self._value = layout_of(table._key), layout_of(table._value)
        self._parts = key_parts(table)

    @property
    def evictions(self) -> int:
        return self._words[(self._geometry.header + EVICTIONS) // 8]

    def __len__(self) -> int:
        return self._words[(self._geometry.header + COUNT) // 8]

    def __iter__(self) -> Iterator[Found]:
        return self._live(range(self._slot_count))

    def find(self, side: int, key: Any) -> Found | None:
        """Outside a deployment it reads every slot, which is quicker than to load the editor."""
        if self._editor.is_sealed:
            slot = self._editor.locate(self._table, side, key_words(self._table, key))
            return next(self._live([slot]), None)
        import numpy as np

        geometry, wanted = self._geometry, np.array(key_words(self._table, key), np.uint64)
        shape = self._slot_count, geometry.stride // 8
        slots = np.ndarray(shape, np.uint64, self._memory.view, geometry.entries)
        keys = slots[:, side * len(wanted) : (side + 1) * len(wanted)]
        return next(self._live(np.flatnonzero((keys == wanted).all(axis=1)).tolist()), None)

    def values_in_place(self, kind: "np.dtype[Any]") -> "tuple[NDArray[Any], NDArray[np.bool_]]":
        """A view of the value in every slot that has been used, and which of them are live."""
        import numpy as np

        geometry, count = self._geometry, self._slot_count

        def column(of: Any, offset: int) -> "NDArray[Any]":
            place = geometry.entries + offset
            return np.ndarray(count, of, self._memory.view, place, (geometry.stride,))

        return column(kind, geometry.value), column(np.int32, geometry.idle) > 0

    def add(self, keys: tuple[Any, ...], value: Any) -> bool:
        if self._editor.is_sealed:
            return self._edit(verbs.INSERT, keys, value)
        for side, key in enumerate(keys):
            words = key_words(self._table, key)
            for place, word in enumerate(words, STAGED_KEY // 8 + side * len(words)):
                self._words[place] = word
        number = self._editor.program.tables.index(self._table)
        entry = self._editor.library.function("add", 2)(self._memory.address, number)
        if entry:
            offset = entry - self._memory.address + self._geometry.value
            self._value.write(self._memory.view, offset, value)
        return entry != 0

    def put(self, keys: tuple[Any, ...], value: Any) -> bool:
        return self._edit(verbs.PUT, keys, value)

    def delete(self, key: Any) -> bool:
        return self._edit(verbs.DELETE, (key,), self._table._blank)

    def _edit(self, verb: int, keys: tuple[Any, ...], value: Any) -> bool:
        slot, outcome = slot_of(self._table, self._geometry, keys, value), ctypes.c_uint8()
        self._editor.edit(self._table, verb, ctypes.addressof(slot), 1, ctypes.addressof(outcome))
        return outcome.value <= verbs.DONE_TO_FLOW

    @property
    def _slot_count(self) -> int:
        return self._words[(self._geometry.header + SLOTS_USED) // 8] + 1

    def _live(self, slots: Iterable[int]) -> Iterator[Found]:
        geometry, idle_times = self._geometry, self._memory.view.cast("i")
        for slot in slots:
            entry = geometry.entries + slot * geometry.stride
            if idle_times[(entry + geometry.idle) // 4] > 0:
                firsts = (entry // 8 + side * geometry.key_words for side in range(geometry.sides))
                value = self._value.read(self._memory.view, entry + geometry.value)
                yield tuple(map(self._read_key, firsts)), value

    def _read_key(self, first: int) -> Any:
        return self._key.join(
            _stored(leaf, self._words[first + part.word] >> part.shift & (1 << leaf.width) - 1)
            for leaf, part in self._parts.items()
        )


def slot_of(table: ir.Table, geometry: Geometry, keys: tuple[Any, ...], value: Any) -> Any:
    """The words of an entry that never expires."""
    words = (word for key in keys for word in key_words(table, key))
    slot = (ctypes.c_uint64 * (geometry.stride // 8))(*words)
    layout_of(table._value).write(view := memoryview(slot).cast("B"), geometry.value, value)
    view.cast("i")[geometry.idle // 4] = FOREVER
    return slot


def key_words(table: ir.Table, key: Any) -> list[int]:
    parts = key_parts(table)
    words = [0] * (1 + max(part.word for part in parts.values()))
    for (leaf, part), number in zip(parts.items(), layout_of(table._key).split(key), strict=True):
        words[part.word] |= _stored(leaf, number) << part.shift
    return words


def _stored(leaf: Leaf, number: int) -> int:
    """A key's leaf as it is stored, and back again."""
    return int.from_bytes(number.to_bytes(leaf.size), "little") if is_swapped(leaf) else number
