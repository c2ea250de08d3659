"""Integers as Python expressions: constants, casts, and slices of bits."""

from dataplane.language.v1model.wide import widths_of
from dataplane.p4.translation.context import Context
from dataplane.p4.translation.types import (
    BOOL,
    INT,
    Bits,
    Enum,
    NewType,
    Type,
    bits_of,
    is_wide,
)
from dataplane.p4.translation.values import Scalar

_LONGEST_CODE = 200


def constant(kind: Type, number: int) -> Scalar:
    """It wraps to its type."""
    if kind == BOOL:
        return Scalar(kind, str(bool(number)), int(bool(number)))
    bits = bits_of(kind)
    number = number & bits.ones if bits else number
    if bits and bits.width > 64:
        words = (number >> 64 * n & (1 << 64) - 1 for n, _ in enumerate(widths_of(bits.width)))
        return Scalar(kind, f"({', '.join(map(literal, words))})", number)
    return Scalar(kind, literal(number), number)


def literal(number: int) -> str:
    return str(number) if abs(number) < 256 else f"{number:#x}"


def number_of(value: Scalar) -> int:
    """A constant with its sign."""
    bits, number = bits_of(value.type), int(value.constant)
    return (
        number - (1 << bits.width)
        if bits and bits.is_signed and number >> bits.width - 1
        else number
    )


def grouped(code: str) -> str:
    """As an operand."""
    depth = 0
    for character in code:
        depth += (character in "([") - (character in ")]")
        if depth == 0 and character in " -~":
            return f"({code})"
    return code


def pinned(cx: Context, value: Scalar, hint: str = "value") -> Scalar:
    """Computed now, so that what follows cannot change it."""
    return value if value.constant is not None else Scalar(value.type, cx.local(hint, value.code))


def computed(cx: Context, kind: Type, code: str) -> Scalar:
    if bits_of(kind) == Bits(0):
        return constant(kind, 0)
    value = Scalar(kind, code)
    return pinned(cx, value) if len(code) > _LONGEST_CODE else value


def wrapped(cx: Context, kind: Bits, code: str) -> Scalar:
    cx.widths |= {kind.width} - {0}
    return computed(cx, kind, f"u{kind.width}({code})")


def retyped(value: Scalar, kind: Type) -> Scalar:
    return Scalar(kind, value.code) if value.constant is None else constant(kind, value.constant)


def signed(value: Scalar) -> str:
    """An operand with its sign. It has at most 64 bits."""
    if value.constant is not None:
        return grouped(literal(number_of(value)))
    assert isinstance(value.type, Bits)
    return (
        f"p4.signed({value.code}, {value.type.width})"
        if value.type.is_signed
        else grouped(value.code)
    )


def words(value: Scalar) -> str:
    return value.code if is_wide(value.type) else f"({value.code},)"


def bits_at(cx: Context, value: Scalar, low: int, kind: Bits) -> Scalar:
    """So many bits from `low` up. Outside the value there are zeros, so `low` may be negative."""
    if value.constant is not None:
        return constant(kind, value.constant >> low if low >= 0 else value.constant << -low)
    source = bits_of(value.type)
    assert source is not None
    if (
        low == 0
        and len(widths_of(source.width)) == len(widths_of(kind.width))
        and source.width <= kind.width
    ):
        return Scalar(kind, value.code)
    if kind.width > 64 or source.width > 64:
        function = "bits_at" if kind.width > 64 else "word_at"
        return computed(cx, kind, f"wide.{function}({words(value)}, {low}, {kind.width})")
    code = f"{grouped(value.code)} {'>>' if low > 0 else '<<'} {abs(low)}" if low else value.code
    return wrapped(cx, kind, code) if source.width - low > kind.width else computed(cx, kind, code)


def underlying(value: Scalar) -> Scalar:
    """A serializable enum is also its integer."""
    kind = value.type
    return retyped(value, kind.underlying) if isinstance(kind, Enum) and kind.underlying else value


def as_bits(cx: Context, value: Scalar) -> Scalar:
    """Its bits, whatever its type."""
    if (bits := bits_of(value.type)) is None:
        cx.refuse(f"this needs a value with a width, not {value.type}")
    return retyped(value, Bits(bits.width))


def cast(cx: Context, value: Scalar, kind: Type) -> Scalar:
    source = value.type
    if source == kind:
        return value
    if isinstance(source, Enum | NewType) and source.underlying:
        return cast(cx, retyped(value, source.underlying), kind)
    if isinstance(kind, Enum | NewType) and kind.underlying:
        return retyped(cast(cx, value, kind.underlying), kind)
    if source == INT and value.constant is not None:
        if isinstance(kind, Bits) or (kind == BOOL and value.constant in (0, 1)):
            return constant(kind, value.constant)
    elif source == INT and isinstance(kind, Bits) and kind.width <= 64:
        return wrapped(cx, kind, value.code)
    elif kind == INT and isinstance(source, Bits) and value.constant is not None:
        return constant(INT, number_of(value))
    elif {source, kind} == {BOOL, Bits(1)}:
        return retyped(value, kind)
    elif isinstance(source, Bits) and isinstance(kind, Bits):
        if source.is_signed != kind.is_signed and source.width != kind.width:
            cx.refuse(
                f"{source} cannot be cast to {kind}", "Change its width and its sign in turn."
            )
        return _resized(cx, value, source, kind)
    cx.refuse(f"{source} cannot be cast to {kind}")


def _resized(cx: Context, value: Scalar, source: Bits, kind: Bits) -> Scalar:
    if not source.is_signed or kind.width <= source.width:
        return bits_at(cx, value, 0, kind)
    if value.constant is not None:
        return constant(kind, number_of(value))
    if kind.width <= 64:
        return wrapped(cx, kind, signed(value))
    value = pinned(cx, value)
    extended, sign = bits_at(cx, value, 0, kind), bits_at(cx, value, source.width - 1, Bits(1))
    filled = f'wide.bitwise("|", {extended.code}, {constant(kind, ~source.ones).code})'
    return computed(cx, kind, f"{filled} if {sign.code} else {extended.code}")


def to_field(cx: Context, value: Scalar) -> str:
    """As a record's field holds it."""
    if not is_wide(value.type):
        return value.code
    code = pinned(cx, value).code
    return f"join128({code}[1], {code}[0])"


def from_field(cx: Context, kind: Type, code: str) -> Scalar:
    if not is_wide(kind):
        return computed(cx, kind, code)
    bits, name = bits_of(kind), cx.local("whole", code)
    assert bits is not None
    low, high = wrapped(cx, Bits(64), name), wrapped(cx, Bits(bits.width - 64), f"{name} >> 64")
    return Scalar(kind, f"({low.code}, {high.code})")
