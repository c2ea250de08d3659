"""Reading and writing attributes, by Python's own rules for descriptors."""

import sys
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, NoReturn

from dataplane.compiler import ir
from dataplane.compiler.frontend import arithmetic, calls, storage
from dataplane.compiler.frontend.scope import Scope
from dataplane.compiler.frontend.values import (
    Decision,
    Entry,
    Maybe,
    Method,
    Struct,
    Value,
    describe,
    is_static,
    record_kind,
)
from dataplane.compiler.observations import MISSING
from dataplane.errors import did_you_mean
from dataplane.language.packets.header import Field, WideField
from dataplane.language.packets.parts import Cell, Part
from dataplane.language.state.base import State


@dataclass
class Super:
    """What `super()` gives: `receiver`, as the classes after `skipped` see it."""

    skipped: type
    receiver: Value


def read(scope: Scope, owner: Value, name: str) -> Value:
    if isinstance(owner, Super):
        classes = _class_of(owner.receiver).__mro__
        found = scope.compilation.observed.inherited(
            classes[classes.index(owner.skipped) + 1 :], name
        )
        return _bind(scope, owner.receiver, name, found)
    _check_access(scope, owner, name)
    if isinstance(owner, Struct) and name in owner.fields:
        return owner.fields[name]
    if isinstance(owner, Entry) and name in owner.kind._fields:
        return storage.read_field(owner, name)
    if isinstance(owner, Decision) and name in ("forwarded", "dropped"):
        return arithmetic.compare(scope, "<=" if name == "forwarded" else ">", owner.code, 0)
    if isinstance(owner, Decision) and name == "_way":
        return arithmetic.binary(scope, "max", arithmetic.binary(scope, "-", 0, owner.code), 0)
    if isinstance(owner, ir.Expr) and name == "bit_length":
        return Method(int.bit_length, owner)
    if not is_static(owner) and not record_kind(owner):
        scope.refuse(f"{describe(owner)} has no attribute `{name}`")
    return _bind(scope, owner, name, find(scope, owner, name))


def write(scope: Scope, owner: Value, name: str, value: Value) -> None:
    _check_access(scope, owner, name)
    found = find(scope, owner, name)
    if isinstance(owner, Entry) and name in owner.kind._fields:
        storage.write_field(scope, owner, name, value)
    elif isinstance(found, Cell) and (
        scope.trusted or found.is_public or not _is_library(found.owner)
    ):
        stored = arithmetic.word(scope, arithmetic.binary(scope, "&", value, found.kind(-1)))
        scope.emit(ir.SetCell(scope.at, scope.compilation.cell(owner, found), stored))
    elif isinstance(found, Field | WideField):
        arithmetic.require_integer(scope, value)
        calls.call(scope, found.__set__, [owner, value])
    elif isinstance(found, property) and found.fset and not record_kind(owner):
        calls.call(scope, found.fset, [owner, value])
    else:
        _refuse_write(scope, owner, name)


def find(scope: Scope, owner: Value, name: str) -> Any:
    """What the owner's class has under this name."""
    return scope.compilation.observed.inherited(_class_of(owner).__mro__, name)


def is_foreign(function: Any) -> bool:
    """Whether this is the standard library's code, which is run rather than compiled."""
    module = getattr(function, "__module__", None) or "builtins"
    return module.partition(".")[0] in sys.stdlib_module_names


def _bind(scope: Scope, owner: Value, name: str, found: Any) -> Value:
    if isinstance(found, Cell):
        return ir.ReadCell(scope.compilation.cell(owner, found))
    if isinstance(found, Field | WideField):
        return calls.call(scope, found.__get__, [owner])
    if isinstance(found, property) and not is_foreign(found.fget):
        return calls.call(scope, found.fget, [owner])
    if not is_static(owner):
        if found is MISSING:
            _refuse_unknown(scope, owner, name)
        if isinstance(found, FunctionType):
            return Method(found, owner)
        owner = owner.kind
    value = scope.attempt(scope.compilation.observed.attribute, owner, name)
    if isinstance(found, FunctionType) and name not in getattr(owner, "__dict__", ()):
        return MethodType(found, owner)
    if value is MISSING:
        _refuse_unknown(scope, owner, name)
    return value


def _check_access(scope: Scope, owner: Value, name: str) -> None:
    if isinstance(owner, Maybe):
        scope.refuse(
            f"this may be None, which has no `{name}`",
            "Keep it in a variable, and test that first: `if entry is None: ...`",
        )
    if name.startswith("_") and not scope.trusted and isinstance(owner, Part | State):
        own = (cls for cls in type(owner).__mro__ if not _is_library(cls))
        if _is_library(type(owner)) or (
            isinstance(owner, Part) and not any(name in vars(cls) for cls in own)
        ):
            scope.refuse(f"`{name}` is private to the language")


def _refuse_write(scope: Scope, owner: Value, name: str) -> NoReturn:
    if name not in _attribute_names(owner) and (record_kind(owner) or isinstance(owner, Part)):
        _refuse_unknown(scope, owner, name)
    if kind := record_kind(owner):
        scope.refuse(
            f"this `{kind.__name__}` is a value, and cannot be changed",
            "Only a table's entry changes in place. Build a new record instead.",
        )
    if isinstance(owner, Part):
        scope.refuse(f"`{name}` is read-only", "Write to a header's field instead.")
    scope.refuse(
        f"`{name}` cannot be set while packets are processed",
        "Keep what changes in a Register, a Counter or a Table.",
    )


def _refuse_unknown(scope: Scope, owner: Value, name: str) -> NoReturn:
    hint = did_you_mean(name, _attribute_names(owner))
    scope.refuse(f"{describe(owner)} has no attribute `{name}`", hint if owner is not None else "")


def _attribute_names(owner: Value) -> set[str]:
    kind = record_kind(owner)
    names = [*kind._fields, *dir(kind)] if kind else dir(owner)
    return {name for name in names if not name.startswith(("_", "model_"))}


def _class_of(value: Value) -> type:
    return record_kind(value) or type(value)


def _is_library(cls: type) -> bool:
    return cls.__module__.startswith("dataplane.language.")
