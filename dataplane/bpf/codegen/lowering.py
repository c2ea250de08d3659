"""A program's functions as BPF, with every call inlined."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from dataplane.bpf.assembly import Assembly, Value
from dataplane.bpf.codegen import arithmetic
from dataplane.bpf.programs import RefusedError
from dataplane.compiler import ir, walk
from dataplane.language.layout import Leaf
from dataplane.language.packets.numbers import Link
from dataplane.language.state.register import Register

_LONGEST_HEADER = 60


class Frame(Protocol):
    """A packet's bytes. The caller has checked an access against its header alone."""

    captured_length: Value
    length: Value

    def time(self) -> Value: ...

    def ingress_port(self) -> Value: ...

    def read(self, offset: Value, size: int) -> Value: ...

    def write(self, offset: Value, size: int, value: Value) -> None: ...


@dataclass
class _Call:
    """Where control goes from within one inlined call."""

    results: list[ir.Var]
    end: str
    #: For each loop, where `continue` and `break` lead.
    loops: list[tuple[str, str]] = field(default_factory=list)


class Lowering:
    """Control, arithmetic, the packet and plain registers. A subclass adds other state.

    `places` has a pointer to each register's memory, or the value of one that is fixed.
    """

    def __init__(
        self, asm: Assembly, program: ir.Program, frame: Frame, places: Mapping[Any, Value]
    ) -> None:
        self.asm = asm
        self.program = program
        self.frame = frame
        self.places = places
        self._variables: dict[ir.Var, str] = {}
        self._cells: dict[ir.Cell, str] = defaultdict(lambda: asm.variable(zeroed=True))
        self._are_cells_in_memory = False
        self._chosen = ir.Var("chosen")
        self._calls: list[_Call] = []
        self._inputs: dict[ir.Cell, Value] = {
            program.inputs.length: frame.length,
            program.inputs.captured_length: frame.captured_length,
            program.inputs.link_type: int(Link.ETHERNET),
        }

    def result_of(self, function: ir.Function) -> Value:
        result = ir.Var("result")
        self._call(function, [], [result])
        return self.value(result)

    def variable(self, thing: ir.Var) -> str:
        """Once a call has returned, the next one reuses its variables."""
        if thing not in self._variables:
            self._variables[thing] = self.asm.reused(("variable", len(self._variables)))
        return self._variables[thing]

    def skip_the_parser(self) -> None:
        """For a program that only reads and writes bytes by their offsets."""
        for function in walk.reachable([self.program.run]):
            for node in walk.nodes(function.body):
                if isinstance(node, ir.ReadHeader) and node.header.name == "bytes":
                    return self._store_cell(node.header.room, self.frame.captured_length)

    def keep_cells_in(self, place: str, room: int) -> None:
        """The full parser's cells would overflow the stack, and the verifier would track them."""
        functions = walk.reachable([self.program.parse, self.program.run])
        nodes = (node for function in functions for node in walk.nodes(function.body))
        cells = dict.fromkeys(node.cell for node in nodes if isinstance(node, ir.SetCell))
        if len(cells) > room:
            raise RefusedError(f"its parser has over {room} variables")
        self._are_cells_in_memory = True
        for number, cell in enumerate(cells):
            self._cells[cell] = self.asm.at(place, 8 * number)
            self.asm.store(0, self._cells[cell])

    def _load_cell(self, cell: ir.Cell) -> Value:
        if self._are_cells_in_memory and cell not in self._cells:
            return 0
        return self.asm.load(self._cells[cell], shared=self._are_cells_in_memory)

    def _store_cell(self, cell: ir.Cell, value: Value) -> None:
        self.asm.store(value, self._cells[cell], shared=self._are_cells_in_memory)

    def assign(self, target: ir.Var, value: Value) -> None:
        self.asm.store(value, self.variable(target))

    # Statements.

    def statement(self, node: ir.Stmt) -> None:
        asm, call = self.asm, self._calls[-1]
        match node:
            case ir.Assign():
                self._assign_all(node.targets, node.values)
            case ir.If():
                self._branch(node)
            case ir.Loop():
                self._loop(node)
            case ir.Break() | ir.Continue():
                asm.jump(call.loops[-1][isinstance(node, ir.Break)])
            case ir.Call():
                self._call(node.function, node.arguments, node.targets)
            case ir.Return():
                self._assign_all(call.results, node.values[: len(call.results)])
                asm.jump(call.end)
            case ir.SetCell():
                self._store_cell(node.cell, self.value(node.value))
            case ir.WriteHeader():
                start, value = self.value(node.start), self.value(node.value)
                with self._within(node.header, start, node.size):
                    self.frame.write(self._offset(node.header, start), node.size, value)
            case ir.WriteRegister():
                place = self.element(node.state, node.index)
                for leaf, each in zip(node.state._layout.leaves, node.values, strict=True):
                    self.write_leaf(node, place, leaf, self.value(each))
            case _:
                raise NotImplementedError(type(node))

    def write_leaf(
        self, node: ir.WriteRegister | ir.WriteEntry, place: str, leaf: Leaf, value: Value
    ) -> None:
        self.asm.store(value, place, leaf.offset, leaf.size)

    def go_on_searching(self, turns: Value, *, is_inner: bool) -> None:
        """In a loop that has a `break`, after so many turns."""

    def element(self, register: Register[Any], index: ir.Expr) -> str:
        position = self.asm.confined(self.asm.obscured(self.value(index)), register.size)
        offset = self.asm.op("mul", position, register._layout.stride)
        return self.asm.at(str(self.places[register]), offset)

    def _block(self, block: ir.Block) -> None:
        for node in block:
            if self.asm.is_reachable:
                if not node.at.in_library:
                    self.asm.note(f"{node.at}: {node.at.text.strip()}")
                self.statement(node)

    def _assign_all(self, targets: list[ir.Var], nodes: list[ir.Expr]) -> None:
        for target, value in zip(targets, [*map(self.value, nodes)], strict=True):
            self.assign(target, self.asm.obscured(value) if self._calls[-1].loops else value)

    def _call(self, function: ir.Function, arguments: list[ir.Expr], targets: list[ir.Var]) -> None:
        values = [*map(self.value, arguments)]
        for target in targets:
            self.variable(target)
        callers = dict(self._variables)
        for parameter, value in zip(function.parameters, values, strict=True):
            self.assign(parameter, value)
        self._calls.append(_Call(targets, self.asm.label()))
        self._block(function.body)
        self.asm.start(self._calls.pop().end)
        self._variables = callers

    def _branch(self, node: ir.If) -> None:
        asm, truth = self.asm, self.truth(node.condition)
        if truth in ("true", "false"):
            self._block(node.if_true if truth == "true" else node.if_false)
            return
        first, second, after = asm.label(), asm.label(), asm.label()
        asm.branch(truth, first, second)
        for label, block in ((first, node.if_true), (second, node.if_false)):
            asm.start(label)
            self._block(block)
            asm.jump(after)
        asm.start(after)

    def _loop(self, node: ir.Loop) -> None:
        asm, done = self.asm, self.asm.variable()
        top, onward, after = asm.label(), asm.label(), asm.label()
        asm.store(0, done)
        asm.start(top)
        asm.leave_if(asm.test("uge", asm.load(done), len(node.steps)), after)
        if any(isinstance(each, ir.Break) for each in walk.nodes(node.body)):
            self.go_on_searching(asm.load(done), is_inner=any(call.loops for call in self._calls))
        distance = asm.op("mul", asm.load(done), arithmetic.word(node.steps.step))
        self.assign(node.counter, asm.op("add", distance, arithmetic.word(node.steps.start)))
        self._calls[-1].loops.append((onward, after))
        self._block(node.body)
        self._calls[-1].loops.pop()
        asm.start(onward)
        # Hidden, or LLVM would end the loop by a test that the verifier cannot follow.
        asm.store(asm.hidden(asm.op("add", asm.load(done), 1)), done)
        asm.jump(top)
        asm.start(after)

    # Expressions.

    def value(self, node: ir.Expr) -> Value:
        asm = self.asm
        match node:
            case ir.Const():
                return arithmetic.word(node.value)
            case ir.Var():
                return asm.load(self.variable(node))
            case ir.Binary():
                return arithmetic.binary(asm, node, self.value(node.left), self.value(node.right))
            case ir.Compare() | ir.Expect():
                return asm.choose(self.truth(node), 1, 0)
            case ir.Logical(op="and"):
                return self._either(node.left, node.right, ir.Const(0))
            case ir.Logical():
                return self._either(node.left, ir.Const(1), node.right)
            case ir.Select():
                return self._either(node.condition, node.if_true, node.if_false)
            case ir.BitLength():
                return arithmetic.bit_length(asm, self.value(node.value))
            case ir.ReadCell() if node.cell is self.program.inputs.time:
                return self.frame.time()
            case ir.ReadCell() if node.cell is self.program.inputs.ingress_port:
                return self.frame.ingress_port()
            case ir.ReadCell() if node.cell in self._inputs:
                return self._inputs[node.cell]
            case ir.ReadCell():
                return self._load_cell(node.cell)
            case ir.ReadHeader():
                return self._read_header(node)
            case ir.SumWords():
                return self._sum_of_header(self.value(node.start), self.value(node.count))
            case ir.ReadRegister() if isinstance(self.places[node.state], int):
                return self.places[node.state]
            case ir.ReadRegister():
                place = self.element(node.state, node.index)
                return asm.load(place, node.leaf.offset, node.leaf.size)
        raise NotImplementedError(type(node))

    def truth(self, node: ir.Expr) -> str:
        if isinstance(node, ir.Expect):
            return self.asm.expect(self.truth(node.value), node.usually)
        if isinstance(node, ir.Compare):
            return arithmetic.compare(self.asm, node, self.value(node.left), self.value(node.right))
        value = self.value(node)
        return str(value != 0).lower() if isinstance(value, int) else self.asm.test("ne", value)

    def _either(self, condition: ir.Expr, if_true: ir.Expr, if_false: ir.Expr) -> Value:
        result, at = self._chosen, self.program.run.at
        choices: list[ir.Block] = [[ir.Assign(at, [result], [x])] for x in (if_true, if_false)]
        self._branch(ir.If(at, condition, *choices))
        return self.value(result)

    def _read_header(self, node: ir.ReadHeader) -> Value:
        result, start = self.asm.reused("field"), self.value(node.start)
        self.asm.store(0, result)
        with self._within(node.header, start, node.size):
            self.asm.store(self.frame.read(self._offset(node.header, start), node.size), result)
        return self.asm.load(result)

    def _sum_of_header(self, start: Value, count: Value) -> Value:
        """Only the parser's sums come here, and they are of an IPv4 header."""
        asm = self.asm
        total: Value = 0
        for offset in range(0, _LONGEST_HEADER, 2):
            is_within = asm.hidden(asm.op("ashr", asm.hidden(asm.op("sub", offset, count)), 63))
            word = self.frame.read(asm.op("add", start, offset), 2)
            total = asm.hidden(asm.op("add", total, asm.op("and", word, is_within)))
            asm.keep_order()
        return total

    def _within(self, header: ir.Header, start: Value, size: int) -> AbstractContextManager[None]:
        asm = self.asm
        fits = asm.test("sle", asm.op("add", start, size), self._load_cell(header.room))
        return asm.when(asm.both(asm.test("sge", start), fits))

    def _offset(self, header: ir.Header, start: Value) -> Value:
        return self.asm.op("add", self._load_cell(header.start), start)
