"""Bounds analysis: the IR's typing, and the proof that an NF is safe.

It runs the program on intervals and notes each expression's bounds. It refuses an index that may
leave its register, a divisor that may be zero, and a value whose needed bits may not fit a word.
Code that it never reaches keeps no bounds, and is removed afterwards.
"""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import NoReturn

from dataplane.compiler import intervals, ir, walk
from dataplane.compiler.access import is_eviction, is_p4_stage
from dataplane.compiler.ir import Bounds
from dataplane.compiler.sources import CompileError, Location
from dataplane.language.packets.numbers import Protocol

MAX_NESTED_ITERATIONS = 1 << 16
MAX_VISITS = 500_000

Known = dict[ir.Var | ir.Cell, Bounds]

_ZERO, _BOOL, _HANDLE = Bounds(0, 0), Bounds(0, 1), intervals.of_width(62)
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", ">=": "<=", ">": "<", "<=": ">="}
_WRAPPING = ("+", "-", "*", "&", "|", "^", "swap", "mask")
_MARK = intervals.of_width(12)


def infer_bounds(program: ir.Program) -> None:
    analysis = _Analysis()
    arrival = _on_arrival(program)
    for shortcut in program.shortcuts:
        analysis.call(shortcut, [], arrival)
    _, parsed = analysis.call(program.parse, [], arrival)
    analysis.call(program.run, [], parsed)
    for _, function in program.callbacks:
        analysis.call(function, [_HANDLE], {})


def infer_bounds_behind(
    program: ir.Program,
    shortcuts: list[ir.Function],
    run: ir.Function,
    shared: Collection[ir.Function],
    given: Mapping[ir.Cell, Bounds],
) -> None:
    """Analyse a copy of `program.run` for the packets that these shortcuts accept.

    The `shared` functions are not copies, and keep the bounds that they have. TCP and UDP are
    followed apart, so a test that both pass is folded, although no interval holds just those two.
    """
    captured = program.inputs.captured_length
    analysis = _Analysis(shared, captured=captured)
    for shortcut, protocol in product(shortcuts, (Protocol.TCP, Protocol.UDP)):
        accepting = _Analysis(pinned={program.shortcuts[shortcut].protocol_at: int(protocol)})
        with suppress(_DeclinedError):
            _, parsed = accepting.call(shortcut, [], _on_arrival(program))
            parsed[captured] = parsed[captured]._replace(low=program.shortcuts[shortcut].size)
            analysis.call(run, [], parsed | dict(given.items()))


def _on_arrival(program: ir.Program) -> Known:
    return {cell: intervals.of_width(cell.width) for cell in program.inputs}


def _results_of(function: ir.Function) -> list[Bounds]:
    returns = (
        node.values for node in walk.statements(function.body) if isinstance(node, ir.Return)
    )
    columns = zip(*([value.bounds or _ZERO for value in values] for values in returns), strict=True)
    return [reduce(Bounds.hull, column) for column in columns]


class _DeclinedError(Exception):
    """A shortcut accepts no frame that has the pinned bytes."""


@dataclass
class _Exits:
    """What is known at each way out of a function, or of a loop's body."""

    returns: Known | None = None
    results: list[Bounds] = field(default_factory=list)
    breaks: Known | None = None
    continues: Known | None = None


def _join(left: Known | None, right: Known | None) -> Known | None:
    if left is None or right is None:
        return right if left is None else left
    joined = right | left
    for name, bounds in right.items():
        if joined[name] is not bounds:
            joined[name] = bounds.hull(joined[name])
    return joined


