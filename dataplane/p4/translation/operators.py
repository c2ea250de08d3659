"""P4's operators on integers and booleans."""

import operator
from collections.abc import Callable

from dataplane.p4.translation.context import Context
from dataplane.p4.translation.scalars import (
    bits_at,
    cast,
    computed,
    constant,
    grouped,
    number_of,
    pinned,
    retyped,
    signed,
    underlying,
    wrapped,
)
from dataplane.p4.translation.types import (
    BOOL,
    INT,
    MAX_WIDTH,
    STRING,
    Bits,
    Varbit,
    is_wide,
    takes_literals,
)
from dataplane.p4.translation.values import Scalar

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "|+|": operator.add,
    "|-|": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
_SATURATING = {"|+|": "saturating_add", "|-|": "saturating_subtract"}
#: Of a constant without a width.
_MOST_BITS = 8 * MAX_WIDTH


def unary(cx: Context, op: str, value: Scalar) -> Scalar:
    value = underlying(value)
    if op == "!" and value.type == BOOL:
        is_known = value.constant is not None
        return (
            constant(BOOL, not value.constant)
            if is_known
            else Scalar(BOOL, f"not {grouped(value.code)}")
        )
    if op == "~" and isinstance(value.type, Bits):
        return binary(cx, "^", value, constant(value.type, -1))
    if op in "+-" and (value.type == INT or isinstance(value.type, Bits)):
        return value if op == "+" else binary(cx, "-", constant(value.type, 0), value)
    cx.refuse(f"`{op}` does not work on {value.type}")


def binary(cx: Context, op: str, left: Scalar, right: Scalar) -> Scalar:
    if op in ("<<", ">>"):
        return _shift(cx, op, underlying(left), underlying(right))
    if op == "++":
        return _concatenate(cx, underlying(left), underlying(right))
    if op in ("==", "!="):
        return _equal(cx, *alike(cx, left, right, op), op)
    left, right = alike(cx, underlying(left), underlying(right), op)
    kind, is_known = left.type, None not in (left.constant, right.constant)
    if not (isinstance(kind, Bits) or (kind == INT and is_known and op not in _SATURATING)):
        cx.refuse(f"`{op}` does not work on {kind}", "Cast it to a width." * (kind == INT))
    if op in ("/", "%"):
        if right.constant == 0:
            cx.refuse("this divides by zero")
        if kind.is_signed if isinstance(kind, Bits) else min(left.constant, right.constant) < 0:
            cx.refuse(f"`{op}` does not work on signed numbers")
    if is_known:
        return _folded(cx, op, left, right)
    assert isinstance(kind, Bits)
    return (_on_words if kind.width > 64 else _on_word)(cx, op, kind, left, right)


def alike(cx: Context, left: Scalar, right: Scalar, op: str) -> tuple[Scalar, Scalar]:
    """With one type, by the casts that P4 makes itself."""
    if left.type != right.type:
        left, right = underlying(left), underlying(right)
    if left.type == INT and takes_literals(right.type):
        left = cast(cx, left, right.type)
    elif right.type == INT and takes_literals(left.type):
        right = cast(cx, right, left.type)
    if left.type != right.type:
        cx.refuse(f"`{op}` needs one type, not {left.type} and {right.type}", "Cast one of them.")
    return left, right


def _equal(cx: Context, left: Scalar, right: Scalar, op: str) -> Scalar:
    if None not in (left.constant, right.constant):
        return constant(BOOL, (left.constant == right.constant) == (op == "=="))
    if isinstance(left.type, Varbit):
        code = f"phv.are_equal({left.code}, {right.code}, {left.type.width})"
        return computed(cx, BOOL, "not " * (op == "!=") + code)
    return computed(cx, BOOL, f"{grouped(left.code)} {op} {grouped(right.code)}")


def _folded(cx: Context, op: str, left: Scalar, right: Scalar) -> Scalar:
    kind, a, b = left.type, number_of(left), number_of(right)
    if op in _ORDERS:
        return constant(BOOL, _ORDERS[op](a, b))
    result = _ARITHMETIC[op](a, b)
    if op in _SATURATING and isinstance(kind, Bits):
        least = -(kind.ones + 1 >> 1) * kind.is_signed
        result = min(max(result, least), least + kind.ones)
    if result.bit_length() > _MOST_BITS:
        cx.refuse(f"a constant has at most {_MOST_BITS:,} bits")
    return constant(kind, result)


