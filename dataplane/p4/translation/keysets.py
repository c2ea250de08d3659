"""Sets of values, as `select` and a table's entries write them."""

from lark import Tree

from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import expressions, naming, operators, scalars, storage
from dataplane.p4.translation.context import Context
from dataplane.p4.translation.types import (
    BOOL,
    DONT_CARE,
    INT,
    Aggregate,
    Bits,
    Type,
    bits_of,
    flat_fields,
)
from dataplane.p4.translation.values import Instance, Listed, Scalar, Value

#: The match kinds that take `_`.
_OPEN = ("ternary", "lpm", "range", "optional")


def subjects(cx: Context, nodes: list[Node]) -> list[Scalar]:
    values = [
        leaf for value in expressions.in_order(cx, nodes) for leaf in storage.leaves(cx, value)
    ]
    return [scalars.pinned(cx, value, "selected") for value in values]


def _columns(cx: Context, node: Node, count: int) -> list[Value]:
    """A pattern for each value. It is a mask's or a range's node, or else evaluated."""
    columns: list[Value] = []
    for each in node.children if node.data == "patterns" else [node]:
        value = each if each.data in ("mask", "range") else expressions.evaluate(cx, each)
        columns += _flat(value)
    if columns == [DONT_CARE] or (len(columns) == 1 and isinstance(columns[0], Instance)):
        return columns if columns[0] != DONT_CARE else columns * count
    if len(columns) != count:
        cx.refuse(f"this has {len(columns)} values, where {count} are matched")
    return columns


def _flat(value: Value) -> list[Value]:
    return (
        [leaf for item in value.items for leaf in _flat(item)]
        if isinstance(value, Listed)
        else [value]
    )


def _typed(cx: Context, given: Value, kind: Type) -> Scalar:
    value = storage.scalar(cx, given)
    is_enum_of_it = scalars.underlying(Scalar(kind, "")).type == value.type
    if is_enum_of_it or (value.type == INT and kind != BOOL):
        return scalars.cast(cx, value, kind)
    return storage.scalar(cx, storage.coerce(cx, value, kind))


def _ends(cx: Context, node: Node, kind: Type) -> list[Scalar]:
    bits = bits_of(kind)
    ends = (_typed(cx, expressions.evaluate(cx, each), kind) for each in node.children)
    return [scalars.retyped(end, bits) if bits else end for end in ends]


def matches(cx: Context, values: list[Scalar], node: Node) -> Scalar:
    columns = _columns(cx, node, len(values))
    if len(columns) == 1 and isinstance(columns[0], Instance):
        return _is_in_set(cx, columns[0], values)
    return operators.all_of(cx, [_matches(cx, *pair) for pair in zip(values, columns, strict=True)])


def _matches(cx: Context, value: Scalar, pattern: Value) -> Scalar:
    if isinstance(pattern, Instance):
        return _is_in_set(cx, pattern, [value])
    if not isinstance(pattern, Tree):
        if pattern == DONT_CARE:
            return scalars.constant(BOOL, True)
        return operators.binary(cx, "==", value, _typed(cx, pattern, value.type))
    first, second = _ends(cx, pattern, value.type)
    value = scalars.retyped(value, first.type)
    if pattern.data == "range":
        return operators.between(cx, value, first, second)
    return operators.binary(
        cx, "==", *(operators.binary(cx, "&", each, second) for each in (value, first))
    )


def _is_in_set(cx: Context, instance: Instance, values: list[Scalar]) -> Scalar:
    if instance.type.kind != "value_set":
        cx.refuse(f"{instance.type} is no value_set")
    kind = instance.type.arguments[0]
    kinds = flat_fields(kind)
    if [*map(bits_of, kinds.values())] != [bits_of(value.type) for value in values]:
        cx.refuse(f"`{instance.name}` holds {kind}, which is not what is selected on")

    def make() -> str:
        nodes, fields = kind.field_nodes() if isinstance(kind, Aggregate) else {}, []
        for name, own in kinds.items():
            given = naming.arguments_of(cx, nodes[name], "match") if name in nodes else None
            match = getattr(given[0], "constant", None) if given else "exact"
            if match not in ("exact", "ternary", "lpm", "range", "optional"):
                cx.refuse("`@match` takes a match kind")
            fields.append(naming.field(cx, name, own, nodes.get(name), match))
        size = max(expressions.known(cx, instance.arguments["size"]), 1)
        parts = [
            repr(instance.name),
            f"[{', '.join(fields)}]",
            str(size),
            *naming.keywords(cx, instance.node),
        ]
        return f"p4.ValueSet({', '.join(parts)})"

    key = ", ".join(scalars.to_field(cx, value) for value in values)
    return Scalar(BOOL, f"{cx.attribute(instance.path, instance.name, make)}.has({key})")


def constant_match(cx: Context, node: Node, keys: list[tuple[Type, str]]) -> list[tuple[int, int]]:
    """For an entry: each key's range, or its value and mask."""
    pairs = []
    for pattern, (kind, match) in zip(_columns(cx, node, len(keys)), keys, strict=False):
        ones = (bits_of(kind) or Bits(0)).ones
        form = (
            str(pattern.data)
            if isinstance(pattern, Tree)
            else "any"
            if pattern == DONT_CARE
            else ""
        )
        if form and match not in {"mask": ("ternary", "lpm"), "range": ("range",)}.get(form, _OPEN):
            cx.refuse(f"a key that is matched by `{match}` cannot have this pattern")
        ends = (
            []
            if form == "any"
            else _ends(cx, pattern, kind)
            if form
            else [_typed(cx, pattern, kind)]
        )
        numbers = [expressions.known(cx, end) & ones for end in ends]
        if match == "range":
            pairs.append((numbers[0], numbers[-1]) if numbers else (0, ones))
        else:
            value, mask = (*numbers, ones)[:2] if numbers else (0, 0)
            if match == "lpm" and (free := ones - mask) & free + 1:
                cx.refuse("the mask of an `lpm` key must be a prefix")
            pairs.append((value & mask, mask))
    return pairs
