"""What a Python expression stands for while it is compiled.

An integer that is known only at run time is an `ir.Expr`, and the classes here group several.
Tuples may hold these. Any other object is itself, known at compile time.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeAlias

from dataplane.compiler import ir
from dataplane.language.records import Record
from dataplane.language.verdicts import Verdict

Value: TypeAlias = Any


@dataclass(eq=False)
class Wide:
    """An unsigned integer of 128 bits."""

    high: ir.Expr
    low: ir.Expr


@dataclass(eq=False)
class Struct:
    """A record's value."""

    kind: type[Record]
    fields: dict[str, Value]


@dataclass(eq=False)
class Entry:
    """A record that lives in a table."""

    table: ir.Table
    handle: ir.Expr

    @property
    def kind(self) -> type[Record]:
        return self.table._value  # type: ignore[return-value]


@dataclass(eq=False)
class Maybe:
    """`value` if `present` is not 0, and otherwise None."""

    present: ir.Expr
    value: Value


@dataclass(eq=False)
class Decision:
    """A verdict."""

    code: ir.Expr


@dataclass(eq=False)
class Method:
    function: Callable[..., Any]
    receiver: Value


@dataclass(eq=False)
class Unusable:
    """A variable whose value depends on the path in a way that the IR cannot express."""

    problem: str
    remedy: str


def rebuild(value: Value, replace: Callable[[ir.Expr], ir.Expr]) -> Value:
    """A value of the same shape, with each of its expressions replaced."""
    match value:
        case ir.Expr():
            return replace(value)
        case Wide():
            return Wide(replace(value.high), replace(value.low))
        case Struct():
            fields = {name: rebuild(field, replace) for name, field in value.fields.items()}
            return Struct(value.kind, fields)
        case Entry():
            return Entry(value.table, replace(value.handle))
        case Maybe():
            return Maybe(replace(value.present), rebuild(value.value, replace))
        case Decision():
            return Decision(replace(value.code))
        case Method():
            return Method(value.function, rebuild(value.receiver, replace))
        case tuple() if not is_static(value):
            return tuple(rebuild(item, replace) for item in value)
    return value


def parts(value: Value) -> list[ir.Expr]:
    """A value's expressions, in the order in which `rebuild` meets them."""
    found: list[ir.Expr] = []

    def note(expression: ir.Expr) -> ir.Expr:
        found.append(expression)
        return expression

    rebuild(value, note)
    return found


def with_parts(value: Value, replacements: Iterator[ir.Expr]) -> Value:
    return rebuild(value, lambda _: next(replacements))


def is_static(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(map(is_static, value))
    return not isinstance(value, ir.Expr | Wide | Struct | Entry | Maybe | Decision | Method)


def is_integer(value: Value) -> bool:
    return isinstance(value, int | ir.Expr | Wide)


def record_kind(value: Value) -> type[Record] | None:
    if isinstance(value, Struct | Entry):
        return value.kind
    return type(value) if isinstance(value, Record) else None


def shape(value: Value) -> object:
    """A key, equal for two values if the code compiled for one serves for the other."""
    match value:
        case ir.Expr():
            return ir.Expr
        case Wide() | Decision():
            return type(value)
        case Struct():
            return Struct, value.kind, *map(shape, value.fields.values())
        case Entry():
            return Entry, id(value.table)
        case Maybe():
            return Maybe, shape(value.value)
        case Method():
            return Method, value.function, shape(value.receiver)
        case tuple():
            return tuple, *map(shape, value)
        case int() | float() | str() | range() | Record() | Verdict() | FunctionType() | None:
            return type(value), value
    return _Identity(value)


class _Identity:
    """Compares as the object's identity, and keeps it alive so that no other can take that."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def describe(value: Value) -> str:
    """A value's type, for an error message."""
    match value:
        case None:
            return "None"
        case int() | ir.Expr():
            return "an integer"
        case Wide():
            return "a 128-bit integer"
        case Struct():
            return f"a `{value.kind.__name__}`"
        case Entry():
            return f"a table's `{value.kind.__name__}` entry"
        case Maybe():
            return f"{describe(value.value)} or None"
        case Decision() | Verdict():
            return "a verdict"
        case Method() | FunctionType():
            return "a function"
        case tuple():
            return f"a tuple of {len(value)}"
    return f"a `{type(value).__name__}`"
