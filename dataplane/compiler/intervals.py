"""Interval arithmetic: the bounds of an operation's result, from those of its operands."""

from dataplane.compiler.ir import Bounds

# Anything larger is "unbounded": only its low bits can be used.
_LIMIT = 1 << 200
_UNBOUNDED = Bounds(-_LIMIT, _LIMIT)


def of_width(width: int) -> Bounds:
    return Bounds(0, (1 << width) - 1)


def apply(op: str, left: Bounds, right: Bounds) -> Bounds:
    """The divisor of `//` and `%` is positive, and a shift's count is not negative."""
    result = _apply(op, left, right)
    return result if result.low >= -_LIMIT and result.high <= _LIMIT else _UNBOUNDED


def _apply(op: str, left: Bounds, right: Bounds) -> Bounds:
    match op:
        case "+":
            return Bounds(left.low + right.low, left.high + right.high)
        case "-":
            return Bounds(left.low - right.high, left.high - right.low)
        case "*" | "mask":
            return _extremes([a * b for a in left for b in right])
        case "//":
            return _extremes([a // b for a in left for b in right])
        case "%":
            return left if left.low >= 0 and left.high < right.low else Bounds(0, right.high - 1)
        case "<<":
            return _extremes([a << min(b, 256) for a in left for b in right])
        case ">>":
            return _extremes([a >> min(b, 256) for a in left for b in right])
        case "swap":
            return of_width(8 * right.high)
        case "min":
            return Bounds(min(left.low, right.low), min(left.high, right.high))
        case "max":
            return Bounds(max(left.low, right.low), max(left.high, right.high))
    return _bitwise(op, left, right)


def _bitwise(op: str, left: Bounds, right: Bounds) -> Bounds:
    if left.low == left.high and right.low == right.high:
        a, b = left.low, right.low
        value = a & b if op == "&" else a | b if op == "|" else a ^ b
        return Bounds(value, value)
    if op == "&":
        if is_redundant_mask(left, right):
            return left
        if highs := [side.high for side in (left, right) if side.low >= 0]:
            return Bounds(0, min(highs))
    if op == "^" and right == (-1, -1):
        return Bounds(~left.high, ~left.low)
    ones = (1 << max(bound.bit_length() for bound in (*left, *right))) - 1
    if left.low < 0 or right.low < 0:
        return Bounds(~ones, ones)
    return Bounds(max(left.low, right.low) if op == "|" else 0, min(ones, left.high + right.high))


def is_redundant_mask(value: Bounds, mask: Bounds) -> bool:
    all_ones = mask.low == mask.high and mask.low & mask.low + 1 == 0
    return all_ones and value.low >= 0 and value.high <= mask.low


def satisfying(op: str, left: Bounds, right: Bounds) -> Bounds | None:
    """The part of `left` for which `left op right` can hold, if there is any."""
    low, high = left
    if op in ("<", "<=", "=="):
        high = min(high, right.high - (op == "<"))
    if op in (">", ">=", "=="):
        low = max(low, right.low + (op == ">"))
    if op == "!=" and right.low == right.high:
        low, high = low + (low == right.low), high - (high == right.low)
    return Bounds(low, high) if low <= high else None


def _extremes(values: list[int]) -> Bounds:
    return Bounds(min(values), max(values))
