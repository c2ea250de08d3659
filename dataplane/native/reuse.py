"""Reusing a function's LLVM IR. Most of an NF's functions do not change with its settings."""

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from dataplane.native import cache

_SECTION = "functions"


def visible_to(function: FunctionType) -> list[Any]:
    """The globals and the enclosing variables that it names."""
    found = [function.__globals__.get(name) for name in function.__code__.co_names]
    return found + [cell.cell_contents for cell in function.__closure__ or ()]


def lowered(
    function: FunctionType, symbols: Mapping[Any, str], environment: str, lower: Callable[[], str]
) -> str:
    """`symbols` names every marked function. They differ between modules, so the cache has none."""
    code, visible = function.__code__, visible_to(function)
    named = dict.fromkeys([function, *filter(_is_marked, visible)])
    blanks = [(f'@"{symbols[each]}"', f'@"#{number}"') for number, each in enumerate(named)]
    seen = [(list(named).index(v), _interface(v)) if _is_marked(v) else _value(v) for v in visible]
    # Attributes are read by name, and only they have no value among the globals.
    fields = [name for name in code.co_names if name not in function.__globals__]
    shape = _interface(function), code.co_code, code.co_consts, code.co_varnames, fields, seen
    key = cache.key_for(environment, repr(shape))
    if (stored := cache.read(key, _SECTION)) is None:
        text = lower()
        cache.write(key, _replaced(text, blanks).encode(), _SECTION)
        return text
    return _replaced(stored.decode(), [(blank, symbol) for symbol, blank in blanks])


def trim() -> None:
    cache.trim(_SECTION, 16 * cache.MAX_FILES)


def _is_marked(value: Any) -> bool:
    return hasattr(value, "llvm_attributes")


def _interface(function: Any) -> object:
    count = function.__code__.co_argcount
    kinds = [
        function.__annotations__.get(name, int) for name in function.__code__.co_varnames[:count]
    ]
    return kinds, function.__annotations__.get("return", int), function.llvm_attributes


def _value(value: Any) -> object:
    """An intrinsic is known by what it was made from, which `environment` covers."""
    if isinstance(value, FunctionType):
        return value.__qualname__, [str(cell.cell_contents) for cell in value.__closure__ or ()]
    return value


def _replaced(text: str, pairs: list[tuple[str, str]]) -> str:
    for old, new in pairs:
        text = text.replace(old, new)
    return text
