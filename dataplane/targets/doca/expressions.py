"""A resolver's names and expressions in C. Every value is a `word`: 64 bits, unsigned."""

import re
from typing import Any

from dataplane.compiler import ir
from dataplane.language.layout import Leaf
from dataplane.language.state.register import Register
from dataplane.state.arena import is_swapped, key_parts
from dataplane.targets.doca.lowering.frames import FIELDS
from dataplane.targets.doca.lowering.pipeline import Pipeline
from dataplane.targets.soft.codegen import code
from dataplane.targets.soft.codegen.code import call

_FUNCTIONS = {"//": "quotient", "%": "modulus", "min": "least", "max": "most", ">>": "shifted_down"}
_ANY_SIGN = {"<<": "shifted_up", "swap": "swapped"}


def comment(text: str) -> str:
    """The text may be a user's, so nothing in it can end the comment or join lines."""
    plain = re.sub(r"[^ -~]|\\|\?(?=\?)|\*(?=/)|(?<=/)\*", " ", text)
    return f"/* {plain[:140]} */"


class Names:
    """Each kind of name has its prefix or suffix, so that none is C's or the driver's."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._names = pipeline, code.Names(())
        self._cells: dict[ir.Cell, str] = {}

    def function(self, function: ir.Function) -> str:
        return self._names(function, f"nf_{function.name}")

    def state(self, state: Any) -> str:
        prefix = "REGISTER" if isinstance(state, Register) else "TABLE"
        return self._names(state, f"{prefix}_{self._pipeline.paths_of_state[state].upper()}")

    def cell(self, cell: ir.Cell) -> str:
        if cell in FIELDS.values():
            return f"r->fields[{cell.name}]"
        name = self._names(cell, f"CELL_{cell.name.upper()}")
        return f"r->cells[{self._cells.setdefault(cell, name)}]"

    @property
    def cell_count(self) -> int:
        return len(self._cells)

    def declarations(self) -> list[str]:
        states = self._pipeline.tables, self._pipeline.registers
        enums = [[*map(self.state, each)] for each in states] + [[*self._cells.values()]]
        lines = [
            "\n\t".join(["\nenum {", *(f"{n}," for n in names)]) + "\n};"
            for names in enums
            if names
        ]
        return [*lines, f'_Static_assert({len(self._cells)} <= MOST_CELLS, "too many cells");']


class Expressions:
    def __init__(self, names: Names) -> None:
        self._names, self._locals = names, code.Names(())
        self.variables: list[str] = []

    def variable(self, variable: ir.Var) -> str:
        name = f"{self._locals(variable, variable.hint.lower())}_"
        self.variables += [name] * (name not in self.variables)
        return name

    def value(self, node: ir.Expr) -> str:
        match node:
            case ir.Const():
                number = node.value & ir.WORD
                return str(number) if number < 256 else f"{number:#x}" + "UL" * (number >= 1 << 31)
            case ir.Var():
                return self.variable(node)
            case ir.ReadCell():
                return self._names.cell(node.cell)
            case ir.Binary():
                return self._binary(node)
            case ir.Compare():
                cast = "(int64_t)" * _is_signed(node)
                return (
                    f"{cast}{self._operand(node.left)} {node.op} {cast}{self._operand(node.right)}"
                )
            case ir.Logical():
                op = "&&" if node.op == "and" else "||"
                return f"{self._operand(node.left)} {op} {self._operand(node.right)}"
            case ir.Select():
                choices = (self._as_word(each) for each in (node.if_true, node.if_false))
                return f"{self._operand(node.condition)} ? {' : '.join(choices)}"
            case ir.BitLength():
                return call("bit_length", self.value(node.value))
            case ir.ReadRegister():
                return call("load", self.address(node.state, node.index, node.leaf), node.leaf.size)
            case ir.ReadEntry():
                return call("load", self.address(node.state, node.entry, node.leaf), node.leaf.size)
            case ir.ReadKey():
                word, shift = key_parts(node.state)[node.leaf]
                place = self._names.state(node.state), self.value(node.entry), node.side, word
                leaf = call("bits_of", call("key_word", "r", *place), shift, node.leaf.width)
                return call("swapped", leaf, node.leaf.size) if is_swapped(node.leaf) else leaf
            case ir.CountEntries():
                return call("entries_in", "r", self._names.state(node.state))
        raise NotImplementedError(type(node))

    def address(self, state: Any, place: ir.Expr, leaf: Leaf) -> str:
        name = self._names.state(state)
        if isinstance(state, Register):
            start = call("element_of", "r", name, self.value(place), state._layout.stride)
        else:
            start = call("value_of", "r", name, self.value(place))
        return f"{start} + {leaf.offset}".removesuffix(" + 0")

    def key_words(self, table: ir.Table, leaves: list[ir.Expr]) -> list[str]:
        words: dict[int, list[str]] = {}
        for (leaf, part), node in zip(key_parts(table).items(), leaves, strict=True):
            text = (
                call("swapped", self.value(node), leaf.size)
                if is_swapped(leaf)
                else self._as_word(node)
            )
            words.setdefault(part.word, []).append(f"{text} << {part.shift}".removesuffix(" << 0"))
        return [" | ".join(parts) for _, parts in sorted(words.items())]

    def _binary(self, node: ir.Binary) -> str:
        op = "*" if node.op == "mask" else node.op
        is_plain_shift = isinstance(node.right, ir.Const) and 0 <= node.right.value < 64
        is_plain_shift = is_plain_shift and (op == "<<" or (op == ">>" and not _is_signed(node)))
        if op in _FUNCTIONS | _ANY_SIGN and not is_plain_shift:
            name = _ANY_SIGN.get(op) or _FUNCTIONS[op] + "_signed" * _is_signed(node)
            return call(name, self.value(node.left), self.value(node.right))
        return f"{self._as_word(node.left)} {op} {self._operand(node.right)}"

    def _operand(self, node: ir.Expr) -> str:
        text = self.value(node)
        is_infix = isinstance(node, ir.Binary | ir.Compare | ir.Logical | ir.Select)
        return f"({text})" if is_infix else text

    def _as_word(self, node: ir.Expr) -> str:
        """C gives these the type `int`."""
        return "(word)" * isinstance(node, ir.Const | ir.Compare | ir.Logical) + self._operand(node)


def _is_signed(node: ir.Expr) -> bool:
    return bool(node.operand_bounds and node.operand_bounds.low < 0)
