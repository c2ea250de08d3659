"""Calls. A function is compiled once for each combination of compile-time arguments."""

import ast
import inspect
from collections.abc import Callable
from functools import lru_cache, partial
from types import FunctionType, MethodType
from typing import Any

from dataplane.compiler import ir, sources, walk
from dataplane.compiler.frontend import (
    attributes,
    expressions,
    merging,
    primitives,
    statements,
    storage,
)
from dataplane.compiler.frontend.scope import Exit, Names, Scope
from dataplane.compiler.frontend.values import (
    Decision,
    Method,
    Value,
    describe,
    is_static,
    parts,
    rebuild,
    record_kind,
    shape,
    with_parts,
)
from dataplane.compiler.sources import CompileError, Location
from dataplane.language.function import NetworkFunction
from dataplane.language.packets.parts import Part
from dataplane.language.records import Record
from dataplane.language.state.base import State
from dataplane.language.state.meters import Rate, TokenBucket
from dataplane.language.verdicts import Verdict

MAX_DEPTH = 40


def evaluate_call(scope: Scope, node: ast.Call) -> Value:
    callee = expressions.evaluate(scope, node.func)
    scope.move_to(node)
    if callee is print or callee is breakpoint:
        if not scope.compilation.allow_debugging:
            scope.refuse(
                f"`{callee.__name__}` works on the python target only",
                "Run with `--target python`, or count with a Counter.",
            )
        return None
    if any(keyword.arg is None for keyword in node.keywords):
        scope.refuse("`**` is not supported in a call", "Name each argument.")
    steps: list[Callable[[], Value]] = [
        lambda: callee,
        lambda: tuple(expressions.evaluate_all(scope, node.args)),
        *(partial(expressions.evaluate, scope, keyword.value) for keyword in node.keywords),
    ]
    callee, arguments, *named = expressions.in_order(scope, steps)
    scope.move_to(node)
    names = [str(keyword.arg) for keyword in node.keywords]
    return call(scope, callee, list(arguments), dict(zip(names, named, strict=True)))


def call(scope: Scope, callee: Value, arguments: list[Value], named: Names | None = None) -> Value:
    named = named or {}
    if isinstance(callee, Method):
        callee, arguments = callee.function, [callee.receiver, *arguments]
    elif isinstance(callee, MethodType):
        callee, arguments = callee.__func__, [callee.__self__, *arguments]
    if handler := primitives.handler_for(callee):
        scope.attempt(_signature(handler).bind, scope, *arguments, **named)
        return handler(scope, *arguments, **named)
    if isinstance(callee, type) and issubclass(callee, Record):
        return storage.make_record(scope, callee, arguments, named)
    if isinstance(callee, FunctionType) and not attributes.is_foreign(callee):
        bound = scope.attempt(_signature(callee).bind, *arguments, **named)
        bound.apply_defaults()
        return _call_function(scope, callee, dict(bound.arguments))
    if isinstance(callee, type | FunctionType) or inspect.isbuiltin(callee):
        scope.refuse(
            f"`{callee.__name__}` cannot be called while packets are processed",
            "Call it in `__init__` and keep the result. For the time, use `packet.time`.",
        )
    return call_special(scope, callee, "__call__", *arguments, **named)


def call_special(scope: Scope, owner: Value, name: str, /, *arguments: Any, **named: Any) -> Value:
    """Call the method behind an operator, such as `__getitem__`."""
    method = attributes.find(scope, owner, name)
    if not isinstance(method, FunctionType):
        verb, remedy = _UNSUPPORTED[name]
        scope.refuse(f"{describe(owner)} cannot be {verb}", remedy)
    return call(scope, method, [owner, *arguments], named)


_UNSUPPORTED = {
    "__call__": ("called", ""),
    "__contains__": ("searched with `in`", "Use a tuple of constants, a PrefixSet or a Table."),
    "__getitem__": ("indexed", "A table has `lookup(key)`, and a packet `read(offset, u8)`."),
    "__setitem__": ("assigned to", "Keep what changes in a Register or a Table."),
    "__len__": ("measured with `len`", "A packet's size is `packet.length`."),
}


@lru_cache(maxsize=1024)
def _signature(function: FunctionType) -> inspect.Signature:
    return inspect.signature(function, follow_wrapped=False)


def _call_function(scope: Scope, function: FunctionType, arguments: Names) -> Value:
    key = function, shape(tuple(arguments.values()))
    compilation = scope.compilation
    if key not in compilation.functions:
        if key in compilation.in_progress or len(compilation.in_progress) == MAX_DEPTH:
            scope.refuse(
                f"`{function.__name__}` calls itself, or calls nest more than {MAX_DEPTH} deep",
                "Use a loop with a constant bound.",
            )
        compilation.in_progress.append(key)
        try:
            node = _definition(scope, function)
            if expanded := _expand(scope, function, node, arguments):
                return expanded[0]
            compilation.functions[key] = specialise(scope, function, arguments)
        finally:
            compilation.in_progress.pop()
    return _emit_call(scope, key, arguments)


