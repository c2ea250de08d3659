"""What is known at one point of a resolver, and its expressions."""

from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from dataplane.compiler import ir, walk
from dataplane.compiler.frontend.arithmetic import COMPARISONS
from dataplane.compiler.increments import Increments
from dataplane.compiler.offload import Offload
from dataplane.compiler.sources import Location
from dataplane.targets.doca.lowering import frames, values
from dataplane.targets.doca.lowering.frames import FIELDS, Kind, Span
from dataplane.targets.doca.lowering.values import FLOW, Known, varying

_ZERO = Known(0)
#: A limit on lengths that is lower than this would leave the switch too little to do.
_SHORTEST_LIMIT = 512


class Obstacle(NamedTuple):
    at: Location
    reason: str


class Value(NamedTuple):
    known: Known
    #: What computes it in the resolver, with its varying bits as zeros.
    code: ir.Expr

    @classmethod
    def of(cls, known: Known, code: ir.Expr | None = None) -> "Value":
        if known.constant is not None:
            return cls(known, ir.Const(known.constant))
        assert code is not None
        return cls(known, code)


@dataclass
class Point:
    variables: dict[ir.Var, Known] = field(default_factory=dict)
    cells: dict[ir.Cell, Known] = field(default_factory=dict)
    #: Past an obstacle nothing is written, and the NF is followed only to say where it leads.
    obstacle: Obstacle | None = field(default=None, compare=False)

    def copy(self) -> "Point":
        return Point(dict(self.variables), dict(self.cells), self.obstacle)


def joined(points: list[Point | None]) -> Point | None:
    """Of the ways that reach a place, those past an obstacle count only if there are no others."""
    reached = [point for point in points if point]
    first, *others = [point for point in reached if not point.obstacle] or reached or [None]  # type: ignore[list-item]
    result = first and first.copy()
    for other in others:
        for variable, known in other.variables.items():
            result.variables[variable] = known.joined(result.variables.get(variable, known))
        for cell in result.cells | other.cells:
            result.cells[cell] = result.cells.get(cell, _ZERO).joined(other.cells.get(cell, _ZERO))
    return result


class Facts:
    """About a whole program."""

    def __init__(self, program: ir.Program) -> None:
        offload = Offload(program)
        self.paths = {state: path for path, state in program.states.items()}
        self.ingress = program.inputs.ingress_port
        self.changed, self.counters = offload.changed, set(offload.counters)
        self.increments = Increments([program.run, *program.on_expiry.values()])
        nodes = [n for function in walk.reachable([program.run]) for n in walk.nodes(function.body)]
        reads = [node for node in nodes if isinstance(node, ir.ReadEntry)]
        #: The leaves of entries that packets only add to.
        self.counted = {(r.state, r.leaf) for r in reads if r in self.increments.reads}
        self.counted -= {(r.state, r.leaf) for r in reads if r not in self.increments.reads}
        cells = [node.cell for node in nodes if isinstance(node, ir.ReadCell | ir.SetCell)]
        headers = [n.header for n in nodes if isinstance(n, ir.ReadHeader | ir.WriteHeader)]
        self.cells = dict.fromkeys([*cells, *(c for h in headers for c in (h.start, h.room))])


