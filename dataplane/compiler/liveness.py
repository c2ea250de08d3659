"""Removing the statements, parameters and results that no effect depends on."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from itertools import compress

from dataplane.compiler import ir, walk

_LOCAL = (ir.Assign, ir.SetCell, ir.If, ir.Loop, ir.Call, ir.Return, ir.Break, ir.Continue)


def remove_unused(roots: list[ir.Function], frozen: Collection[ir.Function] = ()) -> None:
    """The roots keep their signatures. `frozen` functions belong to other code, and stay whole."""
    graph = _Dependencies()
    functions = walk.reachable(roots)
    for function in functions:
        graph.add_block(function.body, function, function)
        if function in frozen:
            graph.needs[function] += [*walk.statements(function.body), *_signature(function)]
    live = graph.closure([item for root in roots for item in (root, *_signature(root))])
    editable = [function for function in functions if function not in frozen]
    for function in editable:
        _sweep(function.body, function, live)
    for function in editable:
        function.parameters = [p for p in function.parameters if (function, p) in live]
        function.result_count = sum((function, n) in live for n in range(function.result_count))


def _signature(function: ir.Function) -> list[Hashable]:
    return [(function, part) for part in (*function.parameters, *range(function.result_count))]


def _reads(node: ir.Node, function: ir.Function) -> Iterator[Hashable]:
    for part in (node, *walk.expressions(node)):
        if isinstance(part, ir.Var):
            yield function, part
        elif isinstance(part, ir.ReadCell):
            yield part.cell
        elif isinstance(part, ir.ReadHeader | ir.WriteHeader):
            yield from (part.header.start, part.header.room)
        elif isinstance(part, ir.Resize):
            yield from (part.length, part.captured_length)


class _Dependencies:
    """What each thing needs if it is live.

    Things are statements, cells, functions, a function's variables and results (paired with it),
    and a function's effects (paired with None), which are live if a call must be kept for them.
    """

    def __init__(self) -> None:
        self.needs: dict[Hashable, list[Hashable]] = defaultdict(list)
        self.always: list[Hashable] = []

    def add_block(self, block: ir.Block, function: ir.Function, parent: Hashable) -> None:
        for node in block:
            self.needs[node].append(parent)
            self._add(node, function)
            for inner in walk.blocks(node):
                self.add_block(inner, function, node)

    def _add(self, node: ir.Stmt, function: ir.Function) -> None:
        needs, effects = self.needs, (function, None)
        match node:
            case ir.Assign():
                for target, value in zip(node.targets, node.values, strict=True):
                    needs[function, target] += [node, *_reads(value, function)]
                return
            case ir.Return():
                needs[function].append(node)
                for number, value in enumerate(node.values):
                    needs[function, number] += _reads(value, function)
                return
            case ir.Call():
                callee = node.function
                needs[node].append(callee)
                needs[callee, None] += [node, effects]
                for number, target in enumerate(node.targets):
                    needs[function, target] += [node, (callee, number)]
                for parameter, argument in zip(callee.parameters, node.arguments, strict=True):
                    needs[callee, parameter] += _reads(argument, function)
                return
            case ir.Loop():
                jumps = (ir.Break, ir.Continue)
                needs[node] += (s for s in walk.statements(node.body) if isinstance(s, jumps))
            case ir.SetCell():
                needs[node.cell] += [node, effects]
        needs[node] += _reads(node, function)
        if not isinstance(node, _LOCAL):
            self.always += [node, effects]

    def closure(self, start: list[Hashable]) -> set[Hashable]:
        live: set[Hashable] = set()
        pending = start + self.always
        while pending:
            if (item := pending.pop()) not in live:
                live.add(item)
                pending += self.needs.get(item, ())
        return live


def _sweep(block: ir.Block, function: ir.Function, live: set[Hashable]) -> None:
    block[:] = [node for node in block if node in live]
    for node in block:
        for inner in walk.blocks(node):
            _sweep(inner, function, live)
        match node:
            case ir.Assign():
                kept = [(function, target) in live for target in node.targets]
                node.targets, node.values = (
                    [*compress(node.targets, kept)],
                    [*compress(node.values, kept)],
                )
            case ir.Return():
                node.values = [v for n, v in enumerate(node.values) if (function, n) in live]
            case ir.Call():
                callee = node.function
                node.targets = [t for n, t in enumerate(node.targets) if (callee, n) in live]
                kept = [(callee, parameter) in live for parameter in callee.parameters]
                node.arguments = [*compress(node.arguments, kept)]
    block[:] = [node for node in block if not isinstance(node, ir.Assign) or node.targets]
