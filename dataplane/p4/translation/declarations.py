"""Declarations. Types and constants are evaluated at once, and all else when it is used."""

from dataclasses import replace
from typing import Any

from dataplane.language.v1model import headers, phv
from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import calls, expressions, naming, scalars, storage, types
from dataplane.p4.translation.context import Context, Names
from dataplane.p4.translation.types import Aggregate, Bits, Declared, Enum, NewType, Type, Varbit
from dataplane.p4.translation.values import (
    Instance,
    Listed,
    Place,
    Routine,
    Scalar,
    Scope,
    Specialised,
    Table,
    Value,
)

_RESERVED = (*dir(headers.Header), *dir(headers.Union))
_MOST_FIELDS = 256
_TOP_LEVEL = {
    "function",
    "errors",
    "match_kinds",
    "extern",
    "extern_function",
    "prototype",
    "block_type",
}


def built_in_scope() -> Scope:
    scope = Scope()
    for kind in (types.INT, types.BOOL, types.STRING, types.VOID, types.ERROR, types.DONT_CARE):
        scope.add(kind.name, kind)
    scope.add("bit", Bits(1))
    scope.add("default", types.DONT_CARE)
    for truth in (False, True):
        scope.add(str(truth).lower(), scalars.constant(types.BOOL, truth))
    return scope


def declare(cx: Context, node: Node) -> None:
    cx.move_to(node)
    parts: list[Any] = node.children
    is_global = cx.scope is cx.scope.program
    if (node.data in _TOP_LEVEL and not is_global) or node.data in ("state", "apply"):
        cx.refuse("this cannot be declared here")
    match node.data:
        case "constant":
            cx.declare(parts[1], _constant(cx, expressions.type_of(cx, parts[0]), parts[2]))
        case "variable" if parts[0].data == "call" and parts[2] is None:
            cx.declare(parts[1], _instance(cx, node))
        case "variable" if not is_global:
            _variable(cx, node, is_shared=True)
        case "action" | "function" | "extern_function":
            _routine(cx, node, str(parts[node.data != "action"]))
        case "table" if cx.frame.kind == "control":
            cx.declare(parts[0], Table(node, Scope(cx.scope), naming.name_of(cx, node, parts[0])))
        case "typedef" if parts[0].data in ("aggregate", "enum"):
            declare(cx, parts[0])
            cx.declare(parts[1], cx.scope.find(parts[0].children[1]))
        case "typedef":
            cx.declare(parts[1], expressions.type_of(cx, parts[0]))
        case "new_type":
            cx.declare(parts[1], _new_type(cx, str(parts[1]), expressions.type_of(cx, parts[0])))
        case "aggregate" if parts[2] is None:
            cx.declare(parts[1], _aggregate(cx, node, str(parts[1])))
        case "aggregate" | "prototype" | "block_type":
            cx.declare(parts[1], _declared(cx, node, str(parts[0].children[0]), *parts[1:3]))
        case "extern":
            cx.declare(parts[0], _declared(cx, node, "extern", *parts[:2]))
        case "enum":
            _enum(cx, *parts)
        case "errors":
            for name in map(str, parts):
                if name in cx.declared_errors:
                    cx.refuse(f"the error `{name}` is declared twice")
                cx.declared_errors.add(name)
                cx.errors.setdefault(name, len(cx.errors))
        case "match_kinds":
            for name in parts:
                cx.declare(name, Scalar(types.MATCH_KIND, "", str(name)))
        case _:
            cx.refuse(f"a {node.data} cannot be declared here")


def declare_local(cx: Context, node: Node) -> None:
    """Among statements."""
    if node.data == "constant":
        declare(cx, node)
    elif node.children[0].data == "call":
        cx.refuse("an instance cannot be declared here", "Move it before `apply`.")
    else:
        _variable(cx, node, is_shared=cx.frame.has_loops)


def new_variable(cx: Context, name: str, kind: Type, *, is_shared: bool) -> Place:
    """One that only its own method uses is a local of that, if it is an integer."""
    if is_shared or types.is_composite(kind):
        return cx.variable(name, kind)
    if not (types.bits_of(kind) or isinstance(kind, Varbit)):
        cx.refuse(f"a variable cannot have the type {kind}")
    return Place(kind, cx.frame.names(name))


def reset(cx: Context, place: Place) -> None:
    if types.is_composite(place.type):
        cx.emit(f"{place.code}.clear()")
    else:
        storage.assign(cx, place, storage.default_of(place.type))


def _variable(cx: Context, node: Node, *, is_shared: bool) -> None:
    declared, name, initial = node.children[0], str(node.children[1]), node.children[2]
    place = new_variable(cx, name, expressions.type_of(cx, declared), is_shared=is_shared)
    if initial is None:
        reset(cx, place)
    else:
        storage.assign(cx, place, expressions.evaluate(cx, initial))
    cx.declare(name, place)


def is_constant(value: Value) -> bool:
    if isinstance(value, Listed):
        return all(map(is_constant, value.items))
    return isinstance(value, Instance) or (isinstance(value, Scalar) and value.constant is not None)


def _constant(cx: Context, kind: Type, node: Node) -> Value:
    if not is_constant(value := storage.coerce(cx, expressions.evaluate(cx, node), kind)):
        cx.refuse("a constant's value must be known when the program is compiled")
    return value


def _instance(cx: Context, node: Node) -> Instance:
    if not isinstance(instance := calls.construct(cx, node.children[0]), Instance):
        cx.refuse("this is no extern, parser, control or package")
    return naming.named(cx, instance, node, str(node.children[1]))


