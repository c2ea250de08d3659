"""Following the IR along one packet's trace. Each branch on the way becomes a guard."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from dataplane.compiler import footprint as steps
from dataplane.compiler import ir, walk
from dataplane.compiler.footprint import FRAMES, Footprint
from dataplane.compiler.operations import kind_of
from dataplane.compiler.specialisation import values
from dataplane.compiler.specialisation.values import Value, Values

_Variables = dict[ir.Expr, Value]
_LENGTHS = ir.Bounds(0, (1 << 32) - 1)


class NoStraightCodeError(Exception):
    """The path needs the host or the full parser, or it moves the packet's bytes."""


class Guard(NamedTuple):
    """A packet for which the condition has the other outcome is on another path."""

    condition: Value
    holds: bool
    place: int


@dataclass
class Straight:
    trace: tuple[int, ...]
    family: str
    guards: list[Guard] = field(default_factory=list)
    #: The writes in their order, and at last the verdict.
    effects: list[Value] = field(default_factory=list)
    #: By their places in the trace: the reads, writes and lookups of state.
    accesses: dict[int, Value] = field(default_factory=dict)
    #: For each value: the place of the step of arithmetic that first needs it. The parser's is 0.
    places: dict[Value, int] = field(default_factory=dict)


def straighten(footprint: Footprint, trace: Sequence[int], made: Values) -> Straight:
    family, program = FRAMES[footprint.steps[trace[0]].item], footprint.program
    parsers = [each for each, kind in program.host_shortcuts.items() if kind.family == family]
    if not parsers:
        raise NoStraightCodeError
    walker = _Walker(footprint, Straight(tuple(trace), family), made)
    # A family's other shortcuts would give the same code with other offsets.
    walker.parse(parsers[0])
    walker.run(program.variants[family])
    return walker.path


