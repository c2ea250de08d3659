"""IR functions as Python source. `p` is the packet's frame, and `s` the address of the arena."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from dataplane.compiler import ir, walk
from dataplane.compiler.access import is_eviction, reparses
from dataplane.compiler.lookahead import Anticipate, AnticipateInsert, AnticipateRegister
from dataplane.compiler.sharding.ownership import is_pool_call, port_of
from dataplane.compiler.sources import Location
from dataplane.language.layout import Layout, layout_of
from dataplane.targets.soft.codegen.code import Code, call
from dataplane.targets.soft.codegen.expressions import Expressions
from dataplane.targets.soft.codegen.symbols import Symbols

Kinds = dict[ir.Function, set[type[ir.Node]]]
Keyed = ir.Lookup | Anticipate | AnticipateInsert | ir.Insert

_NEED_FRAME = {
    ir.ReadCell,
    ir.SetCell,
    ir.ReadHeader,
    ir.WriteHeader,
    ir.SumWords,
    ir.Resize,
    Anticipate,
}
_NEED_ARENA = {
    ir.ReadRegister,
    ir.WriteRegister,
    ir.WriteEntry,
    ir.CountEntries,
    ir.ReadClock,
    ir.Lookup,
    Anticipate,
    AnticipateInsert,
    AnticipateRegister,
    ir.Insert,
    ir.SetIdle,
    ir.Remove,
    ir.EntryAt,
    ir.Resize,
    ir.Probe,
}
#: The most fields of a record whose journalled stores are inlined.
_NARROW = 8
_BULKY = {ir.Insert, ir.Remove}


def context_arguments(kinds: set[type[ir.Node]]) -> list[str]:
    return ["p"] * bool(kinds & _NEED_FRAME) + ["s"] * bool(kinds & _NEED_ARENA)


def _always_changes_table(function: ir.Function) -> bool:
    return any(isinstance(node, ir.Insert | ir.Remove) for node in function.body)


def _drops(block: ir.Block) -> bool:
    last = block[-1] if block else None
    values = last.values if isinstance(last, ir.Return) else []
    return any(isinstance(value, ir.VerdictCode) and value.value > 0 for value in values)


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
        has_loop = any(isinstance(node, ir.Loop) for node in walk.statements(function.body))
        if "p" not in context and (has_loop or kinds & _BULKY):
            mark = "cold" if _always_changes_table(function) or is_eviction(function) else "native"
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
            case ir.Call() if reparses(node.function):
                # On a copy of the frame, or it could not live in registers on the usual way.
                self.code.line("spilled = stack_words(FRAME_WORDS)")
                self.code.line("copy_frame(spilled, p)")
                _, *context = context_arguments(self.kinds[node.function])
                arguments = ["spilled", *context, *map(self.value, node.arguments)]
                self._assign(node.targets, call(self.symbols.function(node.function), *arguments))
                self.code.line("copy_frame(p, spilled)")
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
                verb = "write_inside" if node.is_inside else "write"
                self.code.line(call(verb, "p", header, start, node.size, self.value(node.value)))
            case ir.Copy():
                operands = [self.value(node.offset), self.value(node.change)]
                arguments = {"next": [], "close": operands}.get(node.step, ["s", *operands])
                self._assign(node.targets, call(f"{node.step}_copy", "p", *arguments))
            case ir.Resize():
                arguments = [self.value(node.offset), self.value(node.change)]
                self._assign(node.targets, call("resize", "p", "s", *arguments))
            case _:
                self._state_statement(node)

    def _state_statement(self, node: ir.Stmt) -> None:
        match node:
            case ir.WriteRegister() if self._is_journalled_by_word(node.state._layout):
                self._store_words(node)
            case ir.WriteRegister():
                for leaf, value in zip(node.state._layout.leaves, node.values, strict=True):
                    offset = self.expressions.register_offset(node.state, node.index, leaf)
                    self._store("s", "s", offset, leaf.size, value, node.state._layout)
            case ir.WriteEntry():
                entry, layout = self.value(node.entry), layout_of(node.state._value)
                holder = call("arena_with", "s", entry) if self.symbols.is_held(node.state) else "s"
                for leaf, value in zip(node.leaves, node.values, strict=True):
                    place = self.expressions.entry_offset(node.state, leaf)
                    self._store(holder, entry, place, leaf.size, value, layout)
            case ir.Lookup():
                self._keyed("find", node, node.side, node.key, routed=True)
                if node.refresh and node.state in self.symbols.arena.expiring:
                    table, entry = self.symbols.table(node.state), self.value(node.targets[0])
                    with self.code.block(f"if {entry}"):
                        self.code.line(call("refresh", "s", table, entry))
            case Anticipate(targets=[]):
                name = self.symbols.operation("anticipate", node.state, node.side)
                words = self.expressions.key_words(node.state, node.key)
                self.code.line(call(name, "p", "s", *words, self.value(node.fast_path)))
            case Anticipate():
                self._keyed("await", node, node.side, node.key, routed=False)
            case AnticipateInsert():
                self._keyed("anticipate_insert", node, 0, node.keys, routed=False)
            case ir.Insert():
                self._keyed("insert", node, 0, node.keys, routed=True)
            case ir.SetIdle():
                name = self.symbols.operation("set_idle", node.state)
                self.code.line(call(name, "s", self.value(node.entry), node.milliseconds))
            case ir.Remove():
                name = self.symbols.operation("remove", node.state)
                self.code.line(call(name, "s", self.value(node.entry)))
                if node.evicts:
                    self.code.line(call("count_eviction", "s", self.symbols.table(node.state)))
            case ir.EntryAt():
                table, (found, idle) = self.symbols.table(node.state), node.targets
                self._assign([found], call("entry_in", "s", table, self.value(node.slot)))
                self._assign([idle], call("time_idle", "s", table, self.value(found)))
            case _:
                raise NotImplementedError(type(node))

    def _is_journalled_by_word(self, layout: Layout) -> bool:
        """A field of a byte costs the journal as much as a whole word does."""
        has_words = layout.stride % 8 == 0 and len(layout.leaves) > layout.stride // 8
        return has_words and self.symbols.arena.journal != 0

    def _store_words(self, node: ir.WriteRegister) -> None:
        layout = node.state._layout
        parts: dict[int, list[str]] = defaultdict(list)
        for leaf, value in zip(layout.leaves, node.values, strict=True):
            part = self.value(value)
            if leaf.size < 8:
                part = f"({part}) & {(1 << 8 * leaf.size) - 1:#x}"
                part = call("shift_left", part, 8 * (leaf.offset % 8))
            parts[leaf.offset // 8].append(part)
        for leaf in (leaf for leaf in layout.leaves if leaf.offset % 8 == 0):
            offset = self.expressions.register_offset(node.state, node.index, leaf)
            verb = "put" if len(parts) <= _NARROW else "put_apart"
            word = " | ".join(parts[leaf.offset // 8])
            self.code.line(call(verb, "s", "JOURNAL", "s", offset, 8, word))

    def _store(
        self, holder: str, base: str, offset: object, size: int, value: ir.Expr, of: Layout
    ) -> None:
        if self.symbols.arena.journal:
            verb = "put" if len(of.leaves) <= _NARROW else "put_apart"
            self.code.line(call(verb, holder, "JOURNAL", base, offset, size, self.value(value)))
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