class Evaluator:
    def __init__(self, facts: Facts, kind: Kind) -> None:
        self.facts, self.kind, self.spans = facts, kind, frames.spans_of(kind)
        self.point = Point()
        #: The longest datagram for which the resolver's answers hold.
        self.longest = values.LONGEST

    def value(self, node: ir.Expr) -> Value:
        known, code = self._value(node)
        return Value.of(values.within(known, node.bounds), code)

    def cell(self, cell: ir.Cell) -> Value:
        return Value.of(self.point.cells.get(cell, _ZERO), ir.ReadCell(cell))

    def combine(self, op: str, left: Value, right: Value | int, at: Location) -> Value:
        right = Value.of(Known(right)) if isinstance(right, int) else right
        if op in ("|", "<<", ">>") and right.known.fixed == 0:
            return left
        if op == "|" and left.known.fixed == 0:
            return right
        known = values.binary(op, left.known, right.known)
        return Value.of(known, ir.Binary(op, left.code, right.code, at))

    def offset_of(self, header: ir.Header, start: ir.Expr, size: int) -> int | Known | None:
        """In the frame. None if the access is outside the header; or what it cannot be told by."""
        base, room = self.cell(header.start).known, self.cell(header.room).known
        within = self.value(start).known
        if room.fixed == 0:
            return None
        if base.fixed is None or within.fixed is None:
            return varying("bytes whose place is not fixed")
        fits = values.compare("<=", Known(within.fixed + size), room).fixed
        if within.fixed < 0 or fits == 0:
            return None
        return base.fixed + within.fixed if fits else varying("the payload")

    def _value(self, node: ir.Expr) -> tuple[Known, ir.Expr | None]:
        match node:
            case ir.Const():
                return Known(node.value), None
            case ir.Var():
                return self.point.variables.get(node, _ZERO), node
            case ir.ReadCell():
                return self.cell(node.cell)
            case ir.Expect():
                return self.value(node.value)
            case ir.ReadHeader():
                return self._read_header(node)
            case ir.SumWords():
                return varying("a sum of the packet's bytes"), None
        operands = [*map(self.value, walk.children(node))]
        code, codes = copy(node), iter(operands)
        walk.replace_children(code, lambda _: next(codes).code)
        knowns = [operand.known for operand in operands]
        match node:
            case ir.Binary():
                return values.binary(node.op, *knowns), code
            case ir.Compare():
                return self._compare(node, *knowns), code
            case ir.Logical():
                return self._logical(node.op, *operands, code)  # type: ignore[call-arg,arg-type]
            case ir.Select() if knowns[0].fixed is not None:
                return operands[1 if knowns[0].fixed else 2]
            case ir.Select() if not knowns[0].varying:
                return knowns[1].joined(knowns[2]), code
        if source := next((known.source for known in knowns if known.varying), None):
            return varying(source), None
        if isinstance(node, ir.BitLength) and knowns[0].fixed is not None:
            return Known(knowns[0].fixed.bit_length()), None
        return self._of_state(node), code

    def _of_state(self, node: ir.Expr) -> Known:
        facts = self.facts
        is_counted = isinstance(node, ir.ReadEntry) and (node.state, node.leaf) in facts.counted
        if is_counted or (isinstance(node, ir.ReadRegister) and node.state in facts.counters):
            return _ZERO
        if isinstance(node, ir.ReadRegister) and node.state in facts.changed:
            return varying(f"`{facts.paths[node.state]}`, which packets change")
        return FLOW

    def _compare(self, node: ir.Compare, left: Known, right: Known) -> Known:
        """A test for a long datagram fails, since the switch is then given only short ones."""
        known = values.compare(node.op, left, right)
        for one, other, bounds, sign in (
            (left, right, node.right.bounds, 1),
            (right, left, node.left.bounds, -1),
        ):
            if (
                known.varying
                and one.length
                and not (one.length.is_frames or other.varying)
                and bounds
            ):
                longest = bounds.low - 1 - one.length.plus
                if longest >= _SHORTEST_LIMIT and node.op not in ("==", "!="):
                    self.longest = min(self.longest, longest)
                    return Known(int(COMPARISONS[node.op](0, sign)))
        return known

    def _logical(self, op: str, left: Value, right: Value, code: ir.Expr) -> Value:
        decisive = int(op == "or")
        if decisive in (left.known.fixed, right.known.fixed):
            return Value.of(Known(decisive))
        if left.known.fixed is not None or right.known.fixed is not None:
            return right if left.known.fixed is not None else left
        source = left.known.source or right.known.source
        return Value.of(
            varying(source, 1) if left.known.varying or right.known.varying else FLOW, code
        )

    def _read_header(self, node: ir.ReadHeader) -> Value:
        offset = self.offset_of(node.header, node.start, node.size)
        if not isinstance(offset, int):
            return Value.of(offset or _ZERO)
        if self.cell(FIELDS["tunnel"]).known != _ZERO and offset + node.size > 12:
            return Value.of(varying("the tunnel's headers"))
        first, end = 8 * offset, 8 * (offset + node.size)
        last = self.spans[-1]
        result = Value.of(_ZERO)
        for span in (*self.spans, Span(last.first + last.width, 64 + end, "the payload")):
            low, high = max(first, span.first), min(end, span.first + span.width)
            if low < high:
                piece = self.combine(
                    ">>", self._content(span), span.first + span.width - high, node.at
                )
                if low > span.first:
                    piece = self.combine("&", piece, (1 << high - low) - 1, node.at)
                result = self.combine(
                    "|", result, self.combine("<<", piece, end - high, node.at), node.at
                )
        return result

    def _content(self, span: Span) -> Value:
        if isinstance(span.content, ir.Cell):
            return self.cell(span.content)
        if isinstance(span.content, str):
            return Value.of(varying(span.content, (1 << span.width) - 1))
        return Value.of(Known(int(span.content)))
