"""Evaluating a Python expression to a compile-time value."""

import ast
from collections.abc import Callable, Iterable
from functools import partial

from dataplane.compiler import ir, walk
from dataplane.compiler.frontend import arithmetic, attributes, calls, conditions, primitives
from dataplane.compiler.frontend.scope import Scope
from dataplane.compiler.frontend.values import Unusable, Value, describe, is_static, parts
from dataplane.compiler.observations import MISSING
from dataplane.errors import did_you_mean

SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
}

_NO_ALLOCATION = "Nothing is allocated for a packet. Use a tuple, a Record or a Table."
_REFUSED: dict[type, tuple[str, str]] = {
    ast.List: ("a list cannot be built here", _NO_ALLOCATION),
    ast.Set: ("a set cannot be built here", _NO_ALLOCATION),
    ast.Dict: ("a dict cannot be built here", _NO_ALLOCATION),
    ast.ListComp: ("comprehensions are not supported", "Write a `for` loop."),
    ast.SetComp: ("comprehensions are not supported", "Write a `for` loop."),
    ast.DictComp: ("comprehensions are not supported", "Write a `for` loop."),
    ast.GeneratorExp: ("generators are not supported", "Write a `for` loop."),
    ast.Lambda: ("a lambda cannot be compiled", "Write a method, or a function beside the class."),
    ast.JoinedStr: ("text cannot be built here", "Use a literal, or build it in `__init__`."),
}


def evaluate(scope: Scope, node: ast.expr) -> Value:
    scope.move_to(node)
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return _name(scope, node.id)
        case ast.Attribute():
            owner = evaluate(scope, node.value)
            scope.move_to(node)
            return attributes.read(scope, owner, node.attr)
        case ast.Call():
            return calls.evaluate_call(scope, node)
        case ast.BinOp() if type(node.op) in SYMBOLS:
            left, right = evaluate_all(scope, [node.left, node.right])
            scope.move_to(node)
            return arithmetic.binary(scope, SYMBOLS[type(node.op)], left, right)
        case ast.Compare() | ast.UnaryOp(op=ast.Not()):
            return conditions.test(scope, node).truth
        case ast.UnaryOp():
            return _unary(scope, node)
        case ast.BoolOp():
            return conditions.either(scope, node, node.values)
        case ast.IfExp():
            branches = (partial(evaluate, scope, branch) for branch in (node.body, node.orelse))
            return conditions.choose(scope, conditions.test(scope, node.test), *branches)
        case ast.Tuple():
            return tuple(evaluate_all(scope, node.elts))
        case ast.Subscript():
            container, index = evaluate_all(scope, [node.value, node.slice])
            scope.move_to(node)
            return subscript(scope, container, index)
        case ast.Slice():
            ends = (node.lower, node.upper, node.step)
            return _slice(scope, [end and evaluate(scope, end) for end in ends])
        case ast.NamedExpr():
            value = scope.pin(evaluate(scope, node.value), node.target.id)
            scope.locals[node.target.id] = value
            return value
        case ast.List() | ast.Set() if all(isinstance(item, ast.Constant) for item in node.elts):
            constants = ast.literal_eval(node)
            return constants if isinstance(constants, list) else frozenset(constants)
    scope.refuse(*_REFUSED.get(type(node), ("this expression is not supported", "")))


def evaluate_all(scope: Scope, nodes: list[ast.expr]) -> list[Value]:
    """Evaluate from left to right, and unpack any starred tuples."""
    values = in_order(
        scope,
        (partial(evaluate, scope, n.value if isinstance(n, ast.Starred) else n) for n in nodes),
    )
    unpacked: list[Value] = []
    for node, value in zip(nodes, values, strict=True):
        if isinstance(node, ast.Starred) and not isinstance(value, tuple | list):
            scope.refuse(f"`*` unpacks a tuple, not {describe(value)}")
        unpacked += value if isinstance(node, ast.Starred) else [value]
    return unpacked


def in_order(scope: Scope, steps: Iterable[Callable[[], Value]]) -> list[Value]:
    """Run the steps so that no later one's effects can change an earlier one's value."""
    values: list[Value] = []
    for step in steps:
        effects: ir.Block = []
        with scope.writing_to(effects):
            value = step()
        if effects:
            values = [scope.pin(earlier) if _reads(earlier) else earlier for earlier in values]
            scope.block += effects
        values.append(value)
    return values


def _reads(value: Value) -> bool:
    return any(
        isinstance(node, ir.Read)
        for part in parts(value)
        for node in (part, *walk.expressions(part))
    )


def subscript(scope: Scope, container: Value, index: Value) -> Value:
    if not isinstance(container, tuple | list | range | dict | str | bytes):
        return calls.call_special(scope, container, "__getitem__", index)
    if is_static(index):
        return scope.fold(container.__getitem__, index)
    return primitives.read_constant(scope, container, index)


def _slice(scope: Scope, ends: list[Value]) -> slice:
    if not all(map(is_static, ends)):
        scope.refuse("a slice needs constant ends", "For bytes, use `packet.read(offset, u8)`.")
    return slice(*ends)


def _unary(scope: Scope, node: ast.UnaryOp) -> Value:
    operand = evaluate(scope, node.operand)
    scope.move_to(node)
    if isinstance(node.op, ast.Invert):
        return arithmetic.binary(scope, "^", operand, -1)
    return arithmetic.binary(scope, "-" if isinstance(node.op, ast.USub) else "+", 0, operand)


def _name(scope: Scope, name: str) -> Value:
    function = scope.function
    code = function.__code__
    if name in scope.locals:
        value = scope.locals[name]
        if isinstance(value, Unusable):
            scope.refuse(value.problem, value.remedy)
        return value
    if name in code.co_varnames or name in code.co_cellvars:
        scope.refuse(f"`{name}` is used before it is set")
    if (value := scope.compilation.observed.name(function, name)) is not MISSING:
        return value
    names = [*scope.locals, *(known for known in function.__globals__ if known[0] != "_")]
    scope.refuse(f"`{name}` is not defined", did_you_mean(name, names))
