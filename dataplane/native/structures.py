"""Structures of words that Python and compiled code share."""

import ctypes
from collections import namedtuple
from typing import Any

WORD = ctypes.c_int64


def words(names: str) -> list[tuple[str, Any]]:
    return [(name, WORD) for name in names.split()]


def offsets_of(structure: Any) -> Any:
    """Each field's offset, and the whole `size`, in a form that compiled code folds."""
    offsets = {field[0]: getattr(structure, field[0]).offset for field in structure._fields_}
    offsets["size"] = ctypes.sizeof(structure)
    return namedtuple(structure.__name__, offsets)(**offsets)
