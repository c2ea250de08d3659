"""v1model's extern functions and objects. Each handler takes its prototype's arguments."""

from collections.abc import Callable

from dataplane.errors import did_you_mean
from dataplane.language.v1model.names import MAX_FIELD_BITS
from dataplane.language.v1model.phv import NO_FIELD_LIST
from dataplane.language.v1model.wide import widths_of
from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import (
    arguments,
    calls,
    expressions,
    naming,
    packets,
    scalars,
    storage,
)
from dataplane.p4.translation.context import Context
from dataplane.p4.translation.types import (
    BOOL,
    DONT_CARE,
    INT,
    Aggregate,
    Bits,
    Enum,
    Type,
    Varbit,
    bits_of,
    flat_fields,
    is_wide,
)
from dataplane.p4.translation.values import (
    Argument,
    Instance,
    Listed,
    Place,
    Routine,
    Scalar,
    Value,
)

MAX_ARRAY_SIZE = 1 << 26
_MOST_HASHED_FIELDS = 256


def call_function(
    cx: Context, routine: Routine, types: tuple[Type, ...], given: list[Node]
) -> Value:
    name = str(routine.node.children[1])
    if name not in _FUNCTIONS:
        cx.unsupported(f"the extern `{name}`", "Lateen has those of v1model.")
    listed = _bound(cx, routine, types, given)
    if len(listed) not in _FUNCTIONS[name][1:]:
        cx.unsupported(f"`{name}` with {len(listed)} arguments")
    return _FUNCTIONS[name][0](cx, name, *listed)


def call_method(
    cx: Context, instance: Instance, name: str, types: tuple[Type, ...], given: list[Node]
) -> Value:
    kind = instance.type
    with cx.within(kind.scope) as scope:
        for parameter, argument in zip(
            kind.parameters, kind.arguments or [DONT_CARE] * 9, strict=False
        ):
            cx.declare(parameter, argument)
    nodes = [each for each in kind.node.children[2:] if each.data == "method"]
    if not (routines := [Routine(each, scope, name) for each in nodes if each.children[1] == name]):
        cx.refuse(
            f"{kind} has no method `{name}`",
            did_you_mean(name, (str(n.children[1]) for n in nodes)),
        )
    listed = _bound(cx, calls.overload(cx, routines, given, name), types, given)
    match kind.name, name, listed:
        case "packet_in", "lookahead", []:
            return packets.lookahead(cx, types[0] if types else DONT_CARE)
        case (
            ("packet_in", "extract", [_] | [_, _])
            | ("packet_in", "advance", [_])
            | ("packet_in", "length", [])
            | ("packet_out", "emit", [_])
        ):
            return getattr(packets, name)(cx, *listed)
        case "register", "read", [result, index]:
            code = f"{attribute_of(cx, instance)}.read({_word(cx, index)})"
            return _give(cx, result, scalars.from_field(cx, kind.arguments[0], code))
        case "register", "write", [index, value]:
            register, stored = (
                attribute_of(cx, instance),
                scalars.to_field(cx, storage.scalar(cx, value.value)),
            )
            return cx.emit(f"{register}.write({_word(cx, index)}, {stored})")
        case "counter", "count", [index]:
            return cx.emit(f"{attribute_of(cx, instance)}.count(phv, {_word(cx, index)})")
        case "meter", "execute_meter", [index, result]:
            color = cx.local(
                "color", f"{attribute_of(cx, instance)}.execute(phv, {_word(cx, index)})"
            )
            return _give_number(cx, result, color)
        case "direct_counter", "count", []:
            # Its table counts every hit.
            return None
        case "direct_meter", "read", [result]:
            return _give_number(cx, result, "phv.color")
        case "Checksum16", "get", [data]:
            return scalars.pinned(
                cx, Scalar(Bits(16), f"p4.csum16(phv, {data_of(cx, data.value)})")
            )
    cx.unsupported(f"the extern `{kind.name}`", "Lateen has those of v1model.")


