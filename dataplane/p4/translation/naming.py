"""The names, ids and annotations that p4c gives the control plane."""

from dataclasses import replace
from typing import Any

from dataplane.language.v1model.names import MAX_FIELD_BITS
from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import expressions
from dataplane.p4.translation.context import Context
from dataplane.p4.translation.types import STRING, Aggregate, NewType, Type, bits_of
from dataplane.p4.translation.values import Instance, Scalar, Scope

#: P4Info has other places for these, or none.
_NOT_LISTED = ("name", "id", "brief", "description", "max_group_size")


def arguments_of(cx: Context, node: Node, name: str) -> list[Any] | None:
    """Of one of a node's annotations."""
    if (found := cx.source.annotation(node, name)) is None:
        return None
    return [expressions.evaluate(cx, each) for each in cx.source.expressions_in(found)]


def number_in(cx: Context, node: Node, name: str) -> int | None:
    if (given := arguments_of(cx, node, name)) is None:
        return None
    if len(given) != 1 or not 0 <= (number := expressions.known(cx, given[0])) < 1 << 32:
        cx.refuse(f"`@{name}` takes one number of up to 32 bits")
    return number


def text_in(cx: Context, node: Node, name: str) -> str | None:
    if (given := arguments_of(cx, node, name)) is None:
        return None
    if (
        len(given) != 1
        or not isinstance(given[0], Scalar)
        or given[0].type != STRING
        or not given[0].constant
    ):
        cx.refuse(f"`@{name}` takes one string")
    return str(given[0].constant)


def name_of(cx: Context, node: Node | None, declared: str) -> str:
    name = (node and text_in(cx, node, "name")) or str(declared)
    return name[1:] if name.startswith(".") else f"{cx.scope.prefix}.{name}".lstrip(".")


def named(cx: Context, instance: Instance, node: Node | None, declared: str) -> Instance:
    name, path = name_of(cx, node, declared), f"{cx.scope.path}.{declared}"
    return replace(instance, node=node, name=name, path=path, scope=Scope(cx.scope))


def keywords(cx: Context, node: Node | None) -> list[str]:
    """For a constructor of something that P4Info lists."""
    if node is None:
        return []
    number = number_in(cx, node, "id")
    annotations = tuple(
        f"@{each.name}" + ("" if each.body is None else f"({' '.join(each.body)})")
        for each in cx.source.annotations(node)
        if each.name not in _NOT_LISTED and not each.is_structured
    )
    return [f"id={number}"] * bool(number) + [f"annotations={annotations!r}"] * bool(annotations)


def field(cx: Context, name: str, kind: Type, node: Node | None, match: str = "") -> str:
    """The code for a `Field`."""
    if (bits := bits_of(kind)) is None:
        cx.refuse(f"`{name}` is set by a controller, so it needs a width, which {kind} lacks")
    if bits.width > MAX_FIELD_BITS:
        cx.unsupported(f"a key, parameter or digest of more than {MAX_FIELD_BITS} bits")
    parts = [repr(str(name)), str(bits.width), *[repr(match)] * bool(match)]
    if number := node and number_in(cx, node, "id"):
        parts.append(f"id={number}")
    if isinstance(kind, NewType):
        parts.append(f"type_name={kind.name!r}")
    return f"p4.Field({', '.join(parts)})"


def key_name(cx: Context, node: Node) -> str:
    parts: list[Any] = node.children
    match node.data:
        case "name" | "global_name":
            return str(parts[0])
        case "member":
            name = _field_name(cx, *parts)
            return name[1:] if name.startswith(".") else f"{key_name(cx, parts[0])}.{name}"
        case "call" if parts[0].data == "member" and parts[0].children[1] == "isValid":
            return f"{key_name(cx, parts[0].children[0])}.$valid$"
        case "index" | "slice":
            return f"{key_name(cx, parts[0])}[{':'.join(key_name(cx, each) for each in parts[1:])}]"
        case "binary" if parts[1] == "&":
            return f"{key_name(cx, parts[0])} & {key_name(cx, parts[2])}"
        case "number":
            return format(expressions.integer(cx, node), "#x" if "0x" in parts[0].lower() else "d")
    return " ".join(cx.source.text_of(node).split())


def _field_name(cx: Context, owner: Node, declared: str) -> str:
    with cx.aside():
        kind = getattr(expressions.evaluate(cx, owner), "type", None)
    node = kind.field_nodes().get(declared) if isinstance(kind, Aggregate) else None
    return (node and text_in(cx, node, "name")) or str(declared)
