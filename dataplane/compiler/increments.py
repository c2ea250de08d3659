"""Finding the writes that only add to what was there. They can be done in any order."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from dataplane.compiler import ir, walk
from dataplane.language.layout import Leaf
from dataplane.language.state.register import Register

Write = ir.WriteRegister | ir.WriteEntry
StateRead = ir.ReadRegister | ir.ReadEntry


class Increments:
    """With `reads` taken as zero, each of the `writes` gives the amount to add to a leaf.

    With `may_share`, the sum may be used for more than that, as a fetch-and-add's is.
    """

    def __init__(self, roots: list[ir.Function], *, may_share: bool = False) -> None:
        self._may_share = may_share
        self.reads: set[ir.Expr] = set()
        self.writes: set[tuple[Write, Leaf]] = set()
        mixed: set[Register[Any]] = set()
        written: set[Register[Any]] = set()
        for function in walk.reachable(roots):
            self._uses = Counter(n for n in walk.nodes(function.body) if isinstance(n, ir.Expr))
            nested = (inner for s in walk.statements(function.body) for inner in walk.blocks(s))
            for block in (function.body, *nested):
                self._search(block)
            for node in walk.nodes(function.body):
                if isinstance(node, ir.ReadRegister) and node not in self.reads:
                    mixed.add(node.state)
                elif isinstance(node, ir.WriteRegister):
                    written.add(node.state)
                    leaves = node.state._layout.leaves
                    if not all(leaf.width == 64 and (node, leaf) in self.writes for leaf in leaves):
                        mixed.add(node.state)
        #: The registers of whole words that packets add to, and never otherwise use.
        self.counters = written - mixed

    def _search(self, block: ir.Block) -> None:
        #: What variables were given, since the last statement that was not an assignment.
        self._given: dict[ir.Var, ir.Expr] = {}
        for statement in block:
            if isinstance(statement, ir.Assign):
                if any(
                    target in self._given or self._is_read(target) for target in statement.targets
                ):
                    self._given = {}
                self._given |= dict(zip(statement.targets, statement.values, strict=True))
                continue
            if isinstance(statement, Write):
                self._examine(statement)
            self._given = {}

    def _is_read(self, variable: ir.Var) -> bool:
        values = self._given.values()
        return any(variable is v or variable in walk.expressions(v) for v in values)

    def _examine(self, write: Write) -> None:
        leaves = write.leaves if isinstance(write, ir.WriteEntry) else write.state._layout.leaves
        found = defaultdict(list)
        for leaf, value in zip(leaves, write.values, strict=True):
            for term in self._terms(value, (1 << leaf.width) - 1):
                if (
                    isinstance(term, StateRead)
                    and term.leaf == leaf
                    and _is_same_place(term, write)
                ):
                    found[leaf].append(term)
        for leaf, reads in found.items():
            if len(reads) == 1 and leaf.width in (32, 64):
                self.reads.add(reads[0])
                self.writes.add((write, leaf))

    def _terms(self, node: ir.Expr, mask: int) -> Iterator[ir.Expr]:
        """The parts of a sum, modulo the mask, that nothing else uses."""
        if self._uses[node] > 1 and not self._may_share:
            return
        match node:
            case ir.Var() if node in self._given:
                yield from self._terms(self._given[node], mask)
            case ir.Binary(op="&", right=ir.Const(value=kept)) if kept & mask == mask:
                yield from self._terms(node.left, mask)
            case ir.Binary(op="+"):
                yield from self._terms(node.left, mask)
                yield from self._terms(node.right, mask)
            case _:
                yield node


def _is_same_place(read: StateRead, write: Write) -> bool:
    places = (each.index if hasattr(each, "index") else each.entry for each in (read, write))
    return read.state is write.state and are_alike(*places)


def are_alike(left: ir.Expr, right: ir.Expr) -> bool:
    if left is right:
        return True
    if isinstance(left, ir.Const) and isinstance(right, ir.Const):
        return left.value == right.value
    if isinstance(left, ir.Binary) and isinstance(right, ir.Binary) and left.op == right.op:
        return are_alike(left.left, right.left) and are_alike(left.right, right.right)
    return False
