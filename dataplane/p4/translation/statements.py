"""Statements."""

from collections.abc import Callable
from typing import Any

from lark import Tree

from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import declarations, expressions, loops, operators, scalars, storage
from dataplane.p4.translation.context import Context
from dataplane.p4.translation.types import BOOL, DONT_CARE, INT, VOID
from dataplane.p4.translation.values import Applied, Method, Routine, Scalar, Value


def has_loops(node: Node) -> bool:
    return any(each.data in ("for", "for_in") for each in node.iter_subtrees())


def execute(cx: Context, node: Node) -> bool:
    """Return whether control never gets past it."""
    cx.move_to(node)
    parts: list[Any] = node.children
    match node.data:
        case "block":
            with cx.within(cx.scope):
                return execute_all(cx, parts)
        case "constant" | "variable":
            declarations.declare_local(cx, node)
        case "assignment":
            _assign(cx, *parts)
        case "invocation":
            if parts[0].data != "call":
                cx.refuse("this does nothing", "A statement is an assignment or a call.")
            expressions.evaluate(cx, parts[0])
        case "if":
            return _if(cx, node)
        case "switch":
            return _switch(cx, parts[0], parts[1:])
        case "for" | "for_in":
            loops.write_loop(cx, node)
        case "break" | "continue":
            loops.jump(cx, str(node.data))
        case "return" | "exit":
            _leave(cx, node)
            return True
    return False


def execute_all(cx: Context, nodes: list[Node]) -> bool:
    ends = [execute(cx, node) for node in nodes]
    return any(ends)


def _assign(cx: Context, left: Node, op: str, right: Node) -> None:
    target = expressions.evaluate(cx, left)
    if op == "=":
        value = expressions.evaluate(cx, right)
    else:
        old = storage.scalar(cx, target)
        old = scalars.pinned(cx, old) if expressions.has_effects([right]) else old
        value = operators.binary(cx, op[:-1], old, expressions.scalar(cx, right))
    cx.move_to(left)
    if target != DONT_CARE:
        storage.assign(cx, target, value)


def _leave(cx: Context, node: Node) -> None:
    frame, given = cx.frame, node.children[0] if node.children else None
    if frame.kind == "parser" or (frame.kind, node.data) == ("function", "exit"):
        cx.refuse(f"`{node.data}` cannot be used in a {frame.kind}")
    if (given is None) != (frame.result_type == VOID):
        cx.refuse("`return` gives a value in a function that has a type, and nowhere else")
    cx.is_conditional = True
    if node.data == "exit":
        frame.may_exit = True
        cx.emit("phv.has_exited = True")
    value = given and storage.coerce(cx, expressions.evaluate(cx, given), frame.result_type)
    if frame.result:
        storage.assign(cx, frame.result, value)
    cx.emit(f"return {value.code}" if isinstance(value, Scalar) else "return")


def _if(cx: Context, node: Node) -> bool:
    """A chain of `else if` stays flat, unless a condition has effects."""
    holds, word, ends = expressions.condition(cx, node.children[0]), "if", True
    cx.is_conditional = True
    while True:
        _, body, otherwise = node.children
        with cx.block(f"{word} {holds.code}"), cx.within(cx.scope):
            ends &= execute(cx, body)
        if otherwise is None:
            return False
        if otherwise.data != "if":
            cx.move_to(otherwise)
            with cx.block("else"), cx.within(cx.scope):
                return execute(cx, otherwise) and ends
        with cx.aside() as lines:
            node, holds, word = otherwise, expressions.condition(cx, otherwise.children[0]), "elif"
        if lines:
            return _else_if(cx, node, lines, holds) and ends


def _else_if(cx: Context, node: Node, lines: list[Any], holds: Scalar) -> bool:
    with cx.block("else"), cx.within(cx.scope):
        cx.put(lines)
        # The rest of the chain goes on with this condition, under a name that P4 cannot spell.
        cx.declare(" holds", holds)
        return _if(
            cx, Tree("if", [Tree("name", [" holds"], node.meta), *node.children[1:]], node.meta)
        )


def _switch(cx: Context, subject: Node, cases: list[Node]) -> bool:
    if cx.frame.kind == "parser":
        cx.refuse("`switch` cannot be used in a parser", "Use `select`.")
    matches = _matcher(cx, expressions.evaluate(cx, subject))
    cx.is_conditional = True
    word, ends, seen, pending = "if", True, set[object](), list[Scalar]()
    for case in cases:
        label, body = case.children
        value = expressions.evaluate(cx, label)
        key, holds = (value, scalars.constant(BOOL, True)) if value == DONT_CARE else matches(value)
        if key in seen or DONT_CARE in seen:
            cx.refuse("this label is there twice, or follows `default`")
        seen.add(key)
        pending.append(holds)
        if body is not None:
            codes = " or ".join(each.code for each in pending)
            is_rest = value == DONT_CARE and word == "elif"
            with cx.block("else" if is_rest else f"{word} {codes}"):
                ends &= execute(cx, body)
            word, pending = "elif", []
    return ends and DONT_CARE in seen and not pending


def _matcher(cx: Context, subject: Value) -> Callable[[Value], tuple[object, Scalar]]:
    if isinstance(subject, Method) and isinstance(applied := subject.receiver, Applied):

        def is_action(label: Value) -> tuple[object, Scalar]:
            if not isinstance(label, Routine) or label not in applied.table.actions:
                cx.refuse(f"this is not one of the actions of `{applied.table.name}`")
            return label, Scalar(BOOL, f"{applied.choice} == {applied.table.actions.index(label)}")

        return is_action
    value = scalars.pinned(cx, storage.scalar(cx, subject))
    if value.type == BOOL:
        cx.refuse("`switch` does not take a bool", "Use `if`.")

    def is_equal(label: Value) -> tuple[object, Scalar]:
        given = storage.scalar(cx, label)
        given = storage.coerce(cx, given, value.type) if given.type == INT else given
        return expressions.known(cx, given), operators.binary(cx, "==", value, given)

    return is_equal
