"""An NF's XDP program: an attempt behind each of the parser's shortcuts."""

from collections.abc import Collection
from typing import NamedTuple

from dataplane.bpf.assembly import Assembly, Value
from dataplane.bpf.codegen.frames import XdpFrame
from dataplane.bpf.programs import Action, Kind
from dataplane.compiler import ir
from dataplane.compiler.access import expiring_tables
from dataplane.compiler.offload import Offload
from dataplane.compiler.variants import variant_for
from dataplane.language.packets.common_frames import Shortcut
from dataplane.targets.xdp import memory
from dataplane.targets.xdp.codegen.attempt import Attempt, Offloads
from dataplane.targets.xdp.memory import NicLayout


class Form(NamedTuple):
    shortcuts: Collection[Shortcut]
    #: Whether what it sets aside is in a map, which is slower than the stack, and larger.
    spills: bool = False
    #: As for `Assembly`.
    obscures: bool = False
    #: As for `Attempt`.
    cuts_searches: bool = False
    loss: str = ""


class ProgramWriter:
    """For a replay, which tells it each packet's time and length. A subclass adds ports."""

    kind = Kind.XDP

    def __init__(
        self, program: ir.Program, offload: Offload, layout: NicLayout, form: Form
    ) -> None:
        self.program, self._offload, self._layout = program, offload, layout
        self._form = form
        self.asm = asm = Assembly(obscures=form.obscures)
        if form.spills:
            asm.open_spill("spill", int(Action.PASS))
        self.memory = asm.symbol("memory")
        self.had_entry = asm.room("had an entry", zeroed=True)
        self.has_idle_times = not set(expiring_tables(program)).isdisjoint(layout.offload_tables)
        self.to_host = asm.label()

    def write(self, shortcuts: Collection[Shortcut]) -> str:
        asm = self.asm
        # First, while a helper's call has no registers to save.
        self._now = self.rough_time()
        self.frame = self.begin()
        self._epochs = [(place, asm.load(place, shared=True)) for place in self.epochs()]
        asm.fence()
        names = dict.fromkeys(shortcut.family for shortcut in shortcuts)
        families = {family: variant_for(self.program, family) for family in names}
        parsers = {shortcut: parse for parse, shortcut in self.program.shortcuts.items()}
        for shortcut in shortcuts:
            self._attempt(parsers[shortcut], shortcut, families[shortcut.family])
        asm.start(self.to_host)
        self.hand_over()
        return asm.text()

    def _attempt(self, parse: ir.Function, shortcut: Shortcut, run: ir.Function) -> None:
        asm, another_kind = self.asm, self.asm.label()
        self.frame.require(shortcut, another_kind)
        attempt = Attempt(
            asm, self.program, self.frame, self._offload, self._layout, self.had_entry, self._now
        )
        asm.leave_if(asm.test("eq", attempt.result_of(parse)), another_kind)
        undo = self.frame.claim(attempt.to_host)
        self.arrive(shortcut, attempt.to_host)
        attempt.offloads, attempt.cuts_searches = self.offloads(), self._form.cuts_searches
        verdict, way = self._split(attempt.result_of(run))
        self.leave(shortcut, verdict, way, attempt.to_host)
        asm.fence()
        for place, before in self._epochs:
            is_sound = asm.test("eq", asm.load(place, shared=True), asm.op("and", before, -2))
            asm.leave_if(asm.get(f"xor i1 {is_sound}, true"), attempt.to_host)
        attempt.commit()
        self.finish(verdict)
        asm.start(attempt.to_host)
        undo()
        asm.jump(self.to_host)
        asm.start(another_kind)

    def _split(self, code: Value) -> tuple[Value, Value]:
        """Into a drop's code and a way, of which one is 0."""
        asm = self.asm
        if not self.program.chooses_ports:
            return code, 0
        is_drop = asm.test("sge", code)
        return asm.choose(is_drop, code, 0), asm.choose(is_drop, 0, asm.op("sub", 0, code))

    def begin(self) -> XdpFrame:
        frame = XdpFrame(self.asm, self.rough_time)
        frame.length = self.asm.load(self.memory, memory.LENGTH)
        frame.ingress_port = lambda: self.asm.load(self.memory, memory.INGRESS)
        return frame

    def rough_time(self) -> Value:
        """Good enough for idle times."""
        return self.asm.load(self.memory, memory.TIME)

    def epochs(self) -> list[str]:
        """The words that are odd while the host changes what the packet reads."""
        return [self.asm.at(self.memory, memory.EPOCH)]

    def offloads(self) -> Offloads | None:
        return None

    def arrive(self, shortcut: Shortcut, to_host: str) -> None:
        pass

    def leave(self, shortcut: Shortcut, verdict: Value, way: Value, to_host: str) -> None:
        self.asm.store(way, self.memory, memory.WAY)

    def hand_over(self) -> None:
        self.asm.finish(int(Action.PASS))

    def finish(self, verdict: Value) -> None:
        asm = self.asm
        asm.store(verdict, self.memory, memory.VERDICT)
        asm.finish(asm.choose(asm.test("eq", verdict), int(Action.TX), int(Action.DROP)))