def _on_word(cx: Context, op: str, kind: Bits, left: Scalar, right: Scalar) -> Scalar:
    a, b = grouped(left.code), grouped(right.code)
    if op in _ORDERS:
        return computed(cx, BOOL, f"{signed(left)} {op} {signed(right)}")
    if op in _SATURATING:
        function = "signed_" * kind.is_signed + _SATURATING[op]
        return computed(cx, kind, f"p4.{function}({left.code}, {right.code}, {kind.width})")
    if op in ("/", "%"):
        divisor = b if right.constant else f"max({right.code}, 1)"
        return computed(cx, kind, f"{a} {op.replace('/', '//')} {divisor}")
    return (computed if op in "&|^" else wrapped)(cx, kind, f"{a} {op} {b}")


def _on_words(cx: Context, op: str, kind: Bits, left: Scalar, right: Scalar) -> Scalar:
    if op in _ORDERS:
        if kind.is_signed:
            top = constant(kind, 1 << kind.width - 1)
            left, right = (binary(cx, "^", each, top) for each in (left, right))
        first, second = (left, right) if op in ("<", ">=") else (right, left)
        return computed(
            cx, BOOL, "not " * ("=" in op) + f"wide.is_less({first.code}, {second.code})"
        )
    if op in ("&", "|", "^"):
        return computed(cx, kind, f'wide.bitwise("{op}", {left.code}, {right.code})')
    if op not in ("+", "-"):
        cx.unsupported(f"`{op}` on more than 64 bits")
    return computed(cx, kind, f"wide.add({left.code}, {right.code}, {kind.width}, {op}1)")


def _shift(cx: Context, op: str, value: Scalar, count: Scalar) -> Scalar:
    kind, is_known = value.type, count.constant is not None
    is_unsigned = isinstance(count.type, Bits) and not count.type.is_signed
    if not (is_unsigned or (count.type == INT and is_known and count.constant >= 0)):
        cx.refuse("a shift's count must be unsigned")
    if kind == INT and is_known and value.constant is not None:
        if op == "<<" and count.constant + value.constant.bit_length() > _MOST_BITS:
            cx.refuse(f"a constant has at most {_MOST_BITS:,} bits")
        return constant(
            INT,
            value.constant << count.constant if op == "<<" else value.constant >> count.constant,
        )
    if not isinstance(kind, Bits):
        cx.refuse(f"`{op}` does not work on {kind}", "Cast it to a width." * (kind == INT))
    steps = min(count.constant, kind.width) if is_known else 0
    if is_wide(count.type) and not is_known:
        cx.unsupported("a shift's count of more than 64 bits")
    if op == ">>" and kind.is_signed:
        if is_known and value.constant is not None:
            return constant(kind, number_of(value) >> steps)
        if kind.width > 64:
            cx.unsupported("`>>` on a signed integer of more than 64 bits")
        return wrapped(cx, kind, f"{signed(value)} >> {steps if is_known else grouped(count.code)}")
    if is_known:
        return bits_at(cx, value, steps if op == ">>" else -steps, kind)
    if kind.width > 64:
        direction = 1 if op == ">>" else -1
        return computed(
            cx, kind, f"wide.shift({value.code}, {count.code}, {direction}, {kind.width})"
        )
    return wrapped(cx, kind, f"{grouped(value.code)} {op} {grouped(count.code)}")


def _concatenate(cx: Context, high: Scalar, low: Scalar) -> Scalar:
    if high.type == low.type == STRING:
        return Scalar(STRING, "", high.constant + low.constant)
    if not (isinstance(high.type, Bits) and isinstance(low.type, Bits)):
        cx.refuse(f"`++` needs two values with widths, not {high.type} and {low.type}")
    kind = Bits(high.type.width + low.type.width)
    if kind.width > MAX_WIDTH:
        cx.refuse(f"an integer has at most {MAX_WIDTH:,} bits")
    parts = bits_at(cx, high, -low.type.width, kind), bits_at(cx, low, 0, kind)
    return retyped(binary(cx, "|", *parts), Bits(kind.width, high.type.is_signed))


def all_of(cx: Context, conditions: list[Scalar], op: str = "and") -> Scalar:
    """With "or", any of them."""
    decisive = op == "or"
    if any(each.constant == decisive for each in conditions):
        return constant(BOOL, decisive)
    codes = [each.code for each in conditions if each.constant is None]
    if len(codes) < 2:
        return Scalar(BOOL, codes[0]) if codes else constant(BOOL, not decisive)
    terms = (f"({code})" if " or " in code or " if " in code else code for code in codes)
    return computed(cx, BOOL, f" {op} ".join(terms))


def between(cx: Context, value: Scalar, low: Scalar, high: Scalar) -> Scalar:
    value = value if value.code.isidentifier() else pinned(cx, value)
    return all_of(cx, [binary(cx, ">=", value, low), binary(cx, "<=", value, high)])
