"""Where paths meet: one value that can stand for the value on each of them."""

from dataplane.compiler import ir
from dataplane.compiler.frontend import arithmetic
from dataplane.compiler.frontend.scope import Exit, Names, Scope
from dataplane.compiler.frontend.storage import as_struct
from dataplane.compiler.frontend.values import (
    Decision,
    Entry,
    Maybe,
    Struct,
    Unusable,
    Value,
    Wide,
    describe,
    is_integer,
    is_static,
    parts,
    record_kind,
    shape,
)
from dataplane.language.verdicts import Verdict


class MismatchError(Exception):
    """The values have no common form."""

    remedy = "Give it one type on every path, or do the work inside each branch."


def common_form(values: list[Value], hint: str) -> Value:
    """A value made of new variables, which can take each of `values`."""
    first = values[0]
    if all(is_static(value) and shape(value) == shape(first) for value in values):
        return first
    if any(value is None or isinstance(value, Maybe) for value in values):
        present = [v.value if isinstance(v, Maybe) else v for v in values if v is not None]
        return Maybe(ir.Var(f"has_{hint}"), common_form(present, hint))
    if all(map(is_integer, values)):
        if any(map(arithmetic.is_wide, values)):
            return Wide(ir.Var(f"{hint}_high"), ir.Var(f"{hint}_low"))
        return ir.Var(hint)
    if all(isinstance(value, Verdict | Decision) for value in values):
        return Decision(ir.Var("verdict"))
    if all(isinstance(value, Entry) and value.table is first.table for value in values):
        return Entry(first.table, ir.Var(hint))
    if all(isinstance(value, tuple) and len(value) == len(first) for value in values):
        return tuple(common_form(list(column), hint) for column in zip(*values, strict=True))
    kind = record_kind(first)
    if kind and all(record_kind(v) is kind and not isinstance(v, Entry) for v in values):
        structs = [as_struct(value).fields for value in values]
        fields = {name: common_form([s[name] for s in structs], name) for name in kind._fields}
        return Struct(kind, fields)
    kinds = list(dict.fromkeys(map(describe, values)))
    if len(kinds) == 1:
        raise MismatchError(f"{kinds[0]} on one path and a different one on another")
    raise MismatchError(f"{kinds[0]} on one path and {kinds[1]} on another")


def fill(scope: Scope, form: Value, value: Value) -> list[ir.Expr]:
    """What each of a common form's variables must be, for it to equal `value`."""
    match form:
        case ir.Expr():
            return [arithmetic.word(scope, value)]
        case Wide():
            return parts(arithmetic.widen(scope, value))
        case Decision():
            return parts(value) or [scope.verdict_code(value)]
        case Entry():
            return parts(value)
        case Maybe() if value is None:
            return [ir.Const(0) for _ in parts(form)]
        case Maybe() if isinstance(value, Maybe):
            return [value.present, *fill(scope, form.value, value.value)]
        case Maybe():
            return [ir.Const(1), *fill(scope, form.value, value)]
        case Struct():
            return fill(scope, tuple(form.fields.values()), tuple(as_struct(value).fields.values()))
        case tuple():
            return [part for pair in zip(form, value, strict=True) for part in fill(scope, *pair)]
    return []


def assign_forms(scope: Scope, way: Exit, forms: Names) -> None:
    """At the end of one path, give the common forms the values that the names have there."""
    targets, values = [], []
    for name, form in forms.items():
        for target, value in zip(parts(form), fill(scope, form, way.names.get(name)), strict=True):
            if target is not value:
                assert isinstance(target, ir.Var)
                targets.append(target)
                values.append(value)
    if targets:
        way.block.append(ir.Assign(scope.at, targets, values))


def form_of_name(name: str, ways: list[Exit]) -> Value:
    if any(name not in way.names for way in ways):
        return Unusable(f"`{name}` is not set on every path to here", "Give it a value first.")
    values = [way.names[name] for way in ways]
    for value in values:
        if isinstance(value, Unusable):
            return value
    try:
        return common_form(values, name)
    except MismatchError as mismatch:
        return Unusable(f"`{name}` is {mismatch}", mismatch.remedy)


def merge(scope: Scope, ways: list[Exit], before: Names) -> Names | None:
    """The variables after the paths that began with `before` have met again."""
    if len(ways) < 2:
        return ways[0].names if ways else None
    merged, forms = {}, {}
    for name in dict.fromkeys(name for way in ways for name in way.names):
        values = [way.names.get(name, way) for way in ways]
        old = before.get(name)
        if all(value is values[0] for value in values):
            merged[name] = values[0]
        elif isinstance(old, Maybe) and all(v is old or v is old.value for v in values):
            # Only what is known about it differs.
            merged[name] = old
        else:
            forms[name] = form_of_name(name, ways)
    for way in ways:
        assign_forms(scope, way, forms)
    return merged | forms
