"""Bounded loops. One over a `range` stays a loop; one over a collection is unrolled."""

import ast
from collections.abc import ItemsView, KeysView, ValuesView

from dataplane.compiler import ir
from dataplane.compiler.frontend import expressions, merging, statements
from dataplane.compiler.frontend.scope import Exit, Names, Scope
from dataplane.compiler.frontend.values import Unusable, Value, describe, shape

MAX_ITERATIONS = 4096
MAX_UNROLLED = 256

COLLECTIONS = (tuple, list, dict, set, frozenset, bytes, KeysView, ValuesView, ItemsView)


def compile_loop(scope: Scope, node: ast.For) -> None:
    if node.orelse:
        scope.refuse("`else` on a loop is not supported", "Set a flag before the `break`.")
    items = expressions.evaluate(scope, node.iter)
    scope.move_to(node.iter)
    if isinstance(items, range) and isinstance(node.target, ast.Name):
        if len(items[: MAX_ITERATIONS + 1]) > MAX_ITERATIONS:
            scope.refuse(f"a loop runs at most {MAX_ITERATIONS} times", "Use a table instead.")
        if max(abs(items.start), abs(items.stop), abs(items.step)) >= 1 << 62:
            scope.refuse("this range is too wide for a loop", "Count from 0, and add the start.")
        if items:
            _counted_loop(scope, node, node.target.id, items)
    else:
        _unroll(scope, node, unrolled_items(scope, items))


def unrolled_items(scope: Scope, items: Value) -> tuple[Value, ...]:
    if not isinstance(items, (range, *COLLECTIONS)):
        scope.refuse(
            f"a loop cannot run over {describe(items)}",
            "Loop over `range(N)`, or over a list or tuple made in `__init__`.",
        )
    if scope.attempt(len, items) > MAX_UNROLLED:
        scope.refuse(
            f"a loop over a collection takes at most {MAX_UNROLLED} items",
            "Loop over `range(len(items))` and index them, or use a table.",
        )
    return tuple(items)


def jump(scope: Scope, kind: type[ir.Break | ir.Continue]) -> None:
    ways = scope.loops[-1]
    if ways is None:
        scope.refuse(
            f"`{kind.__name__.lower()}` needs a loop over a `range`",
            "Use `if`, or move the loop to a function and `return` from it.",
        )
    ways.append(Exit(scope.block, scope.locals, at=scope.at, jump=kind))
    scope.names = None


def _unroll(scope: Scope, node: ast.For, items: tuple[Value, ...]) -> None:
    scope.loops.append(None)
    for item in scope.pin(items):
        if scope.names is not None:
            statements.assign(scope, node.target, item)
            statements.execute_all(scope, node.body)
    scope.loops.pop()


def _counted_loop(scope: Scope, node: ast.For, counter: str, steps: range) -> None:
    at, entry = scope.at, Exit(scope.block, scope.locals)
    assigned = dict.fromkeys(
        name.id
        for name in ast.walk(node)
        if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)
    )
    carried = [name for name in assigned if name in entry.names and name != counter]
    forms = {name: merging.form_of_name(name, [entry]) for name in carried}
    earlier_returns = len(scope.returns)
    # The body can widen a variable, say from None to an entry. Then it is compiled again.
    while True:
        del scope.returns[earlier_returns:]
        loop = ir.Loop(at, ir.Var(counter), steps, [])
        ways = _compile_body(scope, node, loop, entry.names | forms | {counter: loop.counter})
        so_far = Exit([], forms)
        widened = {name: merging.form_of_name(name, [so_far, *ways]) for name in carried}
        if all(_same_form(widened[name], forms[name]) for name in carried):
            break
        forms = widened
    scope.at = at
    for way in (entry, *ways):
        merging.assign_forms(scope, way, forms)
        if way.jump:
            way.block.append(way.jump(way.at or at))
    scope.emit(loop)
    lost = {
        name: Unusable(f"`{name}` has no value after its loop", "Copy it to a variable set before.")
        for name in assigned
    }
    scope.names = entry.names | lost | forms if ways else None


def _compile_body(scope: Scope, node: ast.For, loop: ir.Loop, names: Names) -> list[Exit]:
    ways: list[Exit] = []
    scope.names = names
    scope.loops.append(ways)
    with scope.writing_to(loop.body):
        statements.execute_all(scope, node.body)
    scope.loops.pop()
    return ways if scope.names is None else [*ways, Exit(loop.body, scope.names)]


def _same_form(new: Value, old: Value) -> bool:
    return isinstance(old, Unusable) or shape(new) == shape(old)