class _Walker:
    def __init__(self, footprint: Footprint, path: Straight, made: Values) -> None:
        self._steps, self.path, self._made = footprint.steps, path, made
        #: A wrapper's are not among them, so no probe tells what it finds.
        self._states = {item.state for item in footprint.items}
        self._next = self._place = 0
        self._is_parsing = False
        self._cells = {
            cell: made.make(values.INPUT, (), cell.name, None, ir.Bounds(0, (1 << cell.width) - 1))
            for cell in footprint.program.inputs
        }
        self._clock = self._cells[footprint.program.inputs.time]
        self._known: dict[Value, Value] = {}
        self._writes: dict[Hashable, list[Value]] = defaultdict(list)
        self._results: list[Value] = []
        #: Of the statement at hand: what each probe in its expressions reads.
        self._probed: dict[int, Value] = {}

    def parse(self, shortcut: ir.Function) -> None:
        self._is_parsing = True
        self._block(shortcut.body, {})
        self._is_parsing = False

    def run(self, variant: ir.Function) -> None:
        self._block(variant.body, {})
        if self._next < len(self.path.trace):
            raise NoStraightCodeError
        self.path.effects += self._results

    def _block(self, block: ir.Block, variables: _Variables) -> ir.Stmt | None:
        """Return the statement that left it, if any."""
        for node in block:
            if jump := self._statement(node, variables):
                return jump
        return None

    def _statement(self, node: ir.Stmt, variables: _Variables) -> ir.Stmt | None:
        if probe := _probe_in(node):
            self._pass(probe)
            return None
        self._probed = {}
        operands = [self._value(each, variables) for each in walk.children(node)]
        while not self._is_parsing and (read := self._probed.get(self._coming)):
            self.path.accesses[self._next], self._next = read, self._next + 1
        match node:
            case ir.Assign():
                variables |= zip(node.targets, operands, strict=True)
            case ir.If():
                self._assume(operands[0], holds := self._outcome(node, operands[0]))
                return self._block(node.if_true if holds else node.if_false, variables)
            case ir.Loop():
                return self._loop(node, variables)
            case ir.Call():
                given: _Variables = dict(zip(node.function.parameters, operands, strict=True))
                self._block(node.function.body, given)
                variables |= zip(node.targets, self._results, strict=False)
            case ir.Return() | ir.Break() | ir.Continue():
                self._results = operands
                return node
            case ir.Lookup() if node.state in self._states:
                variables[node.targets[0]] = self._look_up(node, operands)
            case _:
                self._change(node, operands)
        return None

    def _loop(self, node: ir.Loop, variables: _Variables) -> ir.Stmt | None:
        for number in node.steps:
            variables[node.counter] = self._made.constant(number)
            jump = self._block(node.body, variables)
            if isinstance(jump, ir.Return | ir.Break):
                return jump if isinstance(jump, ir.Return) else None
        return None

    @property
    def _coming(self) -> int:
        return self.path.trace[self._next] if self._next < len(self.path.trace) else -1

    def _pass(self, probe: ir.Probe) -> None:
        if self._is_parsing:
            return
        kind = self._steps[probe.step].kind
        is_absent = probe.state is not None and self._coming == probe.step + 1
        if self._coming != probe.step and not is_absent:
            raise NoStraightCodeError
        if kind == steps.WORK:
            self._place = self._next
        elif kind in (steps.ADD, steps.STORE, steps.UPDATE):
            self.path.accesses[self._next] = self.path.effects[-1]
        self._next += 1

    def _outcome(self, node: ir.If, condition: Value) -> bool:
        """Every block begins with a probe. A parser has none, but it did not decline."""
        if self._is_parsing:
            if condition.number is not None:
                return bool(condition.number)
            if _declines(node.if_true) == _declines(node.if_false):
                raise NoStraightCodeError
            return _declines(node.if_false)
        block = node.if_true or node.if_false
        is_entered = bool(block and (probe := _probe_in(block[0])) and probe.step == self._coming)
        return is_entered == (block is node.if_true)

    def _assume(self, condition: Value, holds: bool) -> None:
        if condition.number is None:
            self.path.guards.append(Guard(condition, holds, self._place))
            self._learn(condition, holds)

    def _learn(self, condition: Value, holds: bool) -> None:
        if not holds or condition.bounds == (0, 1):
            self._known[condition] = self._made.constant(int(holds))
        if condition.op == ("and" if holds else "or"):
            for term in condition.operands:
                self._learn(term, holds)
        elif condition.op == ("==" if holds else "!=") and condition.operands[1].number is not None:
            self._known[condition.operands[0]] = condition.operands[1]

    def _look_up(self, node: ir.Lookup, key: list[Value]) -> Value:
        entry = self._make(values.LOOKUP, key, (node.state, node.side), None, None)
        self.path.accesses[self._next] = entry
        if self._steps[self._coming].kind != steps.ABSENT:
            return entry
        self._assume(entry, False)
        return self._made.constant(0)

    def _change(self, node: ir.Stmt, operands: list[Value]) -> None:
        match node:
            case ir.SetCell():
                self._cells[node.cell] = operands[0]
            case ir.WriteHeader():
                where = self._in_header(node, operands[0])
                if where[1].number != 0:
                    self._write(values.SET_HEADER, [*where, operands[1]], node.size, "field")
            case ir.WriteEntry():
                for leaf, value in zip(node.leaves, operands[1:], strict=True):
                    self._write(values.SET_FIELD, [operands[0], value], (node.state, leaf), "plain")
            case ir.WriteRegister():
                for leaf, value in zip(node.state._layout.leaves, operands[1:], strict=True):
                    self._write(values.SET_REGISTER, [operands[0], value], (node.state, leaf), None)
            case _:
                raise NoStraightCodeError

    def _write(self, op: str, operands: list[Value], detail: Hashable, kind: str | None) -> None:
        self.path.effects.append(write := self._make(op, operands, detail, kind, None))
        self._writes[op if op == values.SET_HEADER else detail].append(write)

    def _value(self, node: ir.Expr, variables: _Variables) -> Value:
        value = self._evaluate(node, variables)
        return self._known.get(value, value)

    def _evaluate(self, node: Any, variables: _Variables) -> Value:
        children = walk.children(node)
        operands = [self._value(each, variables) for each in islice(children, 1)]
        # The other side may have a variable that this path never set, or divide by zero.
        if isinstance(node, ir.Select) and operands[0].number is not None:
            return self._value(node.if_true if operands[0].number else node.if_false, variables)
        if isinstance(node, ir.Logical) and operands[0].number == (node.op == "or"):
            return operands[0]
        operands += (self._value(each, variables) for each in children)
        match node:
            case ir.Const():
                return self._made.constant(node.value)
            case ir.Var():
                return variables.get(node) or self._made.constant(0)
            case ir.Expect() | ir.Unsigned() | ir.Probe():
                return operands[0]
            case ir.Binary() | ir.Compare() | ir.Logical():
                return self._make(node.op, operands, None, kind_of(node), node.bounds)
            case ir.Select() | ir.BitLength():
                op = "select" if isinstance(node, ir.Select) else "bit_length"
                return self._make(op, operands, None, kind_of(node), node.bounds)
        return self._read(node, operands)

    def _read(self, node: ir.Expr, operands: list[Value]) -> Value:
        kind, bounds = kind_of(node), node.bounds
        match node:
            case ir.ReadCell():
                return self._cell(node.cell)
            case ir.ReadClock():
                return self._clock
            case ir.ReadHeader():
                return self._read_header(node, operands[0])
            case ir.ReadKey():
                detail = node.state, node.side, node.leaf
                return self._make(values.KEY, operands, detail, kind, bounds)
            case ir.CountEntries():
                return self._make(values.COUNT, (), (node.state, node.counts_slots), kind, bounds)
            case ir.ReadEntry() | ir.ReadRegister():
                writes = self._writes[node.state, node.leaf]
                if writes and writes[-1].operands[0] is operands[0]:
                    value = writes[-1].operands[1]
                else:
                    op = values.FIELD if isinstance(node, ir.ReadEntry) else values.REGISTER
                    value = self._make(op, operands + writes, (node.state, node.leaf), kind, bounds)
                if isinstance(node, ir.ReadRegister) and isinstance(node.index, ir.Probe):
                    self._probed[node.index.step] = value
                return value
        raise NoStraightCodeError

    def _read_header(self, node: ir.ReadHeader, start: Value) -> Value:
        position, is_inside = self._in_header(node, start)
        if is_inside.number == 0:
            return is_inside
        writes = [w for w in self._writes[values.SET_HEADER] if _overlaps(w, position, node.size)]
        bounds = ir.Bounds(0, (1 << 8 * node.size) - 1)
        return self._make(values.HEADER, [position, is_inside, *writes], node.size, "field", bounds)

    def _in_header(self, node: ir.ReadHeader | ir.WriteHeader, start: Value) -> list[Value]:
        """The place in the frame, and whether the header reaches that far."""
        position = self._make("+", [self._cell(node.header.start), start], None, None, _LENGTHS)
        if node.is_inside or self._is_parsing:
            return [position, self._made.constant(1)]
        end = self._make("+", [start, self._made.constant(node.size)], None, None, _LENGTHS)
        room = self._cell(node.header.room)
        fits = self._make(">=", [room, end], None, None, ir.Bounds(0, 1))
        return [position, self._known.get(fits, fits)]

    def _cell(self, cell: ir.Cell) -> Value:
        value = self._cells.get(cell) or self._made.constant(0)
        if value.op == "select" and (known := self._known.get(value.operands[0])):
            return value.operands[1 if known.number else 2]
        return value

    def _make(
        self,
        op: str,
        operands: Iterable[Value],
        detail: Hashable,
        kind: str | None,
        bounds: ir.Bounds | None,
    ) -> Value:
        value = self._made.make(op, operands, detail, kind, bounds)
        self.path.places.setdefault(value, self._place)
        return value


def _probe_in(node: ir.Stmt) -> ir.Probe | None:
    match node:
        case ir.Assign(targets=[], values=[ir.Probe() as probe]):
            return probe
    return None


def _declines(block: ir.Block) -> bool:
    last = block[-1] if block else None
    return isinstance(last, ir.Return) and getattr(last.values[0], "value", None) == 0


def _overlaps(write: Value, position: Value, size: int) -> bool:
    first, other = write.operands[0].number, position.number
    return first is None or other is None or (first < other + size and other < first + write.detail)
