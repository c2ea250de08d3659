"""The values of straight-line code. Equal computations are one object."""

import operator
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from dataplane.compiler import ir
from dataplane.compiler.frontend.arithmetic import COMPARISONS, OPERATORS
from dataplane.language.packets.checksums import swapped

#: The operations whose result follows from their operands alone.
PURE: dict[str, Callable[..., int]] = {
    **OPERATORS,
    **COMPARISONS,
    "swap": swapped,
    "mask": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "select": lambda condition, true, false: true if condition else false,
    "bit_length": int.bit_length,
}
# The others, with their details and operands. A read's last are the writes that it may see.
CONSTANT = "constant"  # its number
INPUT = "input"  # a cell's name
HEADER, SET_HEADER = "header", "set header"  # size; position, whether it is inside, [value]
REGISTER, SET_REGISTER = "register", "set register"  # (state, leaf); index, [value]
FIELD, SET_FIELD = "field", "set field"  # (state, leaf); entry, [value]
LOOKUP = "lookup"  # (state, side); the key's leaves
KEY = "key"  # (state, side, leaf); entry
COUNT = "count"  # (state, whether of slots)

_KEEP_THE_OTHER = {("+", 0), ("|", 0), ("^", 0), ("*", 1), ("and", 1), ("or", 0)}
_KEEP_THE_LEFT = {("-", 0), ("<<", 0), (">>", 0), ("//", 1)}
_DECIDE = {("&", 0), ("*", 0), ("mask", 0), ("and", 0), ("or", 1)}


@dataclass(eq=False)
class Value:
    op: str
    operands: tuple["Value", ...]
    detail: Any
    #: Of `operations.KINDS`, or None if it costs nothing.
    kind: str | None
    bounds: ir.Bounds | None

    @property
    def number(self) -> int | None:
        return self.detail if self.op == CONSTANT else None


class Values:
    """Paths that share it share what they both compute."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Value] = {}

    def constant(self, number: int) -> Value:
        return self.make(CONSTANT, (), number, None, ir.Bounds(number, number))

    def make(
        self,
        op: str,
        operands: Iterable[Value] = (),
        detail: Hashable = None,
        kind: str | None = None,
        bounds: ir.Bounds | None = None,
    ) -> Value:
        operands = tuple(operands)
        if op in PURE and (simpler := self._folded(op, operands)):
            return simpler
        new = Value(op, operands, detail, kind, bounds)
        value = self._made.setdefault((op, operands, detail), new)
        value.kind = value.kind or kind
        value.bounds = value.bounds.hull(bounds) if value.bounds else bounds
        return value

    def _folded(self, op: str, operands: tuple[Value, ...]) -> Value | None:
        numbers = [each.number for each in operands]
        if op == "select":
            if operands[1] is operands[2]:
                return operands[1]
            return None if numbers[0] is None else operands[1 if numbers[0] else 2]
        if None not in numbers and is_defined(op, operands[-1].detail):
            return self.constant(int(PURE[op](*numbers)))
        for one, other in (operands, operands[::-1]) if len(operands) == 2 else ():
            if (op, one.number) in _DECIDE:
                return one
            if (op, one.number) in _KEEP_THE_OTHER:
                return other
        return operands[0] if (op, numbers[-1]) in _KEEP_THE_LEFT else None


def is_defined(op: str, right: int) -> bool:
    """The side of a choice that a packet does not take may have any operands."""
    return right != 0 if op in ("//", "%") else op not in ("<<", ">>") or 0 <= right <= 256


def needed_by(roots: Iterable[Value], given: Collection[Value] = ()) -> list[Value]:
    """Each after its operands. What is `given` is among them, but not its operands."""
    found: dict[Value, None] = {}
    pending = [(root, False) for root in roots][::-1]
    while pending:
        value, is_ready = pending.pop()
        if is_ready or value in given:
            found[value] = None
        elif value not in found:
            pending += [(value, True), *((each, False) for each in value.operands[::-1])]
    return list(found)
