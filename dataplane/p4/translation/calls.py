"""Calls. Each action, function, control and parser becomes a method, for each way it is called."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from lark import Tree

from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import (
    arguments,
    declarations,
    expressions,
    externs,
    members,
    naming,
    parsers,
    statements,
    storage,
    tables,
)
from dataplane.p4.translation.context import Context, Frame
from dataplane.p4.translation.types import VOID, Declared, Type, is_composite, is_wide
from dataplane.p4.translation.values import (
    Argument,
    Instance,
    Method,
    Place,
    Routine,
    Scalar,
    Scope,
    Specialised,
    Table,
    Value,
)

#: The compiler allows 40, with the library's own.
MAX_CALL_DEPTH = 20


def call(cx: Context, node: Node) -> Value:
    function, *given = node.children
    if (result := parsers.extract_next(cx, function, given)) is not NotImplemented:
        return result
    callee, types = expressions.evaluate(cx, function), tuple[Type, ...]()
    if isinstance(callee, Specialised):
        callee, types = callee
    if isinstance(callee, Declared):
        return construct(cx, node)
    if isinstance(callee, Routine):
        routine = overload(cx, [callee, *callee.overloads], given, callee.name)
        if routine.node.data == "extern_function":
            return externs.call_function(cx, routine, types, given)
        if routine.node.data == "action" and cx.frame.kind == "control":
            cx.called_actions.append(routine)
        return invoke(cx, routine, given, types)
    if not isinstance(callee, Method):
        cx.refuse(f"{storage.describe(callee)} cannot be called")
    owner = callee.receiver
    if isinstance(owner, Declared) and callee.name == "apply" and owner.node.data == "block_type":
        owner = naming.named(cx, _instantiate(cx, owner, []), None, owner.name)
    if isinstance(owner, Instance) and owner.type.kind == "extern":
        return externs.call_method(cx, owner, callee.name, types, given)
    if not isinstance(owner, Table | Instance):
        return members.call(cx, callee, given)
    if callee.name != "apply" or (isinstance(owner, Table) and given):
        cx.refuse(f"`{owner.name}` has only the method `apply`")
    if isinstance(owner, Table):
        return tables.apply(cx, owner)
    if owner.type.kind != cx.frame.kind:
        cx.refuse(f"a {owner.type.kind} cannot be applied in a {cx.frame.kind}")
    listed = arguments.parameters_of(owner.type.node.children[3])
    if not arguments.takes(owner.type.node.children[3], given):
        cx.refuse(f"`{owner.type}` takes {_signature(listed)}")
    arguments.evaluate(cx, listed, given)
    apply_block(cx, owner, listed)
    return None


def parameters_in(routine: Routine) -> Node:
    return next(each for each in routine.node.children if getattr(each, "data", "") == "parameters")


def generics_of(node: Node) -> list[str]:
    found = (each for each in node.children if getattr(each, "data", "") == "type_parameters")
    return [str(name) for each in found for name in each.children]


def overload(cx: Context, routines: list[Routine], given: list[Node], name: str) -> Routine:
    for routine in routines:
        if arguments.takes(parameters_in(routine), given):
            return routine
    choices = (_signature(arguments.parameters_of(parameters_in(each))) for each in routines)
    cx.refuse(f"`{name}` takes {' or '.join(choices)}")


def _signature(parameters: list[Argument]) -> str:
    return f"({', '.join(each.name for each in parameters)})"


def construct(cx: Context, node: Node) -> Value:
    kind = expressions.evaluate(cx, node.children[0])
    return _instantiate(cx, kind, node.children[1:]) if isinstance(kind, Declared) else None


def _instantiate(cx: Context, kind: Declared, given: list[Node]) -> Instance:
    if kind.kind == "value_set" and len(given) == 1:
        return Instance(kind, {"size": expressions.evaluate(cx, given[0])})
    parts: list[Any] = kind.node.children
    nodes = [each for each in parts[2:] if kind.kind == "extern" and each.data == "constructor"]
    constructors = [Routine(each, kind.scope, kind.name) for each in nodes]
    if kind.kind == "package" or kind.node.data == "block_type":
        listed = parts[3 if kind.kind == "package" else 4] or Tree("parameters", [])
        constructors = [Routine(Tree("constructor", [listed]), kind.scope, kind.name)]
    if not constructors:
        cx.refuse(f"{kind} has no constructor that takes these arguments")
    bound = arguments.parameters_of(parameters_in(overload(cx, constructors, given, kind.name)))
    arguments.evaluate(cx, bound, given)
    arguments.settle(cx, bound, kind.parameters, kind.arguments, kind.scope)
    for each in bound:
        if not declarations.is_constant(each.value):
            cx.refuse(f"`{each.name}` must be known when the program is compiled")
    return Instance(kind, {each.name: each.value for each in bound})


@contextmanager
def _entering(cx: Context, node: Node, name: str, scope: Scope) -> Iterator[None]:
    if any(node is each for each in cx.calling) or len(cx.calling) == MAX_CALL_DEPTH:
        cx.refuse(f"`{name}` calls itself, or calls nest more than {MAX_CALL_DEPTH} deep")
    at = cx.at
    cx.calling.append(node)
    cx.move_to(node)
    with cx.within(scope):
        yield
    cx.calling.pop()
    cx.at = at


def invoke(
    cx: Context,
    routine: Routine,
    given: list[Node],
    types: tuple[Type, ...] = (),
    data: Sequence[Scalar] = (),
) -> Value:
    """An action's `data` are its last arguments, which a table's entry gives."""
    is_action = routine.node.data == "action"
    if is_action and cx.frame.kind not in ("control", "action", "table"):
        cx.refuse(f"an action cannot be called in a {cx.frame.kind}")
    listed = arguments.parameters_of(parameters_in(routine))
    arguments.evaluate(cx, listed, given)
    for each, value in zip(listed[len(given) :], data, strict=False):
        arguments.provide(cx, each, value)
    scope = arguments.settle(cx, listed, generics_of(routine.node), types, routine.scope)
    bound, passed = _bind(cx, listed, is_action=is_action, may_share=not routine.scope.path)
    # Each call in a deparser emits anew.
    key = cx.stage, len(cx.emitted), tuple(scope.own.values()), *bound.items(), *passed
    if key not in routine.methods:
        with _entering(cx, routine.node, routine.name, scope):
            routine.methods[key] = _write_routine(cx, routine, listed, bound)
    method, may_exit, result = routine.methods[key]
    code = f"self.{method}({', '.join(['phv', *(value.code for value in passed.values())])})"
    if isinstance(result, Type):
        result = Scalar(result, cx.local("result", code))
    else:
        cx.emit(code)
        result = result and replace(storage.copy_of(cx, result, result.type), is_writable=False)
    arguments.copy_out(cx, listed, bound)
    follow_exit(cx, may_exit)
    return result


def _bind(
    cx: Context, listed: list[Argument], *, is_action: bool, may_share: bool
) -> tuple[dict[str, Value], dict[str, Scalar]]:
    """What the parameters stand for, and those of them that are passed as Python's."""
    bound, passed = {}, {}
    for each in listed:
        assert each.type is not None
        if isinstance(each.value, Instance) or (not is_action and _is_folded(each)):
            bound[each.name] = each.value
        elif each.direction.endswith("out") or is_composite(each.type):
            bound[each.name] = arguments.place_for(cx, each, listed, may_share=may_share)
        else:
            passed[each.name] = storage.scalar(cx, each.value)
    if any(each.direction == "out" for each in listed):
        passed = {name: storage.pinned(cx, value) for name, value in passed.items()}
    arguments.reset_outputs(cx, listed, bound)
    return bound, passed


