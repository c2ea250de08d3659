"""The NIC's attempt at a packet. Either all of its effects on state take place, or none does."""

from typing import Any, NamedTuple

from dataplane.bpf.assembly import Assembly, Value
from dataplane.bpf.codegen.lowering import Frame, Lowering
from dataplane.compiler import ir, segments
from dataplane.compiler.offload import Offload
from dataplane.language.state.register import Register
from dataplane.targets.xdp.codegen.tables import TableUse, is_frozen
from dataplane.targets.xdp.memory import NicLayout

_MOST_TURNS, _MOST_INNER_TURNS = 8, 2


class _Addition(NamedTuple):
    register: Register[Any]
    #: Rooms: the index plus one, or 0 if there is nothing to add; and the amounts.
    position: str
    amounts: str


class Offloads(NamedTuple):
    """At tc: truth values."""

    is_gso: str
    lacks_checksum: str


class Attempt(Lowering):
    #: Once the packet is parsed. It runs once for all of a GSO packet's segments, and so gives up
    #: where they would differ: at a field that they do not share, or at any change of state.
    offloads: Offloads | None = None
    #: Whether it gives a long search up. The verifier follows each turn of a loop.
    cuts_searches = False

    def __init__(
        self,
        asm: Assembly,
        program: ir.Program,
        frame: Frame,
        offload: Offload,
        layout: NicLayout,
        had_entry: str,
        now: Value,
    ) -> None:
        """`had_entry` is a flag to set when a lookup finds one."""
        places = {
            register: asm.symbol("memory", start) for register, start in layout.registers.items()
        }
        super().__init__(asm, program, frame, places)
        #: Jump here to give the packet up.
        self.to_host = asm.label()
        self._offload, self._had_entry, self._now = offload, had_entry, now
        self._additions: list[_Addition] = []
        self._offload_tables = {
            table: TableUse(
                asm, table, offloaded, self.to_host, is_mutable=table in offload.mutable
            )
            for table, offloaded in layout.offload_tables.items()
        }

    def commit(self) -> None:
        asm = self.asm
        for addition in self._additions:
            is_due = asm.test("ne", asm.load(addition.position, shared=True))
            asm.leave_if(asm.both(is_due, is_frozen(asm)), self.to_host)
            self._give_up_gso_if(is_due)
        for offloaded in self._offload_tables.values():
            self._give_up_gso_if(offloaded.is_changed())
        onward, unlocking = asm.label(), asm.label()
        for offloaded in self._offload_tables.values():
            offloaded.secure(unlocking)
        asm.jump(onward)
        asm.start(unlocking)
        for offloaded in self._offload_tables.values():
            offloaded.abandon()
        asm.jump(self.to_host)
        asm.start(onward)
        for offloaded in self._offload_tables.values():
            offloaded.commit()
        for register, index, amounts in self._additions:
            with asm.when(asm.test("ne", asm.load(index, shared=True))):
                position = asm.confined(
                    asm.op("sub", asm.load(index, shared=True), 1), register.size
                )
                offset = asm.op("mul", position, register._layout.stride)
                place = asm.at(str(self.places[register]), offset)
                for word in range(0, register._layout.stride, 8):
                    asm.add_atomically(asm.at(place, word), asm.load(amounts, word, shared=True))

    def go_on_searching(self, turns: Value, *, is_inner: bool) -> None:
        if self.cuts_searches:
            most = _MOST_INNER_TURNS if is_inner else _MOST_TURNS
            self.asm.leave_if(self.asm.test("uge", turns, most), self.to_host)

    def statement(self, node: ir.Stmt) -> None:
        if self._gives_up_at(node):
            return
        match node:
            case ir.Lookup():
                key, now = [*map(self.value, node.key)], self._now if node.refresh else None
                self.assign(
                    node.targets[0],
                    self._offload_tables[node.state].look_up(node.side, key, now, self._had_entry),
                )
            case ir.WriteEntry():
                for leaf, value in zip(node.leaves, node.values, strict=True):
                    self._offload_tables[node.state].write(leaf, self.value(value))
            case ir.WriteRegister():
                self._add_later(node)
            case _:
                super().statement(node)

    def value(self, node: ir.Expr) -> Value:
        if self._gives_up_at(node):
            return 0
        match node:
            case ir.ReadEntry():
                return self._offload_tables[node.state].read(node.leaf)
            case ir.ReadKey():
                return self._offload_tables[node.state].key_leaf(node.side, node.leaf)
            case ir.CountEntries():
                return self._offload_tables[node.state].count()
            case ir.ReadRegister() if node.state in self._offload.counters:
                return 0
        return super().value(node)

    def _gives_up_at(self, node: ir.Node) -> bool:
        if reason := self._offload.obstacle(node):
            self.asm.note(f"To the host: {reason}")
            self.asm.jump(self.to_host)
        elif self.offloads and segments.uses_checksum(node):
            self.asm.leave_if(self.offloads.lacks_checksum, self.to_host)
        elif self.offloads and segments.differs_by_segment(node):
            self.asm.leave_if(self.offloads.is_gso, self.to_host)
            if segments.is_read_by_p4(node):
                self._give_up_unfinished(node, self.offloads)
        return not self.asm.is_reachable

    def _give_up_unfinished(self, read: Any, offloads: Offloads) -> None:
        asm, start = self.asm, self._offset(read.header, self.value(read.start))
        may_reach = asm.test("sgt", start, segments.FIRST_CHECKSUM - read.size)
        asm.leave_if(asm.both(may_reach, offloads.lacks_checksum), self.to_host)

    def _give_up_gso_if(self, truth: str) -> None:
        if self.offloads:
            self.asm.leave_if(self.asm.both(truth, self.offloads.is_gso), self.to_host)

    def _add_later(self, node: ir.WriteRegister) -> None:
        asm, layout, number = self.asm, node.state._layout, len(self._additions)
        addition = _Addition(
            node.state,
            asm.room((number, "position"), zeroed=True),
            asm.room((number, node.state), len(layout.leaves)),
        )
        self._additions.append(addition)
        # Each line has room for one addition, which a loop may have used.
        asm.leave_if(asm.test("ne", asm.load(addition.position, shared=True)), self.to_host)
        asm.store(asm.op("add", self.value(node.index), 1), addition.position, shared=True)
        for leaf, value in zip(layout.leaves, node.values, strict=True):
            asm.store(self.value(value), addition.amounts, leaf.offset, shared=True)
