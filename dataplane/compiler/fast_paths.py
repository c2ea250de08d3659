"""Fast paths: what is left of an NF once the look-ahead has led a packet to its entry.

The look-ahead has classified the packet and built its first key. If neither depended on anything
that earlier packets of the burst can change, both still hold when the packet's turn comes. So for
each such lookup there is a copy of the NF with no test on the way to it, no key, and no miss.
"""

from collections.abc import Hashable
from copy import copy
from typing import NamedTuple

from dataplane.compiler import ir, walk
from dataplane.compiler.access import expiring_tables, node_kinds, reparses
from dataplane.compiler.inlining import inline_small_functions
from dataplane.compiler.liveness import remove_unused
from dataplane.compiler.simplify import constant
from dataplane.compiler.variants import Copier, general_code, narrow

MAX_FAST_PATHS = 4
#: Calls that are followed on the way to the first lookups.
_MOST_CALLS = 200
_CHANGES = (ir.WriteRegister, ir.Insert, ir.Remove)
_EVENTS = {ir.Lookup, ir.Insert, ir.Resize, ir.WriteHeader}


class FastPath(NamedTuple):
    lookup: ir.Lookup
    #: It runs in place of the whole NF, with the entry in the cell `found`.
    run: ir.Function
    found: ir.Cell


