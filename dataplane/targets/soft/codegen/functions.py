"""IR functions as numba source. `p` is the packet's frame, and `s` the address of the arena."""

from collections.abc import Sequence
from typing import Any

from dataplane.compiler import ir, walk
from dataplane.compiler.sharding.ownership import is_pool_call, port_of
from dataplane.compiler.sources import Location
from dataplane.targets.soft.codegen.code import Code, call
from dataplane.targets.soft.codegen.expressions import Expressions
from dataplane.targets.soft.codegen.symbols import Symbols

Kinds = dict[ir.Function, set[type[ir.Node]]]
Keyed = ir.Lookup | ir.Anticipate | ir.Insert

_NEED_FRAME = {ir.ReadCell, ir.SetCell, ir.ReadHeader, ir.WriteHeader, ir.SumWords, ir.Resize}
_NEED_ARENA = {
    ir.ReadRegister,
    ir.WriteRegister,
    ir.WriteEntry,
    ir.CountEntries,
    ir.Lookup,
    ir.Anticipate,
    ir.Insert,
    ir.SetIdle,
    ir.Remove,
    ir.Resize,
    ir.Probe,
}
_BULKY = {ir.Loop, ir.Insert, ir.Remove}


def context_arguments(kinds: set[type[ir.Node]]) -> list[str]:
    return ["p"] * bool(kinds & _NEED_FRAME) + ["s"] * bool(kinds & _NEED_ARENA)


def _always_changes_table(function: ir.Function) -> bool:
    return any(isinstance(node, ir.Insert | ir.Remove) for node in function.body)


def _drops(block: ir.Block) -> bool:
    last = block[-1] if block else None
    values = last.values if isinstance(last, ir.Return) else []
    return any(isinstance(value, ir.VerdictCode) and value.value for value in values)


def result_type(count: int) -> str:
    return ("None", "int")[count] if count < 2 else f"tuple[{', '.join(['int'] * count)}]"


