"""Moving values in and out of typed storage, a leaf at a time."""

from collections.abc import Iterator
from typing import Any

from dataplane.compiler import ir
from dataplane.compiler.frontend import arithmetic
from dataplane.compiler.frontend.scope import Scope
from dataplane.compiler.frontend.values import (
    Entry,
    Maybe,
    Struct,
    Value,
    Wide,
    describe,
    is_static,
    record_kind,
)
from dataplane.compiler.sources import Location
from dataplane.language.bits import Bits, index
from dataplane.language.layout import Leaf, layout_of
from dataplane.language.records import Kind, Record, convert

_NOWHERE = Location(index.__code__.co_filename, index.__code__.co_firstlineno)


def coerce(scope: Scope, kind: Kind, value: Value) -> Value:
    """`value` as it is once stored in a place of type `kind`."""
    if is_static(value):
        return scope.fold(convert, kind, value)
    if isinstance(kind, Bits):
        wrapped = arithmetic.binary(scope, "&", value, kind(-1))
        return arithmetic.binary(scope, "min", wrapped, kind.limit - 1) if kind.limit else wrapped
    if isinstance(value, Maybe):
        arithmetic.require_integer(scope, value)
    if record_kind(value) is not kind:
        scope.refuse(f"expected a `{kind.__name__}`, not {describe(value)}")
    return as_struct(value)


def make_record(scope: Scope, kind: type[Record], values: Any, named: dict[str, Any]) -> Value:
    if kind.__init__ is not Record.__init__:
        scope.refuse(f"`{kind.__name__}` has its own `__init__`", "Give its fields defaults.")
    given = scope.fold(kind._bind, tuple(values), named)
    fields = {name: coerce(scope, field, given[name]) for name, field in kind._fields.items()}
    return kind(**fields) if all(map(is_static, fields.values())) else Struct(kind, fields)


def as_struct(record: Value) -> Struct:
    if isinstance(record, Struct):
        return record
    if isinstance(record, Entry):
        fields = {name: read_field(record, name) for name in record.kind._fields}
        return Struct(record.kind, fields)
    return Struct(type(record), {name: getattr(record, name) for name in record._fields})


def to_leaves(scope: Scope, kind: Kind, value: Value) -> list[ir.Expr]:
    return list(_leaves(scope, kind, coerce(scope, kind, value)))


def _leaves(scope: Scope, kind: Kind, value: Value) -> Iterator[ir.Expr]:
    if not isinstance(kind, Bits):
        for name, field in as_struct(value).fields.items():
            yield from _leaves(scope, kind._fields[name], field)
    elif kind.width > 64:
        wide = arithmetic.widen(scope, value)
        yield from (wide.high, wide.low)
    else:
        yield arithmetic.word(scope, value)


def from_leaves(kind: Kind, leaves: Iterator[ir.Expr]) -> Value:
    if isinstance(kind, Bits) and 0 < kind.limit <= kind(-1):
        # The API may have written anything that fits the width.
        return ir.Binary("min", next(leaves), ir.Const(kind.limit - 1), _NOWHERE)
    if isinstance(kind, Bits):
        return Wide(next(leaves), next(leaves)) if kind.width > 64 else next(leaves)
    return Struct(kind, {name: from_leaves(field, leaves) for name, field in kind._fields.items()})


def field_leaves(kind: type[Record], name: str) -> list[Leaf]:
    return [leaf for leaf in layout_of(kind).leaves if leaf.name.partition(".")[0] == name]


def read_field(entry: Entry, name: str) -> Value:
    leaves = field_leaves(entry.kind, name)
    reads = (ir.ReadEntry(entry.table, entry.handle, leaf) for leaf in leaves)
    return from_leaves(entry.kind._fields[name], reads)


def write_field(scope: Scope, entry: Entry, name: str, value: Value) -> None:
    values = to_leaves(scope, entry.kind._fields[name], value)
    if len(values) > 1:
        values = list(scope.pin(tuple(values), name))
    leaves = field_leaves(entry.kind, name)
    scope.emit(ir.WriteEntry(scope.at, entry.table, entry.handle, leaves, values))