class FastPaths:
    """Of one family's variant. They are numbered from 1."""

    def __init__(self, program: ir.Program, family: str, variant: ir.Function) -> None:
        self._program, self._family = program, family
        self._shared = node_kinds([variant])
        self._inputs = _inputs_of([*self._shared])
        #: What may differ between the look-ahead and the packet's turn.
        self._unstable: set[Hashable] = {program.inputs.time, *_changing(program)}
        #: It is set once the way to a lookup has depended on any of that.
        self._spoiled = ir.Cell("look_ahead.spoiled", 1)
        self._calls = 0
        #: The enclosing loops and rare branches. A lookup within one gets no fast path.
        self._barriers = 0
        self._lookups: list[ir.Lookup] = []
        #: For the look-ahead to slice: the variant, with each of these lookups in one place.
        self.marked, _ = self._follow(variant)
        self.paths = [self._path_to(lookup, n) for n, lookup in enumerate(self._lookups, 1)]

    def numbers(self) -> dict[ir.Stmt, ir.Expr]:
        """For each of the lookups in `marked`, the number of its fast path, or 0 if spoiled."""
        numbers: dict[ir.Stmt, ir.Expr] = {}
        for number, lookup in enumerate(self._lookups, 1):
            is_spoiled = ir.Compare("!=", ir.ReadCell(self._spoiled), constant(0), lookup.at)
            numbers[lookup] = ir.Select(is_spoiled, constant(0), constant(number))
        return numbers

    def _follow(self, original: ir.Function) -> tuple[ir.Function, bool]:
        """A copy, and whether it can return before any lookup."""
        function, self._calls = copy(original), self._calls + 1
        function.body, returns = _copied(original.body), list[ir.Return]()
        self._scan(function.body, returns)
        for node in returns:
            results = enumerate(node.values)
            self._unstable |= {(function, n) for n, value in results if self._varies(value)}
        return function, bool(returns)

    def _scan(self, block: ir.Block, returns: list[ir.Return], *, is_barred: bool = False) -> bool:
        """Whether control can run off its end, with no lookup so far and nothing spoiled."""
        goes_on: bool | None = True
        self._barriers += is_barred
        for place, node in enumerate(block):
            if (goes_on := self._step(node, returns)) is None:
                block.insert(place, ir.SetCell(node.at, self._spoiled, constant(1)))
            if not goes_on:
                break
        self._barriers -= is_barred
        return bool(goes_on)

    def _step(self, node: ir.Stmt, returns: list[ir.Return]) -> bool | None:
        """As `_scan`. None means that this statement spoils what follows."""
        match node:
            case ir.Lookup():
                is_stable = not (self._barriers or any(map(self._varies, node.key)))
                if is_stable and len(self._lookups) < MAX_FAST_PATHS:
                    self._lookups.append(node)
                return False
            case ir.WriteHeader():
                return None
            case ir.If() if self._varies(node.condition):
                return None
            case ir.If():
                usual = node.condition.usually if isinstance(node.condition, ir.Expect) else None
                true = self._scan(node.if_true, returns, is_barred=usual is False)
                return self._scan(node.if_false, returns, is_barred=usual is True) or true
            case ir.Loop():
                return self._loop(node, returns)
            case ir.Call():
                return self._call(node)
            case ir.Return():
                returns.append(node)
            case ir.Assign():
                self._pass_on(node.values, node.targets)
            case ir.SetCell() if self._varies(node.value):
                self._unstable.add(node.cell)
        return not isinstance(node, ir.Return | ir.Break | ir.Continue | ir.Insert | ir.Resize)

    def _loop(self, node: ir.Loop, returns: list[ir.Return]) -> bool | None:
        """One pass through the body stands for all, if it leaves nothing more unstable."""
        before = set(self._unstable)
        self._scan(node.body, returns, is_barred=True)
        return self._unstable <= before or None

    def _call(self, node: ir.Call) -> bool | None:
        callee = node.function
        if not (
            self._shared[callee] & _EVENTS
            or self._inputs[callee] & self._unstable
            or any(map(self._varies, node.arguments))
        ):
            return True
        if self._calls >= _MOST_CALLS or reparses(callee):
            return None
        # Each call has the callee's variables afresh.
        assigned = (getattr(each, "targets", ()) for each in walk.statements(callee.body))
        self._unstable.difference_update(callee.parameters, *assigned)
        self._pass_on(node.arguments, callee.parameters)
        node.function, returns = self._follow(callee)
        results = enumerate(node.targets)
        self._unstable |= {each for n, each in results if (node.function, n) in self._unstable}
        return returns

    def _pass_on(self, values: list[ir.Expr], targets: list[ir.Var]) -> None:
        pairs = zip(values, targets, strict=True)
        self._unstable |= {target for value, target in pairs if self._varies(value)}

    def _varies(self, value: ir.Expr) -> bool:
        parts = (value, *walk.expressions(value))
        return any(part in self._unstable or self._unstable & _read_by(part) for part in parts)

    def _path_to(self, lookup: ir.Lookup, number: int) -> FastPath:
        kinds, found = node_kinds([self.marked]), ir.Cell("found", 62)
        shared = {f for f in kinds if f in self._shared and not self._is_worth_copying(f)}
        copier = Copier(f"fast{number}", shared)
        run = copier.function(self.marked)
        shared |= general_code(run)
        given = copier.statements[lookup]
        assert isinstance(given, ir.Lookup)
        arrival = ir.Assign(lookup.at, given.targets, [ir.ReadCell(found)])
        for function in set(walk.reachable([run])) - shared:
            _replace(function.body, given, arrival)
        narrow(self._program, self._family, run, shared, {found: ir.Bounds(1, (1 << 62) - 1)})
        _Pruner(arrival, self._spoiled, shared).straighten(run.body)
        remove_unused([run], shared)
        inline_small_functions([run], shared)
        return FastPath(lookup, run, found)

    def _is_worth_copying(self, function: ir.Function) -> bool:
        """The analysis follows cells only through copies."""
        return any(isinstance(each, ir.Cell) for each in self._inputs[function]) or bool(
            self._shared[function] & {ir.SetCell, ir.Resize, ir.SumWords}
        )


