"""IR expressions as Python source.

Its integers are signed words. Where the bounds do not fit one, an intrinsic does the unsigned
or wrapping operation on the same bits.
"""

from dataplane.compiler import ir
from dataplane.compiler.lookahead import AnticipateRegister
from dataplane.language.layout import Leaf
from dataplane.language.state.register import Register
from dataplane.state.arena import is_swapped, key_parts
from dataplane.targets.soft.codegen.code import Names, call
from dataplane.targets.soft.codegen.symbols import Symbols

_WRAPPING = {"+": "wrapping_add", "-": "wrapping_subtract", "*": "wrapping_multiply"}
_UNSIGNED_DIVISION = {"//": "divide", "%": "remainder"}
_OWN = {"swap": "swapped", "mask": "masked"}
_EXTREMES = {"min": "smaller", "max": "larger"}


def literal(value: int) -> str:
    """The signed word with a number's low 64 bits."""
    signed = (value + (1 << 63) & ir.WORD) - (1 << 63)
    return str(signed) if abs(signed) < 255 else hex(signed)


class Expressions:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self._locals = Names(symbols.names.taken)

    def variable(self, variable: ir.Var) -> str:
        return self._locals(variable, variable.hint.lower())

    def value(self, node: ir.Expr) -> str:
        match node:
            case ir.Const():
                return literal(node.value)
            case ir.Var():
                return self.variable(node)
            case ir.Binary():
                return self._binary(node)
            case ir.Compare() | ir.Logical() | ir.Expect():
                return call("one_if", self.condition(node))
            case ir.Select():
                true, false = self._operand(node.if_true), self._operand(node.if_false)
                return f"{true} if {self.condition(node.condition)} else {false}"
            case ir.BitLength():
                return call("bit_length", self.value(node.value))
            case ir.Probe():
                return self._probe(node)
        return self._read(node)

    def condition(self, node: ir.Expr) -> str:
        if isinstance(node, ir.Expect):
            return (
                f"{call('usually' if node.usually else 'rarely', self.condition(node.value))} != 0"
            )
        if isinstance(node, ir.Logical):
            terms = (
                f"({self.condition(term)})"
                if isinstance(term, ir.Logical) and term.op != node.op
                else self.condition(term)
                for term in (node.left, node.right)
            )
            return f" {node.op} ".join(terms)
        if not isinstance(node, ir.Compare):
            return f"{self._operand(node)} != 0"
        if node.op in ("==", "!=") or _is_signed(node.operand_bounds):
            return f"{self._operand(node.left)} {node.op} {self._operand(node.right)}"
        low, high = (node.left, node.right) if node.op in ("<", ">=") else (node.right, node.left)
        outcome = "!=" if node.op in ("<", ">") else "=="
        return f"{call('below', self.value(low), self.value(high))} {outcome} 0"

    def register_offset(self, register: Register[object], index: ir.Expr, leaf: Leaf) -> str:
        offset = f"{self.symbols.register(register)} + {leaf.offset}".removesuffix(" + 0")
        if isinstance(index, ir.Const) and index.value == 0:
            return offset
        return f"{offset} + {register._layout.stride} * {self._operand(index)}"

    def entry_offset(self, table: ir.Table, leaf: Leaf) -> int:
        return self.symbols.arena.tables[table].value + leaf.offset

    def key_words(self, table: ir.Table, leaves: list[ir.Expr]) -> list[str]:
        """One or more keys' leaves, packed into words."""
        described, order = zip(*key_parts(table).items(), strict=True)
        count = self.symbols.arena.tables[table].key_words
        words: list[list[str]] = [[] for _ in range(count * len(leaves) // len(order))]
        for place, leaf in enumerate(leaves):
            side, part = place // len(order), order[place % len(order)]
            stored = self._operand(leaf)
            if is_swapped(described[place % len(order)]):
                stored = call("swapped", self.value(leaf), described[place % len(order)].size)
            shifted = f"{stored} << {part.shift}".removesuffix(" << 0")
            words[side * count + part.word].append(shifted)
        return [" | ".join(word) for word in words]

    def _operand(self, node: ir.Expr) -> str:
        text = self.value(node)
        is_infix = isinstance(node, ir.Binary | ir.Select | ir.ReadKey) and not _is_one_call(text)
        return f"({text})" if is_infix or text.startswith("-") else text

    def _binary(self, node: ir.Binary) -> str:
        op, signed = node.op, _is_signed(node.operand_bounds)
        function = None
        if op in _WRAPPING and not (signed and _is_signed(node.bounds)):
            function = _WRAPPING[op]
        elif op in _UNSIGNED_DIVISION and node.operand_bounds and node.operand_bounds.unsigned:
            function = _UNSIGNED_DIVISION[op]
        elif op in _EXTREMES:
            function = _EXTREMES[op] + ("" if signed else "_unsigned")
        elif op in _OWN:
            function = _OWN[op]
        elif op in ("<<", ">>"):
            function = _shift_function(node, signed)
        if function:
            return call(function, self.value(node.left), self.value(node.right))
        return f"{self._operand(node.left)} {op} {self._operand(node.right)}"

    def _probe(self, node: ir.Probe) -> str:
        step = node.step, self.value(node.value)
        if node.state is None:
            return call("note_first" if node.is_first else "note", "s", "TRACE", *step)
        table = self.symbols.table(node.state)
        return call("note_entry", "s", "TRACE", table, *step, int(node.steers))

    def _read(self, node: ir.Expr) -> str:
        match node:
            case ir.ReadCell() if node.cell is self.symbols.fixed_length:
                return "length_on_arrival(p[DESCRIPTOR])"
            case ir.ReadCell():
                return f"p[{self.symbols.cell(node.cell)}]"
            case ir.ReadHeader():
                header = self.symbols.cell(node.header.start)
                verb = "read_inside" if node.is_inside else "read"
                return call(verb, "p", header, self.value(node.start), node.size)
            case ir.SumWords():
                return call("sum_words", "p", self.value(node.start), self.value(node.count))
            case AnticipateRegister():
                offset = self.register_offset(node.state, node.index, node.leaf)
                return call("anticipate_register", "s", offset)
            case ir.ReadRegister():
                offset = self.register_offset(node.state, node.index, node.leaf)
                return call(f"load{8 * node.leaf.size}", "s", offset)
            case ir.ReadEntry():
                offset = str(self.entry_offset(node.state, node.leaf))
                return call(f"load{8 * node.leaf.size}", self.value(node.entry), offset)
            case ir.ReadKey():
                return self._read_key(node)
            case ir.ReadClock():
                return call("load64", "s", "NOW")
            case ir.CountEntries():
                word = "SLOTS_USED" if node.counts_slots else "COUNT"
                return call("load64", "s", f"{self.symbols.table(node.state)}.header + {word}")
        raise NotImplementedError(type(node))

    def _read_key(self, node: ir.ReadKey) -> str:
        word, shift = key_parts(node.state)[node.leaf]
        word += node.side * self.symbols.arena.tables[node.state].key_words
        text = call("load64", self.value(node.entry), 8 * word)
        text = f"{text} >> {shift}".removesuffix(" >> 0")
        if is_swapped(node.leaf):
            return call("swapped", text, node.leaf.size)
        return f"{text} & {(1 << node.leaf.width) - 1:#x}"


def _shift_function(node: ir.Binary, signed: bool) -> str | None:
    small_count = (
        node.right.bounds is not None and 0 <= min(node.right.bounds) <= max(node.right.bounds) < 64
    )
    if node.op == "<<":
        return None if small_count else "shift_left"
    if not signed:
        return "shift_right"
    return None if small_count else "shift_right_signed"


def _is_signed(bounds: ir.Bounds | None) -> bool:
    return bounds is not None and bounds.signed


def _is_one_call(text: str) -> bool:
    depth = 0
    for char in text:
        depth += (char == "(") - (char == ")")
        if char == " " and depth == 0:
            return False
    return True
