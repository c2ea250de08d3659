"""Inlining the library's small functions, so that a target has fewer to compile.

An NF's own functions stay, to keep generated code in the shape of its source.
"""

from collections import Counter
from collections.abc import Collection
from copy import copy

from dataplane.compiler import ir, walk
from dataplane.compiler.access import reparses

_SMALL = 3


def inline_small_functions(roots: list[ir.Function], frozen: Collection[ir.Function] = ()) -> None:
    functions = [function for function in walk.reachable(roots) if function not in frozen]
    calls = Counter(
        node.function
        for function in functions
        for node in walk.statements(function.body)
        if isinstance(node, ir.Call)
    )
    inlined: set[ir.Function] = set()
    for function in functions:
        _inline_calls(function.body, inlined)
        *others, last = walk.statements(function.body)
        one_exit = last is function.body[-1] and not any(isinstance(s, ir.Return) for s in others)
        straight = not any(isinstance(node, ir.Loop) for node in others)
        wanted = len(others) <= _SMALL or calls[function] == 1
        if function.at.in_library and one_exit and straight and wanted and not reparses(function):
            inlined.add(function)


def _inline_calls(block: ir.Block, inlined: set[ir.Function]) -> None:
    expanded: ir.Block = []
    for node in block:
        for inner in walk.blocks(node):
            _inline_calls(inner, inlined)
        is_inlined = isinstance(node, ir.Call) and node.function in inlined
        expanded += _Copier().body_of(node) if is_inlined else [node]  # type: ignore[arg-type]
    block[:] = expanded


class _Copier:
    """Copies a function's body, with variables of its own."""

    def __init__(self) -> None:
        self.copies: dict[ir.Expr, ir.Expr] = {}

    def body_of(self, call: ir.Call) -> ir.Block:
        block: ir.Block = []
        for parameter, argument in zip(call.function.parameters, call.arguments, strict=True):
            if isinstance(argument, ir.Var | ir.Const):
                self.copies[parameter] = argument
            else:
                block.append(ir.Assign(call.at, [self.variable(parameter)], [argument]))
        *body, result = self.block(call.function.body)
        assert isinstance(result, ir.Return)
        if call.targets:
            body.append(ir.Assign(call.at, call.targets, result.values))
        return block + body

    def block(self, block: ir.Block) -> ir.Block:
        return [self.statement(node) for node in block]

    def statement(self, original: ir.Stmt) -> ir.Stmt:
        node = copy(original)
        walk.replace_children(node, self.expression)
        if isinstance(node, ir.If):
            node.if_true, node.if_false = self.block(node.if_true), self.block(node.if_false)
        if targets := getattr(node, "targets", None):
            node.targets = [self.variable(target) for target in targets]  # type: ignore[attr-defined]
        return node

    def variable(self, original: ir.Var) -> ir.Var:
        variable = self.expression(original)
        assert isinstance(variable, ir.Var)
        return variable

    def expression(self, original: ir.Expr) -> ir.Expr:
        if not original.operands and not isinstance(original, ir.Var):
            return original
        if original not in self.copies:
            self.copies[original] = node = copy(original)
            walk.replace_children(node, self.expression)
        return self.copies[original]