def _emit_call(scope: Scope, key: object, arguments: Names) -> Value:
    compiled, form = scope.compilation.functions[key]
    targets = [ir.Var(part.hint) for part in parts(form) if isinstance(part, ir.Var)]
    if targets or not isinstance(compiled.body[0], ir.Return):
        scope.emit(ir.Call(scope.at, targets, compiled, parts(tuple(arguments.values()))))
    return with_parts(form, iter(targets))


def _definition(scope: Scope, function: FunctionType) -> ast.FunctionDef:
    node = sources.definition(function)
    if node is None:
        scope.refuse(
            f"the source of `{function.__name__}` cannot be found",
            "Define it with a plain `def`, in a file.",
        )
    return node


def _body(node: ast.FunctionDef) -> list[ast.stmt]:
    return node.body[1:] if ast.get_docstring(node, clean=False) is not None else node.body


def _expand(
    scope: Scope, function: FunctionType, node: ast.FunctionDef, arguments: Names
) -> tuple[Value] | None:
    """Compile a one-line function in its caller, unless that takes more than a little code."""
    body = _body(node)
    if len(body) != 1 or not isinstance(body[0], ast.Return | ast.Expr | ast.Assign):
        return None
    if _is_process(function, arguments):
        return None
    uses = _names_used(body[0])
    for pin_all in (False, True):
        setup: ir.Block = []
        with scope.writing_to(setup):
            names = {
                name: scope.pin(value, name) if pin_all or uses.count(name) > 1 else value
                for name, value in arguments.items()
            }
        inner = Scope(scope.compilation, function, names, [], scope.at, scope.blame)
        inner.pinned_location = inner.trusted
        value = None
        if not isinstance(body[0], ast.Return):
            statements.execute(inner, body[0])
        elif body[0].value:
            value = expressions.evaluate(inner, body[0].value)
        if len(inner.block) > 2 or any(map(walk.blocks, inner.block)):
            return None
        # An argument may be computed late only if nothing can have changed it by then.
        if pin_all or not inner.block or (len(inner.block) == 1 and is_static(value)):
            break
    scope.block += setup + inner.block
    return (value,)


@lru_cache(maxsize=1024)
def _names_used(statement: ast.stmt) -> list[str]:
    return [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]


def specialise(scope: Scope, function: FunctionType, arguments: Names) -> tuple[ir.Function, Value]:
    """Compile a function whose parameters are the run-time parts of `arguments`."""
    node = _definition(scope, function)
    names = {name: _parameters(name, value) for name, value in arguments.items()}
    at = Location(function.__code__.co_filename, node.lineno, node.col_offset)
    parameters = [part for part in parts(tuple(names.values())) if isinstance(part, ir.Var)]
    compiled = ir.Function(_title(function, arguments), at, parameters)
    if isinstance(receiver := arguments.get("self"), State):
        compiled.receiver = receiver
    if function is TokenBucket.take and isinstance(rate := arguments["rate"], Rate):
        cost = arguments["cost"]
        compiled.policing = rate.per_second, rate.burst, cost if isinstance(cost, int) else 0
    blame = scope.blame if at.in_library else at
    inner = Scope(scope.compilation, function, names, compiled.body, at, blame)
    if node.args.kwarg:
        inner.refuse("`**` parameters are not supported", "Name each parameter.")
    statements.execute_all(inner, _body(node))
    if inner.names is not None:
        inner.returns.append(Exit(inner.block, {}, None, at))
    if _is_process(function, arguments):
        _check_verdicts(node.name, inner.returns)
    inner.blame = blame
    try:
        form = merging.common_form([way.value for way in inner.returns], node.name.strip("_"))
    except merging.MismatchError as mismatch:
        inner.refuse(f"`{node.name}` returns {mismatch}", "Return one type, or that type and None.")
    for way in inner.returns:
        way.block.append(ir.Return(way.at or at, merging.fill(inner, form, way.value)))
    compiled.result_count = len(parts(form))
    return compiled, form


def _parameters(name: str, value: Value) -> Value:
    if kind := record_kind(value):
        fields = getattr(value, "fields", None)
        if fields is not None:
            return type(value)(kind, {f: _parameters(f, field) for f, field in fields.items()})
    return rebuild(value, lambda _: ir.Var(name))


def _title(function: FunctionType, arguments: Names) -> str:
    owner = next(iter(arguments.values()), None)
    name = function.__name__.strip("_")
    return f"{owner._name}.{name}" if isinstance(owner, Part) and "self" in arguments else name


def _is_process(function: FunctionType, arguments: Names) -> bool:
    owner = next(iter(arguments.values()), None)
    is_stage = function.__name__ == "process" or hasattr(function, "is_egress")
    return is_stage and isinstance(owner, NetworkFunction)


def _check_verdicts(name: str, returns: list[Exit]) -> None:
    for way in returns:
        if not isinstance(way.value, Verdict | Decision):
            assert way.at is not None
            raise CompileError(
                way.at,
                f"`{name}` can return {describe(way.value)} instead of a verdict",
                'End every path with `return forward()` or `return drop("reason")`.',
            )