def _bound(
    cx: Context, routine: Routine, types: tuple[Type, ...], given: list[Node]
) -> list[Argument]:
    listed = arguments.parameters_of(calls.parameters_in(routine))
    arguments.evaluate(cx, listed, given)
    arguments.settle(cx, listed, calls.generics_of(routine.node), types, routine.scope)
    return listed


def attribute_of(cx: Context, instance: Instance) -> str:
    """The NF's attribute for an extern's instance."""

    def make() -> str:
        if instance.node:
            cx.move_to(instance.node)
        cx.claim(instance.type.name, instance.name)
        with cx.within(instance.scope or cx.scope):
            function, *parts = _constructor(cx, instance, [*instance.arguments.values()])
            parts = [repr(instance.name), *parts, *naming.keywords(cx, instance.node)]
            return f"p4.{function}({', '.join(parts)})"

    if not instance.path:
        cx.refuse(f"this {instance.type} needs a declaration of its own")
    return cx.attribute(instance.path, instance.name, make)


def _constructor(cx: Context, instance: Instance, given: list[Value]) -> list[str]:
    match instance.type.name, given:
        case "register", [size] if instance.type.arguments:
            bits = bits_of(kind := instance.type.arguments[0])
            if bits is None or not 1 <= bits.width <= MAX_FIELD_BITS:
                cx.unsupported(f"a register of {kind}", f"It holds 1 to {MAX_FIELD_BITS} bits.")
            return [
                "Register",
                str(bits.width),
                _size(cx, size),
                *["is_signed=True"] * bits.is_signed,
            ]
        case "counter" | "meter" as name, [size, unit]:
            return [name.title(), repr(_member(cx, unit)), _size(cx, size)]
        case "direct_counter" | "direct_meter" as name, [unit]:
            return [name.removeprefix("direct_").title(), repr(_member(cx, unit))]
        case "action_profile", [size]:
            return ["ActionProfile", _size(cx, size)]
        case "action_selector", [algorithm, size, _]:
            most = instance.node and naming.number_in(cx, instance.node, "max_group_size")
            parts = ["ActionProfile", _size(cx, size), repr(_member(cx, algorithm))]
            return parts + [f"max_group_size={most}"] * bool(most)
    cx.unsupported(f"the extern `{instance.type}` with these arguments")


def _size(cx: Context, value: Value) -> str:
    if not 1 <= (size := expressions.known(cx, value)) <= MAX_ARRAY_SIZE:
        cx.refuse(f"a size is from 1 to {MAX_ARRAY_SIZE:,}, not {size}")
    return str(size)


def _member(cx: Context, value: Value) -> str:
    number, kind = expressions.known(cx, value), value.type
    if not isinstance(kind, Enum):
        cx.refuse(f"this needs a member of an enum, not {kind}")
    return next(name for name, own in kind.members.items() if own == number)


def _word(cx: Context, argument: Argument) -> str:
    value = storage.scalar(cx, argument.value)
    if is_wide(value.type) or not (
        bits_of(value.type) or (value.type == INT and 0 <= (value.constant or 0) < 1 << 64)
    ):
        cx.refuse(f"`{argument.name}` needs an unsigned integer of up to 64 bits, not {value.type}")
    return value.code


def _give(cx: Context, result: Argument, value: Scalar) -> None:
    if result.target != DONT_CARE:
        storage.assign(cx, result.target, value)


def _give_number(cx: Context, result: Argument, code: str) -> None:
    if result.target != DONT_CARE:
        if (bits := bits_of(result.target.type)) is None:
            cx.refuse(f"`{result.name}` needs an integer, not {result.target.type}")
        number = scalars.bits_at(cx, Scalar(Bits(64), code), 0, bits)
        _give(cx, result, scalars.retyped(number, result.target.type))


