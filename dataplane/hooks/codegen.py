"""A hook as BPF. It runs on every CPU at once, and has no host to hand a packet to."""

from typing import Any

from dataplane.bpf import skb, tail_calls
from dataplane.bpf.assembly import Assembly, Helper, Value
from dataplane.bpf.codegen import keys
from dataplane.bpf.codegen.frames import CopiedFrame
from dataplane.bpf.codegen.lowering import Lowering
from dataplane.bpf.programs import Action, TcAction
from dataplane.compiler import ir
from dataplane.compiler.increments import Increments
from dataplane.hooks import layout
from dataplane.hooks.layout import Site
from dataplane.language.layout import Leaf
from dataplane.state.arena import Arena

# BPF_NOEXIST.
_ONLY_IF_NEW = 1


def source(program: ir.Program, offsets: dict[Any, int], site: Site, at_tc: bool) -> str:
    """Before or behind a deployment, a hook has a program for XDP and one for tc."""
    asm, onward = Assembly(obscures=True), int(TcAction.NEXT if at_tc else Action.PASS)
    site = "tc" if at_tc and site == "xdp" else site
    if site == "tc":
        with asm.when(skb.is_arriving_again(asm)):
            asm.finish(onward)
    memory, post, scratch = (
        asm.symbol("memory"),
        asm.symbol("post"),
        asm.own_words("scratch", onward),
    )

    def time() -> Value:
        return asm.op("add", asm.helper(Helper.KTIME_GET_NS), asm.load(memory, layout.CLOCK_OFFSET))

    now, copy = time(), asm.at(scratch, layout.RECORD + layout.SAMPLE.size)
    frame = CopiedFrame(asm, lambda: now, copy, layout.HEAD_SIZE, at_tc=at_tc)
    reason, is_sampled = asm.variable(zeroed=True), asm.variable(zeroed=True)
    result: Value = onward
    if site == "deployment":
        note = asm.own_words("note", onward)
        asm.store(asm.load(note, tail_calls.REASON), reason)
        frame.length = asm.extreme("umax", frame.length, asm.load(note, tail_calls.LENGTH))
        result = asm.load(note, tail_calls.ACTION)
    own = {
        "reason": reason,
        "is_sampled": is_sampled,
        "is_outgoing": asm.at(post, layout.IS_OUTGOING),
    }
    places = {register: asm.at(memory, offset) for register, offset in offsets.items()}
    places |= {program.states[name]: place for name, place in own.items()}
    lowering = _HookLowering(asm, program, frame, places, scratch)
    lowering.keep_cells_in(asm.at(scratch, layout.CELLS), layout.MOST_CELLS)
    lowering.result_of(program.parse)
    lowering.result_of(program.run)
    is_captured = asm.test("ne", asm.load(memory, layout.IS_CAPTURED))
    with asm.when(asm.both(asm.test("ne", asm.load(is_sampled)), is_captured)):
        facts = now, frame.length, asm.load(reason), asm.load(post, layout.IS_OUTGOING)
        _sample(asm, frame, asm.at(scratch, layout.RECORD), facts)
    asm.add_atomically(asm.at(memory, layout.PACKETS), 1)
    for place in {"tc": (), "xdp": tail_calls.ALL, "deployment": tail_calls.HOOKS}[site]:
        with asm.when(asm.test("ult", asm.load(post, layout.PLACE), place)):
            asm.go_on_to("tail_calls", range(place, place + 1))
    asm.finish(result)
    return asm.text()


def _sample(asm: Assembly, frame: CopiedFrame, record: str, facts: tuple[Value, ...]) -> None:
    for number, fact in enumerate(facts):
        asm.store(fact, record, 8 * number)
    size = frame.copy_to(asm.at(record, layout.SAMPLE.size), layout.LONGEST_SAMPLE)
    arguments = (
        f"ptr {asm.symbol('samples')}",
        f"ptr {record}",
        asm.op("add", size, layout.SAMPLE.size),
    )
    with asm.when(asm.test("ne", asm.helper(Helper.RINGBUF_OUTPUT, *arguments, 0))):
        asm.add_atomically(asm.at(asm.symbol("memory"), layout.LOST_SAMPLES), 1)


