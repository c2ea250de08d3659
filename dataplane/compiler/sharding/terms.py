"""Symbolic values: what an IR expression comes to, in terms of the packet as it arrived.

Equal terms are the same object. A term that rests on changing state is *uncertain*: it can still
be compared with others, but not computed before the packet is processed.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache, reduce

from dataplane.compiler import intervals, ir
from dataplane.compiler.ir import Bounds

_ANYTHING = Bounds(-(1 << 128), 1 << 128)
_WRAPPING = ("+", "-", "*", "&", "|", "^", "<<", "swap", "mask")


@dataclass(eq=False, frozen=True)
class Term:
    #: An IR operator, or one of: const, cell, header, register, select, unknown.
    op: str
    operands: tuple["Term", ...]
    #: What else tells it apart: which cell, which header's bytes, or which unknown.
    detail: Hashable
    bounds: Bounds
    uncertain: bool
    number: int

    @property
    def value(self) -> int | None:
        return self.bounds.low if self.op == "const" else None

    @property
    def is_truth(self) -> bool:
        return self.bounds.low >= 0 and self.bounds.high <= 1


class Terms:
    def __init__(self) -> None:
        self._made: dict[Hashable, Term] = {}
        self.false, self.true = self.const(0), self.const(1)
        self.may = cache(self._may)
        self.doubt = cache(self._doubt)

    def make(self, op: str, operands: tuple[Term, ...], detail: Hashable, bounds: Bounds) -> Term:
        if bounds.low == bounds.high:
            op, operands, detail = "const", (), bounds.low
        key = op, operands, detail
        if key not in self._made:
            uncertain = op == "unknown" or any(operand.uncertain for operand in operands)
            self._made[key] = Term(op, operands, detail, bounds, uncertain, len(self._made))
        return self._made[key]

    def const(self, value: int) -> Term:
        return self.make("const", (), value, Bounds(value, value))

    def unknown(self, bounds: Bounds | None = None, detail: Hashable = None, *of: Term) -> Term:
        """Without a `detail`, it equals no other term."""
        return self.make("unknown", of, detail or object(), bounds or _ANYTHING)

    def binary(self, op: str, left: Term, right: Term) -> Term:
        if op == "&" and intervals.is_redundant_mask(left.bounds, right.bounds):
            return left
        if op in ("+", "|") and self.false in (left, right):
            return right if left is self.false else left
        # The program's own proofs hold only on its paths, and a term is computed on any.
        needed = left.bounds if op == ">>" else left.bounds.hull(right.bounds)
        if (
            (op not in _WRAPPING and not (needed.signed or needed.unsigned))
            or (op in ("//", "%") and right.bounds.low < 1)
            or (op in ("<<", ">>") and not right.bounds.unsigned)
        ):
            return self.unknown(None, op, left, right)
        return self.make(op, (left, right), None, intervals.apply(op, left.bounds, right.bounds))

    def compare(self, op: str, left: Term, right: Term) -> Term:
        if op == "!=" and right is self.false and left.is_truth:
            return left
        both = left.bounds.hull(right.bounds)
        if not (both.signed or both.unsigned or (op in ("==", "!=") and right is self.false)):
            return self.unknown(Bounds(0, 1), op, left, right)
        can_be = [
            intervals.satisfying(test, left.bounds, right.bounds) is not None
            for test in (ir.OPPOSITE[op], op)
        ]
        return self.make(op, (left, right), None, Bounds(int(not can_be[0]), int(can_be[1])))

    def select(self, condition: Term, if_true: Term, if_false: Term) -> Term:
        if condition.value is not None or if_true is if_false:
            return if_true if condition.value else if_false
        if (if_true, if_false) == (self.true, self.false) and condition.is_truth:
            return condition
        bounds = if_true.bounds.hull(if_false.bounds)
        return self.make("select", (condition, if_true, if_false), None, bounds)

    def negate(self, truth: Term) -> Term:
        return self.compare("==", truth, self.false)

    def both(self, first: Term, second: Term) -> Term:
        return self.select(first, second, self.false)

    def either(self, *truths: Term) -> Term:
        return reduce(
            lambda a, b: a if a is b else self.select(a, self.true, b), truths, self.false
        )

    def _may(self, term: Term, nonzero: bool) -> Term:
        """A certain term that is 1 whenever `term` might be nonzero, or might be zero."""
        if term.uncertain and term.op == "select":
            condition, *ways = term.operands
            taken = (self.may(condition, True), self.may(condition, False))
            outcomes = (self.may(way, nonzero) for way in ways)
            return self.either(*map(self.both, taken, outcomes))
        if term.uncertain and term.op in ("==", "!=") and term.operands[1] is self.false:
            return self.may(term.operands[0], nonzero == (term.op == "!="))
        test = self.compare("!=" if nonzero else "==", self.guess(term), self.false)
        return self.either(self.doubt(term), test)

    def _doubt(self, term: Term) -> Term:
        """A certain term that is 1 whenever `guess(term)` might be wrong."""
        if not term.uncertain or term.op == "unknown":
            return self.const(int(term.uncertain))
        if term.op != "select":
            return self.either(*map(self.doubt, term.operands))
        condition, if_true, if_false = term.operands
        taken = self.may(condition, True)
        undecided = self.both(taken, self.may(condition, False))
        return self.either(undecided, self.select(taken, self.doubt(if_true), self.doubt(if_false)))

    def guess(self, term: Term) -> Term:
        """A certain term that equals `term` unless its `doubt` is 1."""
        if not term.uncertain:
            return term
        key = "guess", term
        if key not in self._made:
            self._made[key] = self._guess(term)
        return self._made[key]

    def _guess(self, term: Term) -> Term:
        if term.op == "unknown":
            return self.const(max(term.bounds.low, min(term.bounds.high, 0)))
        operands = tuple(map(self.guess, term.operands))
        if term.op == "select":
            return self.select(self.may(term.operands[0], True), *operands[1:])
        return self.make(term.op, operands, term.detail, term.bounds)