def data_of(cx: Context, value: Value) -> str:
    """For a hash: each field's words, with the most significant first, and their widths."""
    pairs, position = [], 0
    for leaf in storage.leaves(cx, value):
        if isinstance(leaf.type, Varbit):
            if position % 8:
                cx.unsupported("a hash of a varbit that does not begin on a byte")
            pairs += [(leaf.code, -leaf.type.width)] * bool(leaf.type.width)
        elif is_wide(bits := scalars.as_bits(cx, leaf).type):
            code, widths = scalars.pinned(cx, leaf).code, widths_of(bits.width)  # type: ignore[attr-defined]
            pairs += reversed([(f"{code}[{place}]", width) for place, width in enumerate(widths)])
        else:
            pairs += [(leaf.code, bits.width)] * bool(bits.width)  # type: ignore[attr-defined]
        position = sum(max(width, 0) for _, width in pairs)
    if len(pairs) > _MOST_HASHED_FIELDS:
        cx.refuse(f"a hash takes at most {_MOST_HASHED_FIELDS} fields")
    return f"({''.join(f'({code}, {width}), ' for code, width in pairs).rstrip()})"


def _digest_of(
    cx: Context, algorithm: Argument, data: Argument, *, with_payload: bool = False
) -> str:
    name, fields = _member(cx, algorithm.value), data_of(cx, data.value)
    if name == "csum16":
        return f"p4.csum16(phv, {fields}{', with_payload=True' * with_payload})"
    if with_payload:
        cx.unsupported(f"a checksum of the payload by {name}", "Use csum16.")
    return f"{cx.attribute(('hash', name), name, lambda: f'p4.Hash({name!r})')}.of(phv, {fields})"


def _hash(
    cx: Context,
    _: str,
    result: Argument,
    algorithm: Argument,
    base: Argument,
    data: Argument,
    limit: Argument,
) -> None:
    first, count, digest = (
        _word(cx, base),
        _word(cx, limit),
        cx.local("digest", _digest_of(cx, algorithm, data)),
    )
    code = f"{scalars.grouped(first)} + {digest} % max({count}, 1)"
    _give_number(cx, result, scalars.wrapped(cx, Bits(64), code).code)


def _checksum(
    cx: Context, name: str, holds: Argument, data: Argument, field: Argument, algorithm: Argument
) -> None:
    with cx.block(f"if {storage.scalar(cx, holds.value).code}"):
        digest = cx.local(
            "checksum", _digest_of(cx, algorithm, data, with_payload="payload" in name)
        )
        if name.startswith("update"):
            _give_number(cx, field, digest)
            return
        with cx.block(f"if {digest} != {scalars.grouped(_word(cx, field))}"):
            cx.emit("phv.standard_metadata.checksum_error = 1")


def _random(cx: Context, _: str, result: Argument, low: Argument, high: Argument) -> None:
    generator = cx.attribute("random", "random", lambda: "p4.Random()")
    _give_number(
        cx, result, cx.local("drawn", f"{generator}.between({_word(cx, low)}, {_word(cx, high)})")
    )


def _digest(cx: Context, _: str, receiver: Argument, data: Argument) -> None:
    value, kind = storage.read(cx, data.value), data.type or DONT_CARE
    leaves = storage.leaves(cx, value)
    is_named = isinstance(kind, Aggregate) and kind.kind != "tuple"
    names = [*flat_fields(kind)] if is_named else [f"f{place}" for place in range(len(leaves))]
    name = (
        str(kind)
        if is_named
        else f"digest_{sum(key[:1] == ('digest',) for key in cx.objects if isinstance(key, tuple))}"
    )
    if not leaves:
        cx.refuse("a digest needs a field")

    def make() -> str:
        fields = ", ".join(
            naming.field(cx, n, leaf.type, None) for n, leaf in zip(names, leaves, strict=True)
        )
        parts = [repr(name), f"[{fields}]", *naming.keywords(cx, getattr(kind, "node", None))]
        return f"p4.Digest({', '.join(parts)})"

    values = ", ".join(scalars.to_field(cx, leaf) for leaf in leaves)
    cx.emit(f"{cx.attribute(('digest', name), name, make)}.send({values})")


