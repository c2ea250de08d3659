"""What is known of a value before any packet has come."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dataplane.compiler import ir
from dataplane.compiler.frontend.arithmetic import COMPARISONS
from dataplane.compiler.specialisation.values import PURE, is_defined

ALL = -1
#: No frame that the switch takes is longer.
LONGEST = 0xFFFF


class Length(NamedTuple):
    """The frame's length or the datagram's, plus a constant. The sum is at least `least`."""

    is_frames: bool
    plus: int
    least: int

    def moved(self, amount: int) -> "Length":
        return Length(self.is_frames, self.plus + amount, self.least + amount)


@dataclass(frozen=True)
class Known:
    #: With the varying bits as zeros. None if it depends on the flow or on state.
    constant: int | None = None
    #: The bits that may differ between the packets of one flow, and what they come from.
    varying: int = 0
    source: str = field(default="", compare=False)
    length: Length | None = None

    @property
    def fixed(self) -> int | None:
        return None if self.varying else self.constant

    def joined(self, other: "Known") -> "Known":
        constant = self.constant if self.constant == other.constant else None
        length = self.length if self.length == other.length else None
        return Known(constant, self.varying | other.varying, self.source or other.source, length)


FLOW = Known()


def varying(source: str, bits: int = ALL) -> Known:
    return Known(0, bits, source)


def length_of(length: Length) -> Known:
    return Known(0, LONGEST, "the packet's length", length)


def within(known: Known, bounds: ir.Bounds | None) -> Known:
    if not (known.varying and bounds and bounds.low >= 0):
        return known
    bits = known.varying & (1 << bounds.high.bit_length()) - 1
    return Known(known.constant, bits, known.source, known.length)


def binary(op: str, left: Known, right: Known) -> Known:
    if op in ("&", "*", "mask") and 0 in (left.fixed, right.fixed):
        return Known(0)
    if length := _of_lengths(op, left, right):
        return length_of(length)
    bits = _varying_bits(op, left, right) if left.varying or right.varying else 0
    if bits is None:
        return varying(left.source or right.source)
    constant = None
    if left.constant is not None and right.constant is not None and is_defined(op, right.constant):
        constant = PURE[op](left.constant, right.constant)
    return Known(constant and constant & ~bits, bits, (left.source or right.source) * bool(bits))


def compare(op: str, left: Known, right: Known) -> Known:
    if left.length and right.length and left.length.is_frames == right.length.is_frames:
        return Known(int(COMPARISONS[op](left.length.plus, right.length.plus)))
    for one, other, sign in ((left, right, 1), (right, left, -1)):
        if one.length and other.fixed is not None:
            least, holds = one.length.least, COMPARISONS[op]
            outcomes = {
                holds(sign * n, sign * other.fixed)
                for n in (least, max(other.fixed, least), 1 << 62)
            }
            if len(outcomes) == 1:
                return Known(int(outcomes.pop()))
    if left.varying or right.varying:
        return varying(left.source or right.source, 1)
    if left.constant is None or right.constant is None:
        return FLOW
    return Known(int(COMPARISONS[op](left.constant, right.constant)))


def _of_lengths(op: str, left: Known, right: Known) -> Length | None:
    if left.length and right.length:
        # A datagram that the switch takes ends within its frame.
        ends = sorted((left.length, right.length))
        is_within = ends[1].is_frames > ends[0].is_frames and ends[0].plus <= 14 + ends[1].plus
        return ends[0] if op == "min" and is_within else None
    length, number = (left.length, right.fixed) if left.length else (right.length, left.fixed)
    if length is None or number is None:
        return None
    if op == "+" or (op == "-" and left.length):
        moved = length.moved(number if op == "+" else -number)
        return moved if moved.least >= 0 and abs(moved.plus) < 1024 else None
    keeps_all = op == "&" and number & 0x1FFFF == 0x1FFFF
    is_idle = (op == "max" and number <= length.least) or (op == "min" and number > 2 * LONGEST)
    return length if keeps_all or is_idle else None


def _varying_bits(op: str, left: Known, right: Known) -> int | None:
    """None if the other bits cannot be computed without them."""
    if op == "^":
        return left.varying | right.varying
    if op == "&":
        return left.varying & _may_be_set(right) | right.varying & _may_be_set(left)
    if op == "|":
        return left.varying & ~(right.constant or 0) | right.varying & ~(left.constant or 0)
    if op in ("<<", ">>", "swap") and right.fixed is not None and right.fixed >= 0:
        return PURE[op](left.varying, min(right.fixed, 256))
    return None


def _may_be_set(known: Known) -> int:
    return ALL if known.constant is None else known.constant | known.varying