class _Pruner:
    """Removes the ways that a packet has not taken, given that it comes to `arrival` unspoiled."""

    def __init__(self, arrival: ir.Stmt, spoiled: ir.Cell, shared: set[ir.Function]) -> None:
        self._arrival, self._spoiled, self._shared = arrival, spoiled, shared

    def straighten(self, block: ir.Block) -> None:
        for place, node in enumerate(block):
            if self._leads_there(node):
                middle = [node]
                if isinstance(node, ir.If):
                    middle = next(b for b in walk.blocks(node) if any(map(self._leads_there, b)))
                    self.straighten(middle)
                elif isinstance(node, ir.Call):
                    self.straighten(node.function.body)
                before = self._taken(block[:place], may_return=False, may_end=True) or []
                block[:] = before + middle + ([] if walk.ends(middle) else block[place + 1 :])
                return

    def _leads_there(self, statement: ir.Stmt) -> bool:
        return any(
            node is self._arrival
            or (isinstance(node, ir.Call) and any(map(self._leads_there, node.function.body)))
            for node in walk.statements([statement])
            if not (isinstance(node, ir.Call) and node.function in self._shared)
        )

    def _taken(self, block: ir.Block, *, may_return: bool, may_end: bool) -> "ir.Block | None":
        """What of a block the packet can have run, or None if it cannot have come here."""
        kept: ir.Block | None = [] if may_end else None
        for node in reversed(block):
            match node:
                case ir.Return():
                    kept = [node] if may_return else None
                case ir.If():
                    true, false = (
                        self._taken(each, may_return=may_return, may_end=kept is not None)
                        for each in walk.blocks(node)
                    )
                    if true is not None and false is not None:
                        true = [ir.If(node.at, node.condition, true, false)]
                    way = false if true is None else true
                    kept = way if way is None or walk.ends(way) else way + (kept or [])
                case ir.Loop() if kept is None:
                    # It may return, so all that follows stays as it is.
                    return block
                case _:
                    kept = [node, *kept] if kept is not None and self._passes(node) else None
        return kept

    def _passes(self, node: ir.Stmt) -> bool:
        if isinstance(node, ir.SetCell):
            return node.cell is not self._spoiled
        if isinstance(node, ir.Call) and node.function not in self._shared:
            body = self._taken(_copied(node.function.body), may_return=True, may_end=False)
            if body is None:
                return False
            node.function = copy(node.function)
            node.function.body = body
        return not isinstance(node, ir.Lookup | ir.Insert | ir.Resize)


def _changing(program: ir.Program) -> set[Hashable]:
    """The registers that packets or time write, and the tables that they fill or empty."""
    functions = walk.reachable([program.run, *program.on_expiry.values()])
    nodes = (node for function in functions for node in walk.statements(function.body))
    return {node.state for node in nodes if isinstance(node, _CHANGES)} | {
        *expiring_tables(program)
    }


def _read_by(node: ir.Node) -> set[Hashable]:
    if isinstance(node, ir.ReadHeader | ir.WriteHeader):
        return {node.header.start, node.header.room}
    if isinstance(node, ir.ReadCell):
        return {node.cell}
    return {node.state} if isinstance(node, ir.ReadRegister | ir.CountEntries) else set()


def _inputs_of(functions: list[ir.Function]) -> dict[ir.Function, set[Hashable]]:
    """The cells and the state that each reads, or any that it calls. Callees come first."""
    inputs: dict[ir.Function, set[Hashable]] = {}
    for function in functions:
        inputs[function] = set()
        for node in walk.nodes(function.body):
            inputs[function] |= (
                inputs[node.function] if isinstance(node, ir.Call) else _read_by(node)
            )
    return inputs


def _copied(block: ir.Block) -> ir.Block:
    """New statements, with the same expressions."""
    statements = [copy(node) for node in block]
    for node in statements:
        if isinstance(node, ir.If):
            node.if_true, node.if_false = _copied(node.if_true), _copied(node.if_false)
        elif isinstance(node, ir.Loop):
            node.body = _copied(node.body)
    return statements


def _replace(block: ir.Block, old: ir.Stmt, new: ir.Stmt) -> None:
    for place, node in enumerate(block):
        block[place] = new if node is old else node
        for inner in walk.blocks(node):
            _replace(inner, old, new)
