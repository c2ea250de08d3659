"""The machine operations that IR stands for. A device file says what each kind costs."""

from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

from dataplane.compiler import ir, walk

#: `wide` works on more than 32 bits, `field` is a header's, and `bulk` moves or sums many bytes.
KINDS = ("plain", "wide", "multiply", "wide_multiply", "divide", "branch", "field", "bulk")

#: How many there are of each kind.
Work: TypeAlias = tuple[int, ...]
NO_WORK: Work = (0,) * len(KINDS)

#: Each leaf of a key is packed, hashed and compared.
OF_A_KEYS_LEAF = 3

_NEED_WHOLE_OPERANDS = (">>", "min", "max")
_FIXED: dict[type[ir.Node], str] = {
    ir.If: "branch",
    ir.Logical: "branch",
    ir.Select: "branch",
    ir.Loop: "branch",
    ir.ReadHeader: "field",
    ir.WriteHeader: "field",
    ir.Resize: "bulk",
    ir.Copy: "bulk",
    ir.SumWords: "bulk",
    ir.BitLength: "wide",
    ir.ReadEntry: "plain",
    ir.ReadKey: "plain",
    ir.WriteEntry: "plain",
    ir.CountEntries: "plain",
}


def work_of(statements: Iterable[ir.Stmt]) -> Work:
    """Without the blocks that they hold, or the functions that they call."""
    nodes = {node for each in statements for node in (each, *walk.expressions(each))}
    counts = Counter(map(kind_of, nodes))
    leaves = sum(len(node.key) for node in nodes if isinstance(node, ir.Lookup))
    counts["plain"] += OF_A_KEYS_LEAF * leaves
    return tuple(counts[kind] for kind in KINDS)


def total_of(*works: Work) -> Work:
    return tuple(map(sum, zip(*works, strict=True)))


def kind_of(node: ir.Node) -> str | None:
    if isinstance(node, ir.Compare):
        return _by_width(node.operand_bounds)
    if not isinstance(node, ir.Binary):
        return _FIXED.get(type(node))
    is_shift = isinstance(node.right, ir.Const) and node.right.value.bit_count() == 1
    if node.op == "*" and not is_shift:
        return "multiply" if _by_width(node.operand_bounds) == "plain" else "wide_multiply"
    if node.op in ("//", "%") and not is_shift:
        return "wide_multiply" if isinstance(node.right, ir.Const) else "divide"
    return _by_width(node.operand_bounds if node.op in _NEED_WHOLE_OPERANDS else node.bounds)


def _by_width(bounds: ir.Bounds | None) -> str:
    return "plain" if bounds and bounds.low >= -(1 << 31) and bounds.high < 1 << 32 else "wide"
