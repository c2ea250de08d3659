"""Evaluating an expression. What has effects is written as statements, in P4's order."""

import re
from dataclasses import replace
from typing import Any

from dataplane.errors import did_you_mean
from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import calls, declarations, members, operators, scalars, storage
from dataplane.p4.translation.context import Context
from dataplane.p4.translation.types import BOOL, INT, MAX_WIDTH, STRING, Bits, Type, is_composite
from dataplane.p4.translation.values import Listed, Place, Scalar, Slice, Value

_NUMBER = re.compile(r"(?:(\d{1,9})([ws]))?(?:0([xXoOdDbB]))?([0-9a-fA-F_]{1,4000})")
_BASES = {"x": 16, "o": 8, "d": 10, "b": 2}


def evaluate(cx: Context, node: Node) -> Value:
    cx.move_to(node)
    parts: list[Any] = node.children
    match node.data:
        case "name" | "global_name":
            return _named(cx, parts[0], is_global=node.data == "global_name")
        case "number":
            return _number(cx, parts[0])
        case "string":
            return Scalar(STRING, "", parts[0][1:-1])
        case "member":
            return members.member(cx, evaluate(cx, parts[0]), parts[1])
        case "index":
            return members.element(cx, evaluate(cx, parts[0]), parts[1])
        case "slice" | "part":
            return _slice(cx, node)
        case "call":
            return calls.call(cx, node)
        case "specialised":
            return declarations.specialised(cx, parts[0], parts[1:])
        case "unary":
            return operators.unary(cx, parts[0], scalar(cx, parts[1]))
        case "binary":
            return _binary(cx, *parts)
        case "cast":
            kind, value = type_of(cx, parts[0]), storage.read(cx, evaluate(cx, parts[1]))
            is_scalar = isinstance(value, Scalar)
            return scalars.cast(cx, value, kind) if is_scalar else storage.coerce(cx, value, kind)
        case "choice":
            return _choice(cx, *parts)
        case "list":
            return _list(cx, parts)
        case "invalid" | "defaults":
            return Listed(
                (), is_invalid=node.data == "invalid", has_defaults=node.data == "defaults"
            )
    cx.refuse("a set of values can only be matched, by `select` or by a table's entries")


def scalar(cx: Context, node: Node) -> Scalar:
    return storage.scalar(cx, evaluate(cx, node))


def condition(cx: Context, node: Node) -> Scalar:
    return storage.scalar(cx, storage.coerce(cx, evaluate(cx, node), BOOL))


def integer(cx: Context, node: Node) -> int:
    return known(cx, evaluate(cx, node))


def known(cx: Context, given: Value) -> int:
    if not isinstance((value := storage.scalar(cx, given)).constant, int):
        cx.refuse("this needs a number that is known when the program is compiled")
    return scalars.number_of(value)


def type_of(cx: Context, node: Node) -> Type:
    if not isinstance(kind := evaluate(cx, node), Type):
        cx.refuse(f"`{cx.source.text_of(node)[:60]}` is not a type")
    return kind


def has_effects(nodes: list[Node]) -> bool:
    callees = (call.children[0] for node in nodes for call in node.find_data("call"))
    return any(each.data != "member" or each.children[1] != "isValid" for each in callees)


def in_order(cx: Context, nodes: list[Node]) -> list[Value]:
    """Their values, none of them changed by a later one's effects."""
    last = max((n for n, node in enumerate(nodes) if n and has_effects([node])), default=0)
    return [
        (storage.pinned if place < last else storage.read)(cx, evaluate(cx, node))
        for place, node in enumerate(nodes)
    ]


def _named(cx: Context, name: str, *, is_global: bool) -> Value:
    scope = cx.scope.program or cx.scope if is_global else cx.scope
    if (value := scope.find(name)) is None:
        hint = did_you_mean(name, scope.names())
        cx.refuse(f"`{name}` is not declared", hint * hint.startswith("Did"))
    return value