class _HookLowering(Lowering):
    """A handle on an entry is its address. Writes that only add are atomic."""

    def __init__(
        self, asm: Assembly, program: ir.Program, frame: CopiedFrame, places: Any, scratch: str
    ) -> None:
        super().__init__(asm, program, frame, places)
        self._slot = asm.at(scratch, layout.SLOT)
        self._geometries = Arena(program).tables
        self._increments = Increments([program.run])

    def statement(self, node: ir.Stmt) -> None:
        match node:
            case ir.Lookup():
                self._stage(node.state, node.key)
                self._find(node.state, node.targets[0], refresh=node.refresh)
            case ir.Insert():
                self._insert(node)
            case ir.Remove():
                key = f"ptr {self._entry(node.entry)}"
                self.asm.helper(Helper.MAP_DELETE_ELEM, self._map(node.state), key)
            case ir.WriteEntry():
                place = self.asm.at(self._entry(node.entry), self._geometries[node.state].value)
                for leaf, value in zip(node.leaves, node.values, strict=True):
                    self.write_leaf(node, place, leaf, self.value(value))
            case _:
                super().statement(node)

    def write_leaf(
        self, node: ir.WriteRegister | ir.WriteEntry, place: str, leaf: Leaf, value: Value
    ) -> None:
        if (node, leaf) in self._increments.writes:
            self.asm.add_atomically(self.asm.at(place, leaf.offset), value, leaf.size)
        else:
            super().write_leaf(node, place, leaf, value)

    def value(self, node: ir.Expr) -> Value:
        match node:
            case _ if node in self._increments.reads:
                return 0
            case ir.ReadEntry():
                offset = self._geometries[node.state].value + node.leaf.offset
                return self.asm.load(self._entry(node.entry), offset, node.leaf.size)
            case ir.ReadKey():
                return keys.leaf_of(self.asm, node.state, self._entry(node.entry), node.leaf)
        return super().value(node)

    def _stage(self, table: ir.Table, leaves: list[ir.Expr]) -> None:
        for number, word in enumerate(keys.packed(self.asm, table, [*map(self.value, leaves)])):
            self.asm.store(word, self._slot, 8 * number)

    def _find(self, table: ir.Table, target: ir.Var, *, refresh: bool) -> None:
        asm, geometry = self.asm, self._geometries[table]
        entry = asm.helper(Helper.MAP_LOOKUP_ELEM, self._map(table), f"ptr {self._slot}")
        self.assign(target, entry)
        if refresh and geometry.tree:
            with asm.when(asm.test("ne", entry)):
                asm.store(self.frame.time(), self._entry(target), geometry.seen)

    def _insert(self, node: ir.Insert) -> None:
        asm, geometry, slot = self.asm, self._geometries[node.state], f"ptr {self._slot}"
        self._stage(node.state, node.keys)
        for offset in range(geometry.seen, geometry.stride, 8):
            asm.store(0, self._slot, offset)
        asm.store(geometry.default_idle, self._slot, geometry.idle, 4)
        if geometry.tree:
            asm.store(self.frame.time(), self._slot, geometry.seen)
        failure = asm.helper(
            Helper.MAP_UPDATE_ELEM, self._map(node.state), slot, slot, _ONLY_IF_NEW
        )
        self.assign(node.targets[0], 0)
        with asm.when(asm.test("eq", failure)):
            self._find(node.state, node.targets[0], refresh=False)
        with asm.when(asm.test("ne", failure)):
            asm.add_atomically(asm.at(asm.symbol("memory"), layout.LOST_ENTRIES), 1)

    def _entry(self, handle: ir.Expr) -> str:
        return self.asm.get(f"inttoptr i64 {self.value(handle)} to ptr")

    def _map(self, table: ir.Table) -> str:
        return f"ptr {self.asm.symbol(f'table{self.program.tables.index(table)}')}"
