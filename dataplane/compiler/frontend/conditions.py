"""Tests and choices: truth, comparisons, `and`, `or`, and what they prove about None."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from dataplane.compiler import ir
from dataplane.compiler.frontend import arithmetic, calls, expressions, merging
from dataplane.compiler.frontend.arithmetic import Truth, logical, negate
from dataplane.compiler.frontend.scope import Exit, Names, Scope
from dataplane.compiler.frontend.storage import as_struct
from dataplane.compiler.frontend.values import (
    Decision,
    Maybe,
    Value,
    describe,
    is_integer,
    is_static,
    record_kind,
    with_parts,
)
from dataplane.language.packets.parts import Part
from dataplane.language.state.base import State
from dataplane.language.verdicts import Verdict

MAX_MEMBERS = 64

_SYMBOLS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


@dataclass
class Test:
    """A condition, and the variables that are not None when it is true, or false."""

    truth: Truth
    if_true: Names = field(default_factory=dict)
    if_false: Names = field(default_factory=dict)

    def negated(self) -> "Test":
        return Test(negate(self.truth), self.if_false, self.if_true)


def test(scope: Scope, node: ast.expr) -> Test:
    match node:
        case ast.UnaryOp(op=ast.Not()):
            return test(scope, node.operand).negated()
        case ast.BoolOp():
            terms = [partial(test, scope, value) for value in node.values]
            return (
                _test_all(scope, terms) if isinstance(node.op, ast.And) else _test_any(scope, terms)
            )
        case ast.Compare():
            return _test_chain(scope, node)
    value = expressions.evaluate(scope, node)
    return Test(truth_of(scope, value), _proves(node, value))


def truth_of(scope: Scope, value: Value) -> Truth:
    if isinstance(value, ir.Condition):
        return value
    if is_integer(value):
        return arithmetic.compare(scope, "!=", value, 0)
    if isinstance(value, Maybe):
        return logical("and", truth_of(scope, value.present), truth_of(scope, value.value))
    if isinstance(value, Part):
        scope.refuse("a header is always true", "Test its `valid`.")
    if isinstance(value, Verdict | Decision):
        scope.refuse("a verdict is always true", "Test its `forwarded` or `dropped`.")
    if isinstance(value, State):
        scope.refuse("state is neither true nor false", "Compare its `len`, or one of its values.")
    if is_static(value) or isinstance(value, tuple):
        return bool(scope.attempt(scope.compilation.observed.truth, value))
    return True


def choose(scope: Scope, test: Test, *branches: Callable[[], Value]) -> Value:
    """The value of the first branch if the test holds, and otherwise of the second."""
    before = scope.locals
    if isinstance(test.truth, bool):
        before.update(test.if_true if test.truth else test.if_false)
        return branches[not test.truth]()
    ways = []
    for branch, facts in zip(branches, (test.if_true, test.if_false), strict=True):
        way = Exit([], before | facts)
        scope.names = way.names
        with scope.writing_to(way.block):
            way.value = branch()
        way.names = scope.locals
        ways.append(way)
    scope.names = merging.merge(scope, ways, before)
    try:
        form = merging.common_form([way.value for way in ways], "choice")
    except merging.MismatchError as mismatch:
        scope.refuse(f"this is {mismatch}", mismatch.remedy)
    true, false = ways
    if not (true.block or false.block):
        pairs = zip(*(merging.fill(scope, form, way.value) for way in ways), strict=True)
        return with_parts(form, (_select(test.truth, *pair) for pair in pairs))
    for way in ways:
        merging.assign_forms(scope, Exit(way.block, {"": way.value}), {"": form})
    scope.emit(ir.If(scope.at, test.truth, true.block, false.block))
    return form


def _select(condition: ir.Expr, if_true: ir.Expr, if_false: ir.Expr) -> ir.Expr:
    def truth(value: ir.Expr) -> Truth | None:
        if type(value) is ir.Const and value.value in (0, 1):
            return bool(value.value)
        return value if isinstance(value, ir.Condition) else None

    true, false = truth(if_true), truth(if_false)
    simpler: Truth | None = None
    if false is False and true is not None:
        simpler = logical("and", condition, true)
    elif true is True and false is not None:
        simpler = logical("or", condition, false)
    return simpler if isinstance(simpler, ir.Expr) else ir.Select(condition, if_true, if_false)


def either(scope: Scope, node: ast.BoolOp, operands: list[ast.expr]) -> Value:
    """`and` and `or` where their value is used: it is one of their operands."""
    first, *rest = operands
    if not rest:
        return expressions.evaluate(scope, first)
    is_and = isinstance(node.op, ast.And)
    if isinstance(first, ast.Compare) or (
        isinstance(first, ast.UnaryOp) and isinstance(first.op, ast.Not)
    ):
        outcome, value = test(scope, first), None
    else:
        value = expressions.evaluate(scope, first)
        if isinstance(value, ir.Condition):
            outcome, value = Test(value), None
        else:
            value = scope.pin(value)
            outcome = Test(truth_of(scope, value), _proves(first, value))
            value = (value.value if isinstance(value, Maybe) and not is_and else value,)
    decided = (lambda: not is_and) if value is None else (lambda: value[0])
    go_on = partial(either, scope, node, rest)
    return choose(scope, outcome, *((go_on, decided) if is_and else (decided, go_on)))


def _test_all(scope: Scope, terms: Sequence[Callable[[], Test]]) -> Test:
    first = terms[0]()
    if len(terms) == 1:
        return first
    proved = dict(first.if_true)

    def rest() -> Truth:
        later = _test_all(scope, terms[1:])
        # This includes what `:=` bound there, which exists only if the test got so far.
        proved.update({name: scope.locals[name] for name in _changed(before, scope.locals)})
        proved.update(later.if_true)
        return later.truth

    before = dict(scope.locals)
    truth = truth_of(scope, choose(scope, first, rest, lambda: False))
    return Test(truth, proved)


def _test_any(scope: Scope, terms: Sequence[Callable[[], Test]]) -> Test:
    return _test_all(scope, [partial(_negated, term) for term in terms]).negated()


def _negated(term: Callable[[], Test]) -> Test:
    return term().negated()


def _changed(before: Names, after: Names) -> list[str]:
    return [name for name, value in after.items() if before.get(name, before) is not value]


def _proves(node: ast.expr, value: Value) -> Names:
    target = node.target if isinstance(node, ast.NamedExpr) else node
    if isinstance(target, ast.Name) and isinstance(value, Maybe):
        return {target.id: value.value}
    return {}


def _test_chain(scope: Scope, node: ast.Compare) -> Test:
    """`a < b < c` is `a < b and b < c`, with `b` evaluated once."""
    operands = expressions.evaluate_all(scope, [node.left, node.comparators[0]])

    def link(index: int) -> Test:
        if index:
            operands.append(expressions.evaluate(scope, node.comparators[index]))
        if index + 1 < len(node.ops):
            operands[-2:] = scope.pin(tuple(operands[-2:]))
        scope.move_to(node)
        return _relation(scope, node.ops[index], operands[-2], operands[-1], node.left)

    return _test_all(scope, [partial(link, index) for index in range(len(node.ops))])


def _relation(scope: Scope, op: ast.cmpop, left: Value, right: Value, node: ast.expr) -> Test:
    if isinstance(op, ast.In | ast.NotIn):
        outcome = Test(_contains(scope, right, left))
    elif isinstance(op, ast.Is | ast.IsNot) or (
        right is None and isinstance(op, ast.Eq | ast.NotEq)
    ):
        outcome = Test(_identical(scope, left, right), {}, _proves(node, left))
    elif isinstance(op, ast.Eq | ast.NotEq):
        outcome = Test(_equal(scope, left, right))
    else:
        return Test(arithmetic.compare(scope, _SYMBOLS[type(op)], left, right))
    return outcome.negated() if isinstance(op, ast.NotIn | ast.IsNot | ast.NotEq) else outcome


def _identical(scope: Scope, left: Value, right: Value) -> Truth:
    if is_static(left) and is_static(right):
        return left is right
    if right is not None:
        scope.refuse("`is` compares with None only", "Use `==`.")
    return isinstance(left, Maybe) and negate(truth_of(scope, left.present))


def _equal(scope: Scope, left: Value, right: Value) -> Truth:
    if is_static(left) and is_static(right):
        return arithmetic.compare(scope, "==", left, right)
    if record_kind(left) and record_kind(left) is record_kind(right):
        left, right = (tuple(as_struct(side).fields.values()) for side in (left, right))
    elif isinstance(left, Verdict | Decision) and isinstance(right, Verdict | Decision):
        left, right = (
            v.code if isinstance(v, Decision) else scope.verdict_code(v) for v in (left, right)
        )
    if isinstance(left, tuple) and isinstance(right, tuple) and len(left) == len(right):
        return logical("and", *(_equal(scope, *pair) for pair in zip(left, right, strict=True)))
    if record_kind(left) or record_kind(right):
        scope.refuse(f"{describe(left)} cannot be compared with {describe(right)}")
    return arithmetic.compare(scope, "==", left, right)


def _contains(scope: Scope, container: Value, item: Value) -> Truth:
    if not isinstance(container, tuple | list | set | frozenset | dict | range | str):
        return truth_of(scope, calls.call_special(scope, container, "__contains__", item))
    if is_static(item) and is_static(container):
        return bool(scope.fold(container.__contains__, item))
    item = scope.pin(item)
    if isinstance(container, range) and container.step == 1:
        above = arithmetic.compare(scope, ">=", item, container.start)
        return logical("and", above, arithmetic.compare(scope, "<", item, container.stop))
    if len(container) > MAX_MEMBERS:
        scope.refuse(f"`in` searches at most {MAX_MEMBERS} constants", "Put them in a `Table`.")
    return logical("or", *(_equal(scope, item, member) for member in container))