def _is_folded(argument: Argument) -> bool:
    """A parameter without a direction is a constant."""
    return not argument.direction and declarations.is_constant(argument.value)


def _write_routine(
    cx: Context, routine: Routine, listed: list[Argument], bound: dict[str, Value]
) -> tuple[str, bool, Value]:
    node, body = routine.node, routine.node.children[-1]
    frame = Frame(
        str(node.data), cx.attribute_names(routine.name), has_loops=statements.has_loops(body)
    )
    kind = frame.result_type = (
        VOID if node.data == "action" else expressions.type_of(cx, node.children[0])
    )
    frame.result = cx.variable(f"{frame.name}_result", kind) if is_composite(kind) else None
    parameters = []
    for each in listed:
        assert each.type is not None
        if each.name in bound:
            cx.declare(each.name, bound[each.name])
        else:
            cx.declare(each.name, place := Place(each.type, frame.names(each.name), False))
            parameters.append(f"{place.code}: {_annotation(each.type)}")
    is_returned = kind != VOID and frame.result is None
    with cx.method(frame, parameters, _annotation(kind) if is_returned else "None"):
        if not statements.execute(cx, body) and kind != VOID:
            cx.refuse(f"`{routine.name}` does not return a value on every path")
    return frame.name, frame.may_exit, kind if is_returned else frame.result


def _annotation(kind: Type) -> str:
    return "tuple[int, ...]" if is_wide(kind) else "int"


def follow_exit(cx: Context, may_exit: bool) -> None:
    cx.frame.may_exit |= may_exit
    if may_exit and cx.frame.kind != "table":
        with cx.block("if phv.has_exited"):
            cx.emit("return")


def apply_block(cx: Context, instance: Instance, listed: list[Argument], method: str = "") -> None:
    """A parser or a control. Given the name for its `method`, it is one of the package's."""
    kind = instance.type
    if kind.node.data != "block_type":
        cx.refuse(f"{kind} has no body")
    scope = arguments.settle(cx, listed, kind.parameters, kind.arguments, kind.scope)
    bound: dict[str, Value] = {}
    for each in listed:
        is_fixed = isinstance(each.value, Instance) or _is_folded(each)
        bound[each.name] = (
            each.value if is_fixed else arguments.place_for(cx, each, listed, may_share=True)
        )
    if not method:
        arguments.reset_outputs(cx, listed, bound)
    frame = Frame(kind.kind, method or cx.attribute_names(instance.name))
    with _entering(cx, kind.node, kind.name, scope):
        cx.scope.prefix, cx.scope.path = instance.name, instance.path
        for name, value in (*bound.items(), *instance.arguments.items()):
            is_unnamed = isinstance(value, Instance) and not value.path
            cx.declare(name, naming.named(cx, value, None, name) if is_unnamed else value)
        with (
            cx.within(cx.scope),
            cx.method(frame, returns="int" if kind.kind == "parser" else "None"),
        ):
            (parsers.write_parser if kind.kind == "parser" else _write_control)(
                cx, kind.node.children[5:]
            )
    if method:
        return
    if kind.kind == "parser":
        outcome = cx.local("outcome", f"self.{frame.name}(phv)")
        arguments.copy_out(cx, listed, bound)
        cx.reject_unless(f"{outcome} == ACCEPT")
    else:
        cx.emit(f"self.{frame.name}(phv)")
        arguments.copy_out(cx, listed, bound)
        follow_exit(cx, frame.may_exit)


def _write_control(cx: Context, members: list[Node]) -> None:
    if not members or members[-1].data != "apply":
        cx.refuse("a control ends with its `apply` block")
    cx.frame.has_loops = statements.has_loops(members[-1])
    for member in members[:-1]:
        declarations.declare(cx, member)
    statements.execute(cx, members[-1].children[0])
