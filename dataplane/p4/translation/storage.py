"""Reading, converting, comparing and assigning values of any type."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from dataplane.errors import did_you_mean
from dataplane.p4.translation import operators, scalars
from dataplane.p4.translation.context import Context
from dataplane.p4.translation.scalars import constant
from dataplane.p4.translation.types import (
    BOOL,
    INT,
    Aggregate,
    Bits,
    ListOf,
    Stack,
    Type,
    bits_of,
    is_composite,
    is_header,
    takes_literals,
)
from dataplane.p4.translation.values import Listed, Place, Scalar, Slice, Value


def describe(value: Value) -> str:
    if isinstance(value, Type):
        return f"the type {value}"
    if isinstance(value, Listed) and value.type is None:
        return "a list"
    return str(getattr(value, "type", None) or "something that is no value")


def loaded(cx: Context, place: Place) -> Place:
    for stack, index, copy in place.selections:
        cx.emit(f"{stack}.load({index}, {copy})")
    return replace(place, selections=())


@contextmanager
def changing(cx: Context, place: Value) -> Iterator[Place]:
    if not isinstance(place, Place) or not place.is_writable:
        cx.refuse("this cannot be changed: it is a constant, an `in` parameter, or no variable")
    yield loaded(cx, place)
    for stack, index, copy in reversed(place.selections):
        cx.emit(f"{stack}.store({index}, {copy})")


def read(cx: Context, value: Value) -> Value:
    """An integer as a `Scalar`, and anything else as a `Place` without selections or a `Listed`."""
    if isinstance(value, Slice):
        return slice_of(cx, scalar(cx, value.whole), value.low, value.type)
    if isinstance(value, Place):
        place = loaded(cx, value)
        return place if is_composite(place.type) else scalars.computed(cx, place.type, place.code)
    if not isinstance(value, Scalar | Listed):
        cx.refuse(f"this needs a value, not {describe(value)}")
    return value


def scalar(cx: Context, value: Value) -> Scalar:
    if not isinstance(value := read(cx, value), Scalar):
        cx.refuse(f"this needs one integer or boolean, not {describe(value)}")
    return value


def slice_of(cx: Context, whole: Scalar, low: Scalar, kind: Type) -> Scalar:
    assert isinstance(kind, Bits)
    if low.constant is not None:
        return scalars.bits_at(cx, whole, low.constant, kind)
    return scalars.bits_at(cx, operators.binary(cx, ">>", scalars.as_bits(cx, whole), low), 0, kind)


def pinned(cx: Context, value: Value) -> Value:
    """As it is now, whatever changes later."""
    value = read(cx, value)
    if isinstance(value, Listed):
        return replace(value, items=tuple(pinned(cx, item) for item in value.items))
    return (
        scalars.pinned(cx, value) if isinstance(value, Scalar) else copy_of(cx, value, value.type)
    )


def copy_of(cx: Context, value: Value, kind: Type, hint: str = "copy") -> Place:
    assign(cx, copy := cx.variable(hint, kind), value)
    return copy


def whole(cx: Context, value: Value) -> Place:
    """A composite value as an object of its own."""
    value = read(cx, value)
    if not is_composite(value.type):
        cx.refuse(f"this needs a header, a stack or a struct, not {describe(value)}")
    is_object = isinstance(value, Place) and value.header is None
    return value if is_object else copy_of(cx, value, value.type)


def field(cx: Context, value: Place | Listed, name: str) -> Value:
    kind = value.type
    assert isinstance(kind, Aggregate)
    if name not in kind.fields:
        cx.refuse(f"{kind} has no field `{name}`", did_you_mean(name, kind.fields))
    if isinstance(value, Listed):
        return value.items[[*kind.fields].index(name)]
    code = f"{value.code}{'__' if value.header else '.'}{kind.attributes[name]}"
    header = value.header or (kind if is_header(kind) else None)
    return replace(value, type=kind.fields[name], code=code, header=header)


def parts(cx: Context, value: Place | Listed) -> list[Value]:
    kind = value.type
    if isinstance(value, Listed):
        return [*value.items]
    if isinstance(kind, Stack):
        return [
            replace(value, type=kind.element, code=f"{value.code}[{n}]") for n in range(kind.size)
        ]
    assert isinstance(kind, Aggregate)
    return [field(cx, value, name) for name in kind.fields]


def leaves(cx: Context, value: Value) -> list[Scalar]:
    value = read(cx, value)
    if isinstance(value, Scalar):
        return [value]
    return [leaf for part in parts(cx, value) for leaf in leaves(cx, part)]


def default_of(kind: Type) -> Value:
    if not isinstance(kind, Aggregate | Stack):
        return constant(kind, 0)
    kinds = [kind.element] * kind.size if isinstance(kind, Stack) else kind.fields.values()
    return Listed(tuple(map(default_of, kinds)), type=kind, is_invalid=_has_validity(kind))


def coerce(cx: Context, value: Value, kind: Type) -> Value:
    """Read, and converted as P4 does without a cast."""
    value = read(cx, value)
    if value.type == kind:
        return value
    if isinstance(value, Listed) and value.type is None:
        return _typed(cx, value, kind)
    if isinstance(value.type, Aggregate) and value.type.kind == "tuple" and is_composite(kind):
        return _typed(cx, Listed(tuple(parts(cx, value))), kind)
    if isinstance(value, Scalar):
        is_number = value.type == INT and takes_literals(kind)
        if is_number or scalars.underlying(value).type == kind:
            return scalars.cast(cx, value, kind)
        if kind == INT and isinstance(value.type, Bits) and value.constant is not None:
            return scalars.cast(cx, value, kind)
    can_cast = bits_of(kind) and bits_of(value.type)
    cx.refuse(
        f"this needs {kind}, not {describe(value)}", f"Cast it: `({kind}) value`." * bool(can_cast)
    )


def _has_validity(kind: Type) -> bool:
    return isinstance(kind, Aggregate) and kind.kind in ("header", "header_union")


def _typed(cx: Context, value: Listed, kind: Type) -> Value:
    if (value.is_invalid and _has_validity(kind)) or (value.has_defaults and not value.items):
        return default_of(kind)
    if isinstance(kind, ListOf) and not value.names:
        return Listed(tuple(coerce(cx, item, kind.element) for item in value.items))
    if isinstance(kind, Stack) and not value.names:
        kinds: dict[str, Type] = {str(place): kind.element for place in range(kind.size)}
    elif isinstance(kind, Aggregate) and kind.kind != "header_union" and not value.is_invalid:
        kinds = kind.fields
    else:
        cx.refuse(f"this needs {kind}, not a list")
    for name in value.names:
        if name not in kinds or value.names.count(name) > 1:
            cx.refuse(f"{kind} has no field `{name}`, or it is given twice")
    if len(value.items) > len(kinds) or (len(value.items) < len(kinds) and not value.has_defaults):
        cx.refuse(f"{kind} takes {len(kinds)} values, not {len(value.items)}")
    given = dict(zip(value.names or kinds, value.items, strict=False))
    items = (
        coerce(cx, given[n], own) if n in given else default_of(own) for n, own in kinds.items()
    )
    return Listed(tuple(items), type=kind)


def assign(cx: Context, target: Value, value: Value) -> None:
    if isinstance(target, Slice):
        _assign_bits(cx, target, coerce(cx, value, target.type))
        return
    if not isinstance(target, Place):
        cx.refuse("this cannot be assigned to")
    value = coerce(cx, value, target.type)
    if isinstance(value, Listed):
        # Its items may be read from the target.
        value = pinned(cx, value)
    with changing(cx, target) as place:
        _store(cx, place, value)


def _store(cx: Context, place: Place, value: Value) -> None:
    if isinstance(value, Scalar):
        if bits_of(place.type) != Bits(0):
            cx.emit(f"{place.code} = {value.code}")
            if place.header:
                place.header.writes.add(place.code.rpartition(".")[2])
    elif isinstance(value, Place) and not (place.header or value.header):
        cx.emit(f"{place.code}.assign({value.code})")
    elif isinstance(value, Listed) and value.is_invalid:
        cx.emit(f"{place.code}.{'set_invalid' if is_header(place.type) else 'clear'}()")
    else:
        if is_header(place.type):
            cx.emit(f"{place.code}.set_valid()")
        for own, given in zip(parts(cx, place), parts(cx, value), strict=True):
            _store(cx, own, read(cx, given))


def _assign_bits(cx: Context, target: Slice, value: Scalar) -> None:
    old = scalars.as_bits(cx, scalar(cx, target.whole))
    assert isinstance(old.type, Bits) and isinstance(target.type, Bits)
    mask = operators.binary(cx, "<<", constant(old.type, target.type.ones), target.low)
    kept = operators.binary(cx, "&", old, operators.unary(cx, "~", mask))
    new = operators.binary(cx, "<<", scalars.bits_at(cx, value, 0, old.type), target.low)
    assign(
        cx, target.whole, scalars.retyped(operators.binary(cx, "|", kept, new), target.whole.type)
    )


def validity(value: Place | Listed) -> Scalar:
    if isinstance(value, Listed):
        return constant(BOOL, not value.is_invalid)
    return Scalar(BOOL, f"{value.code}.valid")


def are_equal(cx: Context, left: Value, right: Value) -> Scalar:
    left, right = read(cx, left), read(cx, right)
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        return operators.binary(cx, "==", left, right)
    if kind := left.type or right.type:
        left, right = coerce(cx, left, kind), coerce(cx, right, kind)
    elif len(left.items) != len(right.items) or left.names != right.names:
        cx.refuse("these lists have different fields")
    pairs = zip(parts(cx, left), parts(cx, right), strict=True)
    same = operators.all_of(cx, [are_equal(cx, *pair) for pair in pairs])
    if not is_header(kind):
        return same
    is_invalid = operators.unary(cx, "!", validity(left))
    agree = operators.binary(cx, "==", validity(left), validity(right))
    return operators.all_of(cx, [agree, operators.all_of(cx, [is_invalid, same], "or")])