class _Analysis:
    def __init__(
        self,
        shared: Collection[ir.Function] = (),
        pinned: Mapping[int, int] = {},
        captured: ir.Cell | None = None,
    ) -> None:
        #: In a shortcut, some of the frame's bytes. Paths that return False are then left out.
        self.pinned = pinned
        #: Given the captured length's cell, it proves accesses to lie inside the packet.
        self.captured = captured
        self.shared = shared
        self.call_sites: list[Location] = []
        self.iterations = 1
        self.visits = 0
        self.cells: dict[ir.Function, list[ir.Cell]] = {}
        self.outcomes: dict[Hashable, tuple[list[Bounds], Known]] = {}

    def refuse(self, at: Location, problem: str, remedy: str) -> NoReturn:
        places = (at, *reversed(self.call_sites))
        raise CompileError(next((p for p in places if not p.in_library), at), problem, remedy)

    def call(
        self, function: ir.Function, arguments: list[Bounds], known: Known
    ) -> tuple[list[Bounds], Known]:
        if function in self.shared:
            cells = {cell: intervals.of_width(cell.width) for cell in self.cells_of(function)}
            return _results_of(function), known | cells
        inner: Known = {cell: known.get(cell, _ZERO) for cell in self.cells_of(function)}
        key = function, self.iterations, *arguments, *inner.values()
        if key not in self.outcomes:
            inner.update(zip(function.parameters, arguments, strict=True))
            exits = _Exits()
            self.block(function.body, inner, exits)
            if exits.returns is None:
                raise _DeclinedError
            cells = {cell: exits.returns[cell] for cell in self.cells_of(function)}
            self.outcomes[key] = exits.results, cells  # type: ignore[assignment]
        results, changed = self.outcomes[key]
        return results, known | changed

    def cells_of(self, function: ir.Function) -> list[ir.Cell]:
        """The cells that a function, or any that it calls, reads or sets."""
        if function not in self.cells:
            cells: list[ir.Cell] = []
            for node in walk.nodes(function.body):
                if isinstance(node, ir.ReadCell | ir.SetCell):
                    cells.append(node.cell)
                elif isinstance(node, ir.ReadHeader | ir.WriteHeader) and self.captured:
                    cells += (node.header.start, node.header.room, self.captured)
                elif isinstance(node, ir.ReadHeader):
                    cells.append(node.header.room)
                elif isinstance(node, ir.Resize):
                    cells += (node.length, node.captured_length)
                elif isinstance(node, ir.Call):
                    cells += self.cells_of(node.function)
            self.cells[function] = list(dict.fromkeys(cells))
        return self.cells[function]

    def block(self, block: ir.Block, known: Known | None, exits: _Exits) -> Known | None:
        for statement in block:
            if known is None:
                break
            self.visits += 1
            if self.visits > MAX_VISITS:
                self.refuse(statement.at, "this NF is too large", "Use fewer or shorter loops.")
            known = self.statement(statement, known, exits)
        return known

    def statement(self, node: ir.Stmt, known: Known, exits: _Exits) -> Known | None:
        if isinstance(node, ir.If):
            true, false = (
                None if facts is None else self.block(block, known | facts, exits)
                for block, facts in zip(
                    walk.blocks(node), self.test(node.condition, known), strict=True
                )
            )
            return _join(true, false)
        values = [self.value(operand, known) for operand in walk.children(node)]
        match node:
            case ir.Assign():
                known.update(zip(node.targets, values, strict=True))
            case ir.SetCell():
                known[node.cell] = values[0]
            case ir.Call():
                self.call_sites.append(node.at)
                # The library's own loops do not count against the NF's.
                outer = self.iterations
                self.iterations = (
                    1 if is_eviction(node.function) or is_p4_stage(node.function) else outer
                )
                results, known = self.call(node.function, values, known)
                self.iterations = outer
                self.call_sites.pop()
                known.update(zip(node.targets, results, strict=True))
            case ir.Return() if self.pinned and values == [_ZERO]:
                return None
            case ir.Return():
                exits.results = [*map(Bounds.hull, values, exits.results or values)]
                exits.returns = _join(exits.returns, known)
                return None
            case ir.Loop():
                return self.loop(node, known, exits)
            case ir.Break():
                exits.breaks = _join(exits.breaks, known)
                return None
            case ir.Continue():
                exits.continues = _join(exits.continues, known)
                return None
            case ir.Lookup() | ir.Insert():
                known[node.targets[0]] = _HANDLE
            case ir.EntryAt():
                known.update(zip(node.targets, (_HANDLE, intervals.of_width(63)), strict=True))
            case ir.WriteRegister():
                self.check_index(node.at, values[0], node.state.size)
            case ir.WriteHeader():
                self.check_access(node, values[0], known)
            case ir.Resize():
                self.check_offsets(node.at, values)
                known[node.targets[0]] = _MARK if isinstance(node, ir.Copy) else _BOOL
                for cell in (node.length, node.captured_length):
                    known[cell] = intervals.of_width(cell.width)
        return known

    def loop(self, node: ir.Loop, known: Known, exits: _Exits) -> Known | None:
        outer = self.iterations, exits.breaks, exits.continues
        self.iterations *= len(node.steps)
        if self.iterations > MAX_NESTED_ITERATIONS:
            problem = f"nested loops run at most {MAX_NESTED_ITERATIONS:,} times in all"
            self.refuse(node.at, problem, "Use a table instead.")
        exits.breaks = exits.continues = end = None
        known[node.counter] = Bounds(*sorted((node.steps[0], node.steps[-1])))
        for _ in node.steps:
            end = _join(self.block(node.body, dict(known), exits), exits.continues)
            grown = _join(known, end) or known
            if known.items() <= grown.items():
                break
            known = grown | {
                cell: intervals.of_width(cell.width)
                for cell, bounds in grown.items()
                if isinstance(cell, ir.Cell) and cell.is_widened and bounds != known.get(cell)
            }
        after = _join(end, exits.breaks)
        self.iterations, exits.breaks, exits.continues = outer
        return after

    def test(self, node: ir.Expr, known: Known) -> tuple[Known | None, Known | None]:
        """What is learnt if a condition is true, and if false. None means it cannot be."""
        true: Known | None
        false: Known | None
        if isinstance(node, ir.Const):
            true, false = ({}, None) if node.value else (None, {})
        elif isinstance(node, ir.Expect):
            true, false = self.test(node.value, known)
        elif isinstance(node, ir.Logical):
            true, false = self.test_logical(node, known)
        else:
            assert isinstance(node, ir.Compare)
            left, right = self.value(node.left, known), self.value(node.right, known)
            self.check_exact(node, node.at, left.hull(right))
            true, false = (_learn(node, op, left, right) for op in (node.op, ir.OPPOSITE[node.op]))
        node.bounds = Bounds(int(false is None), int(true is not None)).hull(node.bounds)
        return true, false

    def test_logical(self, node: ir.Logical, known: Known) -> tuple[Known | None, Known | None]:
        order = 1 if node.op == "and" else -1
        goes_on, decided = self.test(node.left, known)[::order]
        if goes_on is None:
            return (None, decided)[::order]  # type: ignore[return-value]
        both, decided_later = self.test(node.right, known | goes_on if goes_on else known)[::order]
        if decided_later is not None:
            decided = goes_on | decided_later if decided is None else {}
        return (None if both is None else goes_on | both, decided)[::order]  # type: ignore[return-value]

    def value(self, node: ir.Expr, known: Known) -> Bounds:
        bounds = self.compute(node, known)
        node.bounds = bounds.hull(node.bounds)
        return bounds

    def compute(self, node: ir.Expr, known: Known) -> Bounds:
        match node:
            case ir.Const():
                return Bounds(node.value, node.value)
            case ir.Var():
                return known[node]
            case ir.ReadCell():
                return known[node.cell]
            case ir.Binary():
                return self.binary(
                    node, self.value(node.left, known), self.value(node.right, known)
                )
            case ir.Compare() | ir.Logical() | ir.Expect():
                true, false = self.test(node, known)
                return Bounds(int(false is None), int(true is not None))
            case ir.Select():
                ways = zip(
                    (node.if_true, node.if_false), self.test(node.condition, known), strict=True
                )
                first, *rest = (self.value(way, known | f) for way, f in ways if f is not None)
                return first.hull(rest[0] if rest else None)
        return self.operation(
            node, [self.value(child, known) for child in walk.children(node)], known
        )

    def operation(self, node: ir.Expr, operands: list[Bounds], known: Known) -> Bounds:
        match node:
            case ir.ReadHeader(size=1, start=ir.Const(value=at)) if at in self.pinned:
                return Bounds(self.pinned[at], self.pinned[at])
            case ir.ReadHeader():
                self.check_access(node, operands[0], known)
                absent = known[node.header.room].high < operands[0].low + node.size
                return _ZERO if absent else intervals.of_width(8 * node.size)
            case ir.ReadRegister():
                self.check_index(node.at, operands[0], node.state.size)
                return intervals.of_width(node.leaf.width)
            case ir.ReadEntry() | ir.ReadKey():
                return intervals.of_width(node.leaf.width)
            case ir.CountEntries():
                return Bounds(0, node.state.size)
            case ir.ReadClock():
                return intervals.of_width(63)
            case ir.SumWords():
                self.check_offsets(node.at, operands)
                return intervals.of_width(36)
            case ir.Unsigned() | ir.BitLength():
                if not operands[0].unsigned:
                    problem = "this may be negative, or need more than 64 bits"
                    self.refuse(node.at, problem, "Wrap it to a width, as in `u64(x)`.")
                if isinstance(node, ir.Unsigned):
                    return operands[0]
                return Bounds(operands[0].low.bit_length(), operands[0].high.bit_length())
        raise NotImplementedError(type(node))

    def binary(self, node: ir.Binary, left: Bounds, right: Bounds) -> Bounds:
        if node.op in ("//", "%") and right.low < 1:
            self.refuse(node.at, "the divisor may be zero or negative", "Divide by `max(x, 1)`.")
        if node.op in ("<<", ">>") and not right.unsigned:
            self.refuse(node.at, "the shift may be negative or huge", "Mask it: `x << (n & 63)`.")
        if node.op in _WRAPPING:
            node.operand_bounds = left.hull(right).hull(node.operand_bounds)
        elif node.op == "<<":
            node.operand_bounds = left.hull(node.operand_bounds)
        else:
            self.check_exact(node, node.at, left if node.op == ">>" else left.hull(right))
        return intervals.apply(node.op, left, right)

    def check_exact(self, node: ir.Expr, at: Location, operands: Bounds) -> None:
        node.operand_bounds = operands = operands.hull(node.operand_bounds)
        if not (operands.signed or operands.unsigned):
            self.refuse(
                at,
                "this needs a value that may not fit 64 bits",
                "Wrap the operand, as in `u64(a - b)`, or limit it first with `min` or `&`.",
            )

    def check_index(self, at: Location, index: Bounds, size: int) -> None:
        if index.low < 0 or index.high >= size:
            worst = index.low if index.low < 0 else index.high
            reach = worst if abs(worst) <= ir.WORD else "anything"
            problem = f"this index may be {reach}, outside 0 to {size - 1}"
            self.refuse(at, problem, f"Use `index % {size}`, or test a variable that holds it.")

    def check_access(
        self, node: ir.ReadHeader | ir.WriteHeader, start: Bounds, known: Known
    ) -> None:
        self.check_offsets(node.at, [start])
        if self.captured and node.is_inside is not False:
            header, end = node.header, start.high + node.size
            room = min(known[header.room].low, known[self.captured].low - known[header.start].high)
            node.is_inside = start.low >= 0 and end <= room

    def check_offsets(self, at: Location, offsets: list[Bounds]) -> None:
        if any(max(-offset.low, offset.high) >= 1 << 60 for offset in offsets):
            self.refuse(at, "this offset may be huge", "Wrap it to a width, as in `u16(offset)`.")


def _learn(node: ir.Compare, op: str, left: Bounds, right: Bounds) -> Known | None:
    facts: Known = {}
    for side, narrowed in (
        (node.left, intervals.satisfying(op, left, right)),
        (node.right, intervals.satisfying(_MIRRORED[op], right, left)),
    ):
        if narrowed is None:
            return None
        if isinstance(side, ir.Var | ir.ReadCell):
            facts[side if isinstance(side, ir.Var) else side.cell] = narrowed
    return facts
