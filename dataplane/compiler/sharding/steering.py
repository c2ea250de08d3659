"""The function that tells, before a packet is processed, which workers' state it may touch."""

from collections.abc import Sequence
from functools import reduce

from dataplane.compiler import intervals, ir
from dataplane.compiler.sharding.keys import Fields, holder
from dataplane.compiler.sharding.terms import Term, Terms
from dataplane.compiler.sharding.touches import Touch
from dataplane.compiler.simplify import constant
from dataplane.compiler.sources import Location
from dataplane.language.layout import Leaf
from dataplane.language.packets.parts import OFFSET
from dataplane.language.state.register import Register

MAX_WORKERS = 32
#: The sum of a key's chosen fields, modulo this, is its bucket. Each bucket has one owner.
BUCKETS = 0xFFFF
#: In place of a worker's bit, when it cannot be told whose state a packet needs.
ANYONE = 3 << MAX_WORKERS


def steering_function(
    terms: Terms, touches: list[Touch], fields: Fields, owners: Register[int], at: Location
) -> ir.Function:
    """It returns a bit for each worker, and may name more than the packet turns out to need."""
    reached: dict[tuple[Term, ...], Term] = {}
    for touch in touches:
        key = holder(touch, fields)
        reached[key] = terms.either(reached.get(key, terms.false), terms.may(touch.reached, True))
    workers = terms.false
    for key, when in reached.items():
        total = reduce(lambda a, b: terms.binary("+", a, b), map(terms.guess, key), terms.false)
        total = terms.binary("&", total, terms.const(ir.WORD))
        bucket = terms.binary("%", total, terms.const(BUCKETS))
        leaf, bounds = owners._layout.leaves[0], ir.Bounds(0, MAX_WORKERS - 1)
        bit = terms.binary(
            "<<", terms.true, terms.make("register", (bucket,), (owners, leaf), bounds)
        )
        claim = terms.select(terms.either(*map(terms.doubt, key)), terms.const(ANYONE), bit)
        workers = terms.binary("|", workers, terms.select(when, claim, terms.false))
    writer = _Writer(at)
    writer.block.append(ir.Return(at, [writer.value(workers)]))
    return ir.Function("workers_needed", at, [], 1, writer.block)


def total_of(fields: Sequence[ir.Expr], at: Location) -> ir.Expr:
    """The sum that leads to a key's bucket, for chosen fields that are at hand."""
    return reduce(lambda a, b: _binary("+", a, b, at), fields or [constant(0)])


def _binary(op: str, left: ir.Expr, right: ir.Expr, at: Location) -> ir.Expr:
    node, first, second = ir.Binary(op, left, right, at), _bounds(left), _bounds(right)
    node.bounds = intervals.apply(op, first, second)
    node.operand_bounds = first if op in ("<<", ">>") else first.hull(second)
    return node


def _bounds(node: ir.Expr) -> ir.Bounds:
    return node.bounds or ir.Bounds(0, ir.WORD)


class _Writer:
    """Terms as straight-line code. None of them can fault, so all are computed on every path."""

    def __init__(self, at: Location) -> None:
        self.block: ir.Block = []
        self._at = at
        self._written: dict[Term, ir.Expr] = {}
        start, room = (ir.Cell(f"window.{name}", OFFSET.width) for name in ("start", "room"))
        self._window = ir.Header("window", start, room)

    def value(self, term: Term) -> ir.Expr:
        if term.value is not None:
            return constant(term.value)
        if term not in self._written:
            node = self._expression(term, [self.value(operand) for operand in term.operands])
            self._written[term] = variable = ir.Var("term")
            variable.bounds = node.bounds = term.bounds
            self.block.append(ir.Assign(self._at, [variable], [node]))
        return self._written[term]

    def _expression(self, term: Term, operands: list[ir.Expr]) -> ir.Expr:
        at = self._at
        match term.op, term.detail:
            case "cell", ir.Cell() as cell:
                return ir.ReadCell(cell)
            case "register", (Register() as register, Leaf() as leaf):
                return ir.ReadRegister(register, operands[0], leaf, at)
            case "header", int(size):
                start, room, offset = operands
                within = _binary("&", start, constant(OFFSET(-1)), at)
                self.block.append(ir.SetCell(at, self._window.start, within))
                self.block.append(ir.SetCell(at, self._window.room, room))
                return ir.ReadHeader(self._window, offset, size, at)
            case "select", _:
                return self._select(term, *operands)
        if term.op not in ir.OPPOSITE:
            return _binary(term.op, operands[0], operands[1], at)
        test = ir.Compare(term.op, operands[0], operands[1], at)
        test.operand_bounds = _bounds(operands[0]).hull(operands[1].bounds)
        return test

    def _select(self, term: Term, condition: ir.Expr, true: ir.Expr, false: ir.Expr) -> ir.Expr:
        """`and` and `or` need no branch."""
        if all(operand.is_truth for operand in term.operands):
            if term.operands[2].value == 0:
                return _binary("&", condition, true, self._at)
            if term.operands[1].value == 1:
                return _binary("|", condition, false, self._at)
        return ir.Select(condition, true, false)