class FunctionWriter:
    def __init__(self, code: Code, symbols: Symbols, kinds: Kinds, function: ir.Function) -> None:
        self.code = code
        self.symbols = symbols
        self.kinds = kinds
        self.function = function
        self.expressions = Expressions(symbols)
        self.value = self.expressions.value
        self._last_line: tuple[str, int] | None = None

    def write(self, *, outline: bool) -> None:
        function, kinds = self.function, self.kinds[self.function]
        context = context_arguments(kinds)
        # The frame stays in registers only if every function that sees it is inlined.
        mark = "inline"
        if "p" not in context and kinds & _BULKY:
            mark = "cold" if _always_changes_table(function) else "native"
        mark = "outline" if outline and "p" in context else mark
        parameters = [
            *("p: Words" if name == "p" else name for name in context),
            *map(self.expressions.variable, function.parameters),
        ]
        name = self.symbols.function(function)
        with self.code.function(mark, name, parameters, result_type(function.result_count)):
            self._cite(function.at)
            self._block(function.body)

    def _block(self, block: ir.Block) -> None:
        for statement in block:
            if not statement.at.in_library:
                self._cite(statement.at)
            self._statement(statement)

    def _cite(self, at: Location) -> None:
        if at[:2] != self._last_line:
            self._last_line = at[:2]
            self.code.comment(f"{at}: {at.text.strip()}")

    def _statement(self, node: ir.Stmt) -> None:
        match node:
            case ir.If():
                self._branch(node, "if")
            case ir.Loop():
                counter = self.expressions.variable(node.counter)
                with self.code.block(f"for {counter} in {node.steps!r}"):
                    self._block(node.body)
            case ir.Break() | ir.Continue():
                self.code.line(type(node).__name__.lower())
            case ir.Return():
                self.code.line(f"return {', '.join(map(self.value, node.values))}".strip())
            case ir.Assign():
                self._assign(node.targets, ", ".join(map(self.value, node.values)))
            case ir.Call():
                context = context_arguments(self.kinds[node.function])
                if is_pool_call(node.function) and self.symbols.is_held(node.function.receiver):
                    total = self._total(node, node.function.receiver, 0, [port_of(node)])
                    context[-1] = self.symbols.arena_for(*total)
                name = self.symbols.function(node.function)
                self._assign(node.targets, call(name, *context, *map(self.value, node.arguments)))
            case ir.SetCell():
                self.code.line(f"p[{self.symbols.cell(node.cell)}] = {self.value(node.value)}")
            case ir.WriteHeader():
                header, start = self.symbols.cell(node.header.start), self.value(node.start)
                self.code.line(call("write", "p", header, start, node.size, self.value(node.value)))
            case ir.Resize():
                arguments = self.value(node.offset), self.value(node.change)
                self._assign(node.targets, call("resize", "p", "s", *arguments))
            case _:
                self._state_statement(node)

    def _state_statement(self, node: ir.Stmt) -> None:
        match node:
            case ir.WriteRegister():
                for leaf, value in zip(node.state._layout.leaves, node.values, strict=True):
                    offset = self.expressions.register_offset(node.state, node.index, leaf)
                    self._store("s", offset, leaf.size, value)
            case ir.WriteEntry():
                for leaf, value in zip(node.leaves, node.values, strict=True):
                    place = self.expressions.entry_offset(node.state, leaf)
                    self._store(self.value(node.entry), place, leaf.size, value)
            case ir.Lookup():
                self._keyed("find", node, node.side, node.key, routed=True)
                if node.refresh and node.state in self.symbols.arena.expiring:
                    table, entry = self.symbols.table(node.state), self.value(node.targets[0])
                    self.code.line(call("refresh", "s", table, entry))
            case ir.Anticipate():
                verb = "await" if node.targets else "anticipate"
                self._keyed(verb, node, node.side, node.key, routed=False)
            case ir.Insert():
                self._keyed("insert", node, 0, node.keys, routed=True)
            case ir.SetIdle():
                name = self.symbols.operation("set_idle", node.state)
                self.code.line(call(name, "s", self.value(node.entry), node.milliseconds))
            case ir.Remove():
                name = self.symbols.operation("remove", node.state)
                self.code.line(call(name, "s", self.value(node.entry)))
            case _:
                raise NotImplementedError(type(node))

    def _store(self, base: str, offset: object, size: int, value: ir.Expr) -> None:
        if self.symbols.arena.journal:
            address = f"{base} + {offset}"
            self.code.line(call("put", "s", "JOURNAL", address, size, self.value(value)))
        else:
            self.code.line(call(f"store{8 * size}", base, offset, self.value(value)))

    def _keyed(self, verb: str, node: Keyed, side: int, key: list[ir.Expr], routed: bool) -> None:
        name = self.symbols.operation(verb, node.state, side)
        total = self._total(node, node.state, side, key) if routed else []
        words = self.expressions.key_words(node.state, key)
        self._assign(node.targets, call(name, "s", *words, *total))

    def _total(self, node: ir.Stmt, state: Any, side: int, key: list[Any]) -> list[str]:
        """The argument that tells which worker holds this key, if there are several."""
        sharding = self.symbols.sharding
        if sharding is None or not sharding.is_held(state):
            return []
        return [self.value(sharding.total_of(state, side, key, node.at))]

    def _branch(self, node: ir.If, word: str) -> None:
        condition = self.expressions.condition(node.condition)
        with self.code.block(
            f"{word} {call('rarely', condition) if _drops(node.if_true) else condition}"
        ):
            self._block(node.if_true)
        if len(node.if_false) == 1 and isinstance(node.if_false[0], ir.If):
            self._branch(node.if_false[0], "elif")
        elif walk.ends(node.if_true) and word == "if":
            self._block(node.if_false)
        elif node.if_false:
            with self.code.block("else"):
                self._block(node.if_false)

    def _assign(self, targets: Sequence[ir.Var], value: str) -> None:
        names = ", ".join(map(self.expressions.variable, targets))
        self.code.line(f"{names} = {value}" if targets else value)