def _routine(cx: Context, node: Node, name: str) -> None:
    routine = Routine(node, Scope(cx.scope), naming.name_of(cx, node, name))
    other = cx.scope.own.get(name, (0, None))[1]
    if isinstance(other, Routine) and "action" not in (node.data, other.node.data):
        other.overloads.append(routine)
    else:
        cx.declare(name, routine)


def _declared(cx: Context, node: Node, kind: str, name: str, parameters: Node | None) -> Declared:
    names = [*map(str, parameters.children)] if parameters else []
    return Declared(kind, str(name), node, Scope(cx.scope), names)


def _new_type(cx: Context, name: str, underlying: Type) -> NewType:
    if not (isinstance(underlying, Bits | NewType) or underlying == types.BOOL):
        cx.refuse(f"`type` takes an integer type or bool, not {underlying}")
    return NewType(name, underlying)


def _enum(cx: Context, declared: Node | None, name: str, *members: Node) -> None:
    underlying = declared and expressions.type_of(cx, declared)
    if underlying is not None and not isinstance(underlying, Bits):
        cx.refuse(f"an enum's type is bit<W> or int<W>, not {underlying}")
    cx.declare(name, enum := Enum(str(name), underlying))
    with cx.within(cx.scope):
        for number, (member, given) in enumerate(each.children for each in members):
            cx.move_to(member)
            if (given is None) != (underlying is None):
                cx.refuse("an enum has a type and a value for each member, or neither")
            value = (
                _constant(cx, underlying, given) if underlying else scalars.constant(enum, number)
            )
            cx.declare(str(member), value)
            enum.members[str(member)] = value.constant


def _aggregate(cx: Context, node: Node, name: str) -> Aggregate:
    kind, fields = str(node.children[0].children[0]), dict[str, Type]()
    for declared, field in (each.children for each in node.children[3:]):
        if field in fields:
            cx.refuse(f"{name} has two fields `{field}`")
        fields[str(field)] = own = expressions.type_of(cx, declared)
        if not (
            types.is_header(own) if kind == "header_union" else kind == "struct" or _is_field(own)
        ):
            cx.refuse(f"a {kind} cannot hold {own}")
    varbits = [place for place, own in enumerate(fields.values()) if isinstance(own, Varbit)]
    if kind == "header" and len(varbits) > 1:
        cx.refuse("a header has at most one varbit")
    return replace(_made(cx, kind, name, fields), node=node, scope=cx.scope)


def _is_field(kind: Type) -> bool:
    if isinstance(kind, Aggregate):
        inner = kind.fields.values()
        return kind.kind == "struct" and all(
            _is_field(k) and not isinstance(k, Varbit) for k in inner
        )
    if isinstance(kind, Enum):
        return kind.underlying is not None
    return isinstance(kind, Bits | Varbit | NewType) or kind == types.BOOL


def _made(cx: Context, kind: str, name: str, fields: dict[str, Type]) -> Aggregate:
    if len(fields) > _MOST_FIELDS:
        cx.refuse(f"{name} has more than {_MOST_FIELDS} fields")
    names = Names(*_RESERVED)
    if name == "standard_metadata_t" and not all(n in dir(phv.StandardMetadata) for n in fields):
        cx.unsupported("a standard_metadata_t other than v1model's")
    return Aggregate(kind, name, fields, {field: names(field) for field in fields})


def bits(cx: Context, width: int, is_signed: bool = False) -> Bits:
    if not is_signed <= width <= types.MAX_WIDTH:
        cx.refuse(f"an integer has {int(is_signed)} to {types.MAX_WIDTH:,} bits, not {width}")
    return Bits(width, is_signed)


def specialised(cx: Context, base: Node, given: list[Node]) -> Value:
    word = base.children[0] if base.data == "name" else ""
    if word in ("bit", "int", "varbit") and len(given) == 1:
        width = expressions.integer(cx, given[0])
        return _varbit(cx, width) if word == "varbit" else bits(cx, width, word == "int")
    arguments = tuple(expressions.type_of(cx, each) for each in given)
    if word == "tuple":
        if arguments not in cx.made_types:
            fields = {f"item{place}": kind for place, kind in enumerate(arguments)}
            name = f"tuple<{', '.join(map(str, arguments))}>"
            cx.made_types[arguments] = _made(cx, "tuple", name, fields)
        return cx.made_types[arguments]
    if word == "value_set":
        return Declared("value_set", "value_set", base, cx.scope, ["T"], arguments)
    if word == "list" and len(arguments) == 1:
        return types.ListOf(arguments[0])
    if not isinstance(generic := expressions.evaluate(cx, base), Type):
        return Specialised(generic, arguments)
    if not isinstance(generic, Declared) or len(generic.parameters) != len(arguments):
        cx.refuse(f"{generic} does not take {len(arguments)} type arguments")
    if generic.node.data != "aggregate":
        return replace(generic, arguments=arguments)
    if (generic, arguments) not in cx.made_types:
        with cx.within(generic.scope):
            for name, kind in zip(generic.parameters, arguments, strict=True):
                cx.declare(name, kind)
            cx.made_types[generic, arguments] = _aggregate(cx, generic.node, generic.name)
    return cx.made_types[generic, arguments]


def _varbit(cx: Context, width: int) -> Varbit:
    if not 0 <= width <= 8 * types.MAX_WIDTH:
        cx.refuse(f"a varbit has at most {8 * types.MAX_WIDTH:,} bits")
    return Varbit(width)
