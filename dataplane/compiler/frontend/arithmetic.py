"""Operators on integers, of one word or of two."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, Literal

from dataplane.compiler import ir
from dataplane.compiler.frontend.scope import Scope
from dataplane.compiler.frontend.values import Maybe, Value, Wide, describe, is_integer, is_static

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "//": operator.floordiv,
    "%": operator.mod,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "min": min,
    "max": max,
}
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

_RIGHT_IDENTITY = {"+": 0, "-": 0, "|": 0, "^": 0, "<<": 0, ">>": 0, "*": 1, "//": 1}
_LEFT_IDENTITY = {"+": 0, "|": 0, "^": 0, "*": 1}
_LARGEST_FOLDED_EXPONENT = 4096

#: A condition: known now, or an expression that is 0 or 1.
Truth = bool | ir.Expr


def require_integer(scope: Scope, value: Value) -> None:
    if isinstance(value, Maybe):
        scope.refuse("this may be None", "Test it first: `if value is None: ...`")
    if isinstance(value, str):
        scope.refuse("text cannot be used as a number", 'For an address, write `ip("10.0.0.1")`.')
    if isinstance(value, float):
        scope.refuse(f"{value} is not an integer", "Scale to whole units, such as nanoseconds.")
    if not is_integer(value):
        scope.refuse(f"expected an integer, not {describe(value)}")


def word(scope: Scope, value: Value) -> ir.Expr:
    """An integer that must fit one machine word."""
    require_integer(scope, value)
    if isinstance(value, Wide):
        scope.refuse("a 128-bit integer is too wide here", "Take `u64(x)` or `x >> 64`.")
    return ir.Const(int(value)) if isinstance(value, int) else value


def widen(scope: Scope, value: Value) -> Wide:
    require_integer(scope, value)
    if isinstance(value, Wide):
        return value
    if isinstance(value, ir.Expr):
        return Wide(ir.Const(0), ir.Unsigned(value, scope.at))
    if not 0 <= value < 1 << 128:
        scope.refuse(f"{value} does not fit 128 unsigned bits")
    return Wide(ir.Const(value >> 64), ir.Const(value & ir.WORD))


def join(high: Value, low: Value) -> Value:
    """The integer with these halves, in its simplest form."""
    high, low = known(high), known(low)
    if isinstance(high, int) and (high == 0 or isinstance(low, int)):
        return low if high == 0 else high << 64 | low
    return Wide(*(ir.Const(half) if isinstance(half, int) else half for half in (high, low)))


def known(value: Value) -> Value:
    return value.value if type(value) is ir.Const else value


def is_wide(value: Value) -> bool:
    return isinstance(value, Wide) or (isinstance(value, int) and value > ir.WORD)


def binary(scope: Scope, op: str, left: Value, right: Value) -> Value:
    left, right = known(left), known(right)
    if op in ("**", "<<") and isinstance(right, int) and right > _LARGEST_FOLDED_EXPONENT:
        scope.refuse(f"{right} is too large for `{op}`")
    if is_static(left) and is_static(right):
        return scope.fold(OPERATORS[op], left, right)
    if op == "+" and isinstance(left, tuple) and isinstance(right, tuple):
        return left + right
    if op in ("/", "**"):
        remedy = "Use `//`: there are no floats." if op == "/" else "Multiply, or shift with `<<`."
        scope.refuse(f"`{op}` works on constants only", remedy)
    require_integer(scope, left)
    require_integer(scope, right)
    bitwise = op in ("&", "|", "^")
    if Wide in (type(left), type(right)) or (bitwise and (is_wide(left) or is_wide(right))):
        return _wide_binary(scope, op, left, right)
    if isinstance(right, int):
        if _RIGHT_IDENTITY.get(op) == right:
            return left
        if op == "%" and right > 0 and right.bit_count() == 1 and right <= 1 << 64:
            op, right = "&", right - 1
    if isinstance(left, int) and _LEFT_IDENTITY.get(op) == left:
        return right
    if op in ("&", "*") and 0 in (left, right):
        return 0
    return ir.Binary(op, word(scope, left), word(scope, right), scope.at)


def _wide_binary(scope: Scope, op: str, left: Value, right: Value) -> Value:
    if op == ">>" and isinstance(right, int) and right >= 0:
        if right >= 64:
            return binary(scope, ">>", left.high, right - 64)
        carried = binary(scope, "&", binary(scope, "<<", left.high, 64 - right), ir.WORD)
        low = binary(scope, "|", carried, binary(scope, ">>", left.low, right))
        return join(binary(scope, ">>", left.high, right), low)
    if op not in ("&", "|", "^"):
        scope.refuse(
            f"`{op}` does not work on 128-bit integers",
            "They have & | ^, >> by a constant, and comparisons. Work on the halves, `x >> 64` "
            "and `u64(x)`, and put those together with `join128`.",
        )
    if op == "&":
        left, right = (v % (1 << 128) if isinstance(v, int) else v for v in (left, right))
    left, right = widen(scope, left), widen(scope, right)
    return join(binary(scope, op, left.high, right.high), binary(scope, op, left.low, right.low))


def compare(scope: Scope, op: str, left: Value, right: Value) -> Truth:
    left, right = known(left), known(right)
    if is_static(left) and is_static(right):
        return bool(scope.fold(COMPARISONS[op], left, right))
    if not (is_wide(left) or is_wide(right)):
        return ir.Compare(op, word(scope, left), word(scope, right), scope.at)
    left, right = widen(scope, left), widen(scope, right)
    same_high = compare(scope, "==", left.high, right.high)
    if op == "!=":
        return logical("or", negate(same_high), compare(scope, op, left.low, right.low))
    by_low = logical("and", same_high, compare(scope, op, left.low, right.low))
    if op == "==":
        return by_low
    return logical("or", compare(scope, op[0], left.high, right.high), by_low)


def logical(op: Literal["and", "or"], *terms: Truth) -> Truth:
    decisive = op == "or"
    if any(term is decisive for term in terms):
        return decisive
    open_terms = [term for term in terms if isinstance(term, ir.Expr)]
    if not open_terms:
        return not decisive
    return reduce(lambda left, right: ir.Logical(op, left, right), open_terms)


def negate(truth: Truth) -> Truth:
    if isinstance(truth, ir.Compare):
        return ir.Compare(ir.OPPOSITE[truth.op], truth.left, truth.right, truth.at)
    if isinstance(truth, ir.Logical):
        op: Literal["and", "or"] = "or" if truth.op == "and" else "and"
        return logical(op, negate(truth.left), negate(truth.right))
    if isinstance(truth, ir.Expect):
        return ir.Expect(negate(truth.value), not truth.usually)  # type: ignore[arg-type]
    assert isinstance(truth, bool)
    return not truth