def _copy(cx: Context, name: str, *given: Argument) -> None:
    """Cloning, resubmitting and recirculating."""
    parts = []
    if name.startswith("clone"):
        stage = "ingress" if _member(cx, given[0].value) == "I2E" else "egress"
        step, parts, given = f"clone_{stage}", [_word(cx, given[1])], given[2:]
    else:
        step, stage = "repeat", "ingress" if name.startswith("resubmit") else "egress"
    if cx.stage != stage:
        cx.refuse(f"this `{name}` can only be used in {stage}")
    if name.endswith("_field_list"):
        parts.append(str(expressions.known(cx, given[0].value)))
    elif given:
        parts.append(str(_own_field_list(cx, given[0].value)))
    cx.emit(f"phv.{step}({', '.join(parts)})")


def _own_field_list(cx: Context, value: Value) -> int:
    """The older externs list their fields themselves."""

    def places(value: Value) -> list[Place]:
        if isinstance(value, Listed):
            return [place for item in value.items for place in places(item)]
        if not getattr(value, "code", "").startswith(("phv.meta", "phv.standard_metadata")):
            cx.unsupported("preserving what is not metadata")
        return [Place(value.type, value.code)]

    number = max([NO_FIELD_LIST, *cx.field_lists]) + 1
    cx.field_lists[number] = places(value)
    return number


def _mark_to_drop(cx: Context, _: str, *given: Argument) -> None:
    with storage.changing(
        cx, given[0].target if given else Place(BOOL, "phv.standard_metadata")
    ) as place:
        cx.emit(f"{place.code}.mark_to_drop()")


def _verify(cx: Context, _: str, holds: Argument, error: Argument) -> None:
    check, number = (storage.scalar(cx, each.value).code for each in (holds, error))
    cx.reject_unless(f"({scalars.grouped(check)} or phv.fail({number}))")


def _assert(cx: Context, _: str, holds: Argument) -> None:
    with cx.block(f"if not {scalars.grouped(storage.scalar(cx, holds.value).code)}"):
        cx.emit("phv.abort(p4.FAILED_ASSERTION)")


def _static_assert(cx: Context, _: str, holds: Argument, *message: Argument) -> Scalar:
    if not expressions.known(cx, holds.value):
        cx.refuse(
            ": ".join(["a static assertion fails", *(each.value.constant for each in message)])
        )
    return scalars.constant(BOOL, True)


#: Each handler, and the numbers of arguments that it takes.
_FUNCTIONS: dict[str, tuple[Callable[..., Value], *tuple[int, ...]]] = {
    "verify": (_verify, 2),
    "static_assert": (_static_assert, 1, 2),
    "mark_to_drop": (_mark_to_drop, 0, 1),
    "random": (_random, 3),
    "digest": (_digest, 2),
    "hash": (_hash, 5),
    **{
        f"{verb}_checksum{rest}": (_checksum, 4)
        for verb in ("verify", "update")
        for rest in ("", "_with_payload")
    },
    "clone": (_copy, 2),
    **dict.fromkeys(("clone3", "clone_preserving_field_list"), (_copy, 3)),
    **{
        f"{verb}{rest}": (_copy, 1)
        for verb in ("resubmit", "recirculate")
        for rest in ("", "_preserving_field_list")
    },
    "truncate": (lambda cx, _, length: cx.emit(f"phv.truncate({_word(cx, length)})"), 1),
    **dict.fromkeys(("assert", "assume"), (_assert, 1)),
    # bmv2 writes it only to its debugging log. `replay --trace` serves for that.
    "log_msg": (lambda *_: None, 1, 2),
}
