"""Binding a call's arguments to parameters, with P4's copying in and out."""

from dataclasses import replace
from typing import Any

from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import declarations, expressions, storage
from dataplane.p4.translation.context import Context
from dataplane.p4.translation.types import DONT_CARE, INT, Declared, Type, is_composite
from dataplane.p4.translation.values import Argument, Instance, Place, Scope, Slice, Value


def parameters_of(node: Node) -> list[Argument]:
    return [
        Argument(str(name), str(direction.children[0]) if direction else "", each)
        for each in node.children
        for direction, _, name, _ in [each.children]
    ]


def takes(parameters: Node, given: list[Node]) -> bool:
    """Whether the arguments suit them, in their number and their names."""
    listed = parameters_of(parameters)
    names = [each.children[0] for each in given if each.data == "named"]
    used = [p for p in listed if p.name in names] if names else listed[: len(given)]
    left = (each.node.children[3] for each in listed if each not in used)
    return len(used) == len(given) and len(names) in (0, len(given)) and None not in left


def evaluate(cx: Context, parameters: list[Argument], given: list[Node]) -> None:
    """In the order in which they are written."""
    by_name = {each.name: each for each in parameters}
    for place, node in enumerate(given):
        own = by_name[str(node.children[0])] if node.data == "named" else parameters[place]
        value = expressions.evaluate(cx, node.children[1] if node.data == "named" else node)
        provide(cx, own, value, is_pinned=expressions.has_effects(given[place + 1 :]))


def provide(cx: Context, argument: Argument, value: Value, *, is_pinned: bool = False) -> None:
    if argument.direction.endswith("out"):
        whole = value
        while isinstance(whole, Slice):
            whole = whole.whole
        is_ignored = value == DONT_CARE and argument.direction == "out"
        if not (is_ignored or (isinstance(whole, Place) and whole.is_writable)):
            cx.refuse(f"`{argument.name}` is `{argument.direction}`, so it needs a variable")
        argument.target = value
    if argument.direction != "out":
        is_pinned = is_pinned and not isinstance(value, Instance | Type)
        argument.value = storage.pinned(cx, value) if is_pinned else value


def settle(
    cx: Context,
    arguments: list[Argument],
    generics: list[str],
    given: tuple[Type, ...],
    scope: Scope,
) -> Scope:
    """Infer the type parameters, and convert each value. Return a scope that has those types."""
    if given and len(given) != len(generics):
        cx.refuse(f"this takes {len(generics)} type arguments, not {len(given)}")
    known = {name: kind for name, kind in zip(generics, given, strict=False) if kind != DONT_CARE}
    for each in arguments:
        kind = getattr(each.target or each.value, "type", None)
        if (
            (name := _plain_name(each)) in generics
            and kind is not None
            and known.get(name, INT) == INT
        ):
            known[name] = kind
    at = cx.at
    with cx.within(scope) as inner:
        for name in generics:
            cx.declare(name, known.get(name, DONT_CARE))
        for each in arguments:
            each.type = expressions.type_of(cx, each.node.children[1])
            if each.value is None and each.target is None:
                provide(cx, each, expressions.evaluate(cx, each.node.children[3]))
    cx.at = at
    for each in arguments:
        _convert(cx, each)
    return inner


def _plain_name(argument: Argument) -> Any:
    declared = argument.node.children[1]
    return declared.children[0] if declared.data == "name" else None


def _convert(cx: Context, argument: Argument) -> None:
    kind, value, target = argument.type, argument.value, argument.target
    assert kind is not None
    if isinstance(kind, Declared):
        if (
            not isinstance(value, Instance)
            or value.type.kind != kind.kind
            or (kind.kind == "extern" and value.type.name != kind.name)
        ):
            cx.refuse(f"`{argument.name}` needs {kind}, not {storage.describe(value)}")
    elif target not in (None, DONT_CARE):
        if target.type != kind:
            cx.refuse(f"`{argument.name}` needs {kind}, not {target.type}")
    elif value is not None and kind != DONT_CARE and getattr(value, "type", None) != kind:
        argument.value = storage.coerce(cx, value, kind)


def place_for(cx: Context, argument: Argument, others: list[Argument], *, may_share: bool) -> Place:
    """The caller's own variable, if no one could tell that from a copy; and otherwise a copy."""
    given, kind = argument.target or argument.value, argument.type
    assert kind is not None
    if kind == DONT_CARE:
        cx.refuse(f"the type of `{argument.name}` is not known", "Give the type arguments.")
    is_plain = isinstance(given, Place) and given.code.startswith("phv.") and not given.selections
    is_plain = (
        is_plain and argument.value in (None, given) and not (given.header and is_composite(kind))
    )
    place: Place
    if may_share and is_plain and not any(_clash(argument, other) for other in others):
        place, argument.is_shared = given, True
    else:
        place = cx.variable(argument.name, kind)
        if argument.value is not None:
            storage.assign(cx, place, argument.value)
    return replace(place, is_writable=argument.direction.endswith("out"))


def reset_outputs(cx: Context, arguments: list[Argument], bound: dict[str, Value]) -> None:
    for each in arguments:
        if each.direction == "out":
            declarations.reset(cx, bound[each.name])


def copy_out(cx: Context, arguments: list[Argument], bound: dict[str, Value]) -> None:
    for each in arguments:
        if each.target not in (None, DONT_CARE) and not each.is_shared:
            storage.assign(cx, each.target, bound[each.name])


def _clash(first: Argument, second: Argument) -> bool:
    """Whether they overlap, and one of them is written."""
    if first is second or not any(each.direction.endswith("out") for each in (first, second)):
        return False
    own, other = (_root(each.target or each.value) for each in (first, second))
    return bool(other) and (own.startswith(other) or other.startswith(own))


def _root(value: Value) -> str:
    if isinstance(value, Slice):
        return _root(value.whole)
    if isinstance(value, Place):
        return value.selections[0].stack if value.selections else value.code
    return ""