def _number(cx: Context, text: str) -> Scalar:
    try:
        width, sign, base, digits = _NUMBER.fullmatch(text).groups()  # type: ignore[union-attr]
        number = int(digits.replace("_", ""), _BASES[(base or "d").lower()])
    except (AttributeError, ValueError):
        cx.refuse(f"`{text[:60]}` is not a number")
    return scalars.constant(
        declarations.bits(cx, int(width), sign == "s") if width else INT, number
    )


def _slice(cx: Context, node: Node) -> Value:
    whole, first, second = evaluate(cx, node.children[0]), *node.children[1:]
    if node.data == "slice":
        low = scalars.constant(INT, integer(cx, second))
        width = integer(cx, first) - low.constant + 1
    else:
        low, width = scalars.pinned(cx, scalar(cx, first)), integer(cx, second)
    if not (isinstance(whole, Place | Slice) and isinstance(whole.type, Bits)):
        whole = scalars.underlying(storage.scalar(cx, whole))
    kind = Bits(MAX_WIDTH) if whole.type == INT and whole.constant is not None else whole.type
    if not isinstance(kind, Bits):
        cx.refuse(f"{kind} cannot be sliced")
    if width < (node.data == "slice") or not 0 <= (low.constant or 0) <= kind.width - width:
        cx.refuse(f"this slice is not within {whole.type}", "A slice is `[high:low]`.")
    if isinstance(whole, Scalar):
        return storage.slice_of(cx, whole, low, Bits(width))
    return Slice(Bits(width), whole, low)


def _binary(cx: Context, first: Node, op: str, second: Node) -> Scalar:
    if op in ("&&", "||"):
        return _logical(cx, first, "and" if op == "&&" else "or", second)
    left, right = in_order(cx, [first, second])
    if op in ("==", "!=") and not (isinstance(left, Scalar) and isinstance(right, Scalar)):
        equal = storage.are_equal(cx, left, right)
        return equal if op == "==" else operators.unary(cx, "!", equal)
    return operators.binary(cx, str(op), storage.scalar(cx, left), storage.scalar(cx, right))


def _logical(cx: Context, first: Node, op: str, second: Node) -> Scalar:
    left = condition(cx, first)
    with cx.aside() as lines:
        right = condition(cx, second)
    if not lines or left.constant == (op == "or"):
        return operators.all_of(cx, [left, right], op)
    result = cx.local("holds", left.code)
    with cx.block(f"if {'not ' * (op == 'or')}{result}"):
        cx.put(lines)
        cx.emit(f"{result} = {right.code}")
    return Scalar(BOOL, result)


def _choice(cx: Context, test: Node, *branches: Node) -> Value:
    holds, values, steps = condition(cx, test), [], []
    for branch in branches:
        with cx.aside() as lines:
            values.append(storage.read(cx, evaluate(cx, branch)))
        steps.append(lines)
    if are_scalars := all(isinstance(value, Scalar) for value in values):
        values = [*operators.alike(cx, *values, "?:")]  # type: ignore[call-arg]
    if holds.constant is not None:
        cx.put(steps[not holds.constant])
        return values[not holds.constant]
    if (kind := values[0].type or values[1].type) is None:
        cx.refuse("the type of these lists is not known", "Cast one of them.")
    if are_scalars and not any(steps):
        true, false, chosen = (scalars.grouped(each.code) for each in (*values, holds))
        return scalars.computed(cx, kind, f"{true} if {chosen} else {false}")
    result = (
        cx.variable("chosen", kind) if is_composite(kind) else Place(kind, cx.frame.names("chosen"))
    )
    for heading, lines, value in zip((f"if {holds.code}", "else"), steps, values, strict=True):
        with cx.block(heading):
            cx.put(lines)
            storage.assign(cx, result, value)
    return replace(result, is_writable=False)


def _list(cx: Context, items: list[Node]) -> Listed:
    has_defaults = bool(items) and items[-1].data == "defaults"
    items = items[: len(items) - has_defaults]
    names = tuple(str(item.children[0]) for item in items if item.data == "named")
    if len(names) not in (0, len(items)):
        cx.refuse("a list names all of its fields, or none")
    values = in_order(cx, [item.children[1] if names else item for item in items])
    return Listed(tuple(values), names, has_defaults=has_defaults)
