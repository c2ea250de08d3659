"""Compiling Python statements."""

import ast
from functools import partial

from dataplane.compiler import ir
from dataplane.compiler.frontend import (
    arithmetic,
    attributes,
    calls,
    conditions,
    expressions,
    loops,
    merging,
)
from dataplane.compiler.frontend.scope import Exit, Scope
from dataplane.compiler.frontend.values import Decision, Maybe, Value, describe
from dataplane.language.verdicts import Verdict

_NO_EXCEPTIONS = 'There are no exceptions. Use `if`, and `return drop("reason")`.'
_USE_STATE = "Keep what changes in a Register, a Counter or a Table."
_DEFINE_OUTSIDE = "Move it to the top of the file, or make it a method."
_REFUSED: dict[type, tuple[str, str]] = {
    ast.While: (
        "a loop needs a constant bound",
        "Use `for _ in range(N)`, or compute the result directly.",
    ),
    ast.Try: ("`try` is not supported", _NO_EXCEPTIONS),
    ast.Raise: ("`raise` is not supported", _NO_EXCEPTIONS),
    ast.Assert: ("`assert` is not supported", _NO_EXCEPTIONS),
    ast.Global: ("`global` is not supported", _USE_STATE),
    ast.Nonlocal: ("`nonlocal` is not supported", _USE_STATE),
    ast.Delete: ("`del` is not supported", "Remove an entry with `table.remove(entry)`."),
    ast.Match: ("`match` is not supported", "Use `if` and `elif`."),
    ast.With: ("`with` is not supported", "Do it in `__init__`."),
    ast.Import: ("nothing can be imported here", "Move it to the top of the file."),
    ast.ImportFrom: ("nothing can be imported here", "Move it to the top of the file."),
    ast.FunctionDef: ("a function cannot be defined here", _DEFINE_OUTSIDE),
    ast.ClassDef: ("a class cannot be defined here", _DEFINE_OUTSIDE),
}


def execute_all(scope: Scope, nodes: list[ast.stmt]) -> None:
    for node in nodes:
        if scope.names is not None:
            execute(scope, node)


def execute(scope: Scope, node: ast.stmt) -> None:
    scope.move_to(node)
    match node:
        case ast.Expr():
            _discard(scope, node)
        case ast.Assign():
            value = expressions.evaluate(scope, node.value)
            if len(node.targets) > 1:
                value = scope.pin(value)
            for target in node.targets:
                assign(scope, target, value)
        case ast.AnnAssign():
            if node.value:
                assign(scope, node.target, expressions.evaluate(scope, node.value))
        case ast.AugAssign() if type(node.op) in expressions.SYMBOLS:
            _augment(scope, node)
        case ast.If():
            _branch(scope, node)
        case ast.For():
            loops.compile_loop(scope, node)
        case ast.Break() | ast.Continue():
            loops.jump(scope, ir.Break if isinstance(node, ast.Break) else ir.Continue)
        case ast.Return():
            value = node.value and expressions.evaluate(scope, node.value)
            scope.move_to(node)
            scope.returns.append(Exit(scope.block, {}, value, scope.at))
            scope.names = None
        case ast.Pass():
            pass
        case ast.Raise(exc=ast.Call(args=[ast.Constant(value=str(message))])) if scope.trusted:
            # This is how the library refuses a misuse that is plain at compile time.
            scope.refuse(message)
        case _:
            first_word = scope.blame.text[node.col_offset :].split()[:1] or [""]
            scope.blame = scope.blame._replace(end_column=node.col_offset + len(first_word[0]))
            scope.refuse(*_REFUSED.get(type(node), ("this statement is not supported", "")))


def assign(scope: Scope, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name():
            scope.locals[target.id] = scope.pin(value, target.id)
        case ast.Attribute():
            steps = (lambda: value, partial(expressions.evaluate, scope, target.value))
            value, owner = expressions.in_order(scope, steps)
            scope.move_to(target)
            attributes.write(scope, owner, target.attr, value)
        case ast.Subscript():
            place = partial(expressions.evaluate_all, scope, [target.value, target.slice])
            value, (container, index) = expressions.in_order(scope, (lambda: value, place))
            scope.move_to(target)
            calls.call_special(scope, container, "__setitem__", index, value)
        case ast.Tuple() | ast.List():
            _unpack(scope, target.elts, value)
        case _:
            scope.refuse("this cannot be assigned to", "Name each item of the tuple.")


def _unpack(scope: Scope, targets: list[ast.expr], value: Value) -> None:
    if isinstance(value, Maybe):
        arithmetic.require_integer(scope, value)
    if not isinstance(value, tuple | list) or len(value) != len(targets):
        scope.refuse(f"{describe(value)} cannot be unpacked into {len(targets)} names")
    hints = [getattr(target, "id", getattr(target, "attr", "item")) for target in targets]
    items = [scope.pin(item, hint) for item, hint in zip(value, hints, strict=True)]
    for target, item in zip(targets, items, strict=True):
        assign(scope, target, item)


def _discard(scope: Scope, node: ast.Expr) -> None:
    if isinstance(expressions.evaluate(scope, node.value), Verdict | Decision):
        scope.move_to(node)
        scope.refuse("this verdict has no effect", "Put `return` before it.")


def _augment(scope: Scope, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Attribute):
        owner = scope.pin(expressions.evaluate(scope, target.value))
        scope.move_to(target)
        read = partial(attributes.read, scope, owner, target.attr)
        write = partial(attributes.write, scope, owner, target.attr)
    elif isinstance(target, ast.Subscript):
        place = scope.pin(tuple(expressions.evaluate_all(scope, [target.value, target.slice])))
        scope.move_to(target)
        read = partial(expressions.subscript, scope, *place)
        write = partial(calls.call_special, scope, place[0], "__setitem__", place[1])
    else:
        read, write = partial(expressions.evaluate, scope, target), partial(assign, scope, target)
    old, operand = expressions.in_order(
        scope, (read, partial(expressions.evaluate, scope, node.value))
    )
    scope.move_to(node)
    if isinstance(old, list | set | dict):
        scope.refuse(f"{describe(old)} cannot be changed here", _USE_STATE)
    write(arithmetic.binary(scope, expressions.SYMBOLS[type(node.op)], old, operand))


def _branch(scope: Scope, node: ast.If) -> None:
    test = conditions.test(scope, node.test)
    before = scope.locals
    if isinstance(test.truth, bool):
        before.update(test.if_true if test.truth else test.if_false)
        execute_all(scope, node.body if test.truth else node.orelse)
        return
    scope.move_to(node)
    branch = ir.If(scope.at, test.truth, [], [])
    scope.emit(branch)
    ways = []
    for body, block, facts in (
        (node.body, branch.if_true, test.if_true),
        (node.orelse, branch.if_false, test.if_false),
    ):
        scope.names = before | facts
        with scope.writing_to(block):
            execute_all(scope, body)
        if scope.names is not None:
            ways.append(Exit(block, scope.names))
    scope.names = merging.merge(scope, ways, before)
