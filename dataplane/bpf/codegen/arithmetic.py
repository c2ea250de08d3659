"""The IR's operators, with Python's meaning, on machine words."""

import operator

from dataplane.bpf.assembly import Assembly, Value
from dataplane.compiler import ir

_WRAPPING = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor"}
_PREDICATES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def word(value: int) -> int:
    """The signed word with a number's low 64 bits."""
    return (value + (1 << 63) & ir.WORD) - (1 << 63)


def binary(asm: Assembly, node: ir.Binary, left: Value, right: Value) -> Value:
    is_signed = _is_signed(node)
    match node.op:
        case "min" | "max":
            return asm.extreme(f"{'s' if is_signed else 'u'}{node.op}", left, right)
        case "swap":
            assert isinstance(right, int)
            return asm.swapped(left, right)
        case "mask":
            return asm.op("and", asm.op("sub", 0, left), right)
        case ">>" if is_signed:
            return asm.op("ashr", left, asm.extreme("umin", right, 63))
        case "<<" | ">>":
            shifted = asm.op("shl" if node.op == "<<" else "lshr", left, asm.op("and", right, 63))
            return asm.choose(asm.test("ult", right, 64), shifted, 0)
        case "//" | "%" if node.operand_bounds and node.operand_bounds.unsigned:
            return asm.op("udiv" if node.op == "//" else "urem", left, right)
        case "//":
            return _floor(asm, left, right)
        case "%":
            return asm.op("sub", left, asm.op("mul", _floor(asm, left, right), right))
    return asm.op(_WRAPPING[node.op], left, right)


def compare(asm: Assembly, node: ir.Compare, left: Value, right: Value) -> str:
    name = _PREDICATES[node.op]
    if name not in ("eq", "ne"):
        return asm.test(f"{'s' if _is_signed(node) else 'u'}{name}", left, right)
    if isinstance(left, int) and isinstance(right, int):
        return str(getattr(operator, name)(left, right)).lower()
    return asm.test(name, left, right)


def bit_length(asm: Assembly, value: Value) -> Value:
    return asm.op("sub", 64, asm.get(f"call i64 @llvm.ctlz.i64(i64 {value}, i1 false)"))


def _floor(asm: Assembly, left: Value, right: Value) -> Value:
    """BPF before Linux 6.6 divides only unsigned numbers."""

    def size(value: Value) -> Value:
        return asm.extreme("smax", value, asm.op("sub", 0, value))

    differ = asm.test("slt", asm.op("xor", left, right))
    rounding = asm.choose(differ, asm.op("sub", size(right), 1), 0)
    quotient = asm.op("udiv", asm.op("add", size(left), rounding), size(right))
    return asm.choose(differ, asm.op("sub", 0, quotient), quotient)


def _is_signed(node: ir.Expr) -> bool:
    return node.operand_bounds is not None and node.operand_bounds.signed
