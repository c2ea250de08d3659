"""The methods of `packet_in` and `packet_out`."""

from dataplane.language.v1model.wide import widths_of
from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import expressions, scalars, storage
from dataplane.p4.translation.context import Context
from dataplane.p4.translation.types import (
    DONT_CARE,
    Aggregate,
    Bits,
    Stack,
    Type,
    Varbit,
    bits_of,
    is_header,
    width_of,
)
from dataplane.p4.translation.values import Argument, Listed, Place, Scalar, Value

_MOST_HEADER_BITS = 8 * 2048


def _check_header(cx: Context, kind: Type | None, has_length: bool | None = None) -> None:
    if not isinstance(kind, Aggregate) or not is_header(kind):
        cx.refuse(f"this needs a header, not {kind}")
    position, has_varbit = 0, False
    for own in kind.fields.values():
        if isinstance(own, Varbit) and position % 8:
            cx.unsupported(f"a varbit that does not begin on a byte, as in {kind},")
        position, has_varbit = position + width_of(own), has_varbit or isinstance(own, Varbit)
    if position % 8 or position > _MOST_HEADER_BITS:
        cx.refuse(f"{kind} has {position} bits, but a header fills whole bytes, at most 2,048")
    if has_length not in (None, has_varbit):
        cx.refuse("`extract` takes a length if the header has a varbit, and only then")


def extract(cx: Context, header: Argument, *length: Argument) -> None:
    assert header.type is not None
    _check_header(cx, header.type, bool(length))
    bits = [scalars.pinned(cx, storage.scalar(cx, each.value), "length").code for each in length]
    target = cx.variable("ignored", header.type) if header.target == DONT_CARE else header.target
    with storage.changing(cx, target) as place:
        cx.reject_unless(f"phv.extract({', '.join([place.code, *bits])})")


def extract_next(cx: Context, stack: Place, member: str, length: list[Node]) -> None:
    assert isinstance(stack.type, Stack)
    first = Place(stack.type.element, "")
    header = storage.field(cx, first, member) if member else first
    _check_header(cx, header.type, bool(length))
    bits = [storage.coerce(cx, expressions.evaluate(cx, each), Bits(32)).code for each in length]
    rest = [repr(header.code.lstrip("."))] * bool(member or bits) + bits
    with storage.changing(cx, stack) as place:
        cx.reject_unless(f"phv.extract_next({', '.join([place.code, *rest])})")


def lookahead(cx: Context, kind: Type) -> Value:
    if kind == DONT_CARE or width_of(kind) != width_of(kind, with_varbits=True):
        cx.refuse("`lookahead` needs a type of fixed width, as in `lookahead<bit<8>>()`")
    cx.reject_unless(f"phv.has_bits({width_of(kind)})")
    if is_header(kind):
        cx.emit(f"phv.peek_header({(header := cx.variable('ahead', kind)).code})")
        return Place(kind, header.code, is_writable=False)
    return storage.pinned(cx, _ahead(cx, kind, 0))


def _ahead(cx: Context, kind: Type, first: int) -> Value:
    if isinstance(kind, Aggregate) and kind.kind != "header_union":
        items = []
        for own in kind.fields.values():
            items.append(_ahead(cx, own, first))
            first += width_of(own)
        return Listed(tuple(items), type=kind)
    if (bits := bits_of(kind)) is None:
        cx.unsupported(f"`lookahead` of {kind}")
    widths = enumerate(widths_of(bits.width))
    words = [f"phv.peek({first + bits.width - 64 * n - width}, {width})" for n, width in widths]
    return scalars.computed(cx, kind, words[0] if len(words) == 1 else f"({', '.join(words)})")


def advance(cx: Context, count: Argument) -> None:
    cx.reject_unless(f"phv.advance({storage.scalar(cx, count.value).code})")


def length(cx: Context) -> Scalar:
    return Scalar(Bits(32), "phv.length")


def emit(cx: Context, argument: Argument) -> None:
    """Headers leave together once the deparser has ended, so what may change by then is copied."""
    _emit(cx, storage.read(cx, argument.value))


def _emit(cx: Context, value: Value) -> None:
    if isinstance(value, Listed) and value.type is None:
        for item in value.items:
            _emit(cx, item)
        return
    _check_emitted(cx, value.type)
    is_fixed = isinstance(value, Place) and f"{value.code}.".startswith(("phv.hdr.", "phv.hdr["))
    is_fixed = is_fixed and not cx.is_conditional
    cx.emitted.append(value if is_fixed else storage.copy_of(cx, value, value.type, "emitted"))


def _check_emitted(cx: Context, kind: Type) -> None:
    if isinstance(kind, Stack):
        _check_emitted(cx, kind.element)
    elif isinstance(kind, Aggregate) and not is_header(kind):
        for own in kind.fields.values():
            _check_emitted(cx, own)
    else:
        _check_header(cx, kind)
