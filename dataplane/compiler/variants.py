"""A copy of an NF for one kind of frame, without the code that such a frame cannot reach."""

from collections.abc import Collection, Mapping
from copy import copy

from dataplane.compiler import ir, walk
from dataplane.compiler.access import node_kinds, reparses
from dataplane.compiler.bounds import infer_bounds_behind
from dataplane.compiler.inlining import inline_small_functions
from dataplane.compiler.liveness import remove_unused
from dataplane.compiler.simplify import simplify

_PACKET = {ir.ReadCell, ir.SetCell, ir.ReadHeader, ir.WriteHeader, ir.SumWords, ir.Resize}


def variant_for(program: ir.Program, family: str) -> ir.Function:
    """`program.run`, for the packets that this family of shortcuts accepts."""
    kinds = node_kinds([program.run])
    shared = {function for function in kinds if kinds[function].isdisjoint(_PACKET)}
    if program.run in shared:
        return program.run
    run = Copier(family, shared).function(program.run)
    shared |= general_code(run)
    narrow(program, family, run, shared)
    remove_unused([run], shared)
    inline_small_functions([run], shared)
    return run


def general_code(run: ir.Function) -> set[ir.Function]:
    """What a copy still has of the original, because that `reparses`."""
    return set(walk.reachable([*filter(reparses, walk.reachable([run]))]))


def narrow(
    program: ir.Program,
    family: str,
    copied: ir.Function,
    shared: Collection[ir.Function],
    given: Mapping[ir.Cell, ir.Bounds] = {},
) -> None:
    """Fold what this family's packets, and the `given` cells, decide in a copy."""
    shortcuts = [parse for parse, kind in program.shortcuts.items() if kind.family == family]
    infer_bounds_behind(program, shortcuts, copied, shared, given)
    simplify([copied], shared)


class Copier:
    """Copies come without bounds, ready to be analysed afresh."""

    def __init__(self, prefix: str, shared: Collection[ir.Function]) -> None:
        self._prefix = prefix
        self._functions = {function: function for function in shared}
        self._expressions: dict[ir.Expr, ir.Expr] = {}
        #: Each statement's copy.
        self.statements: dict[ir.Stmt, ir.Stmt] = {}

    def function(self, original: ir.Function) -> ir.Function:
        if reparses(original):
            return original
        if original not in self._functions:
            self._functions[original] = function = copy(original)
            function.name = f"{self._prefix}.{original.name}"
            function.parameters = self._variables(original.parameters)
            function.body = self._block(original.body)
        return self._functions[original]

    def _block(self, block: ir.Block) -> ir.Block:
        return [self._statement(node) for node in block]

    def _statement(self, original: ir.Stmt) -> ir.Stmt:
        self.statements[original] = node = copy(original)
        node.is_inside = None
        walk.replace_children(node, self._expression)
        match node:
            case ir.If():
                node.if_true, node.if_false = self._block(node.if_true), self._block(node.if_false)
            case ir.Loop():
                (node.counter,), node.body = self._variables([node.counter]), self._block(node.body)
            case ir.Call():
                node.function = self.function(node.function)
        if isinstance(node, ir.Assign | ir.Call | ir.Lookup | ir.Insert | ir.EntryAt | ir.Resize):
            node.targets = self._variables(node.targets)
        return node

    def _variables(self, originals: list[ir.Var]) -> list[ir.Var]:
        return [self._expression(variable) for variable in originals]  # type: ignore[misc]

    def _expression(self, original: ir.Expr) -> ir.Expr:
        if original not in self._expressions:
            self._expressions[original] = node = copy(original)
            node.bounds = node.operand_bounds = node.is_inside = None
            walk.replace_children(node, self._expression)
        return self._expressions[original]
