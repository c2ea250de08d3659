"""An NF's XDP program: an attempt behind each of the parser's shortcuts."""

from collections.abc import Collection

from dataplane.bpf.assembly import Assembly, Value
from dataplane.bpf.codegen.frames import XdpFrame
from dataplane.bpf.programs import Action
from dataplane.compiler import ir
from dataplane.compiler.access import expiring_tables
from dataplane.compiler.offload import Offload
from dataplane.compiler.variants import variant_for
from dataplane.language.packets.common_frames import Shortcut
from dataplane.targets.xdp import memory
from dataplane.targets.xdp.codegen.attempt import Attempt
from dataplane.targets.xdp.memory import NicLayout


class ProgramWriter:
    """For a replay, which tells it each packet's time and length. A subclass adds ports."""

    def __init__(
        self, program: ir.Program, offload: Offload, layout: NicLayout, *, spills: bool
    ) -> None:
        self.program, self._offload, self._layout = program, offload, layout
        self.asm = asm = Assembly()
        if spills:
            asm.open_spill("spill", int(Action.PASS))
        self.memory = asm.symbol("memory")
        self.had_entry = asm.room("had an entry", zeroed=True)
        self.has_idle_times = not set(expiring_tables(program)).isdisjoint(layout.offload_tables)
        self._to_host = asm.label()

    def write(self, shortcuts: Collection[Shortcut]) -> str:
        asm = self.asm
        # First, while a helper's call has no registers to save.
        self._now = self.rough_time()
        self.frame = self.begin()
        self._epochs = [(place, asm.load(place, shared=True)) for place in self.epochs()]
        asm.keep_order()
        names = dict.fromkeys(shortcut.family for shortcut in shortcuts)
        families = {family: variant_for(self.program, family) for family in names}
        parsers = {shortcut: parse for parse, shortcut in self.program.shortcuts.items()}
        for shortcut in shortcuts:
            self._attempt(parsers[shortcut], shortcut, families[shortcut.family])
        asm.start(self._to_host)
        self.hand_over()
        return asm.text()

    def _attempt(self, parse: ir.Function, shortcut: Shortcut, run: ir.Function) -> None:
        asm, another_kind = self.asm, self.asm.label()
        self.frame.require(shortcut.size, another_kind)
        attempt = Attempt(
            asm, self.program, self.frame, self._offload, self._layout, self.had_entry, self._now
        )
        asm.leave_if(asm.test("eq", attempt.result_of(parse)), another_kind)
        undo = self.frame.claim(attempt.to_host)
        self.arrive(shortcut, attempt.to_host)
        verdict = attempt.result_of(run)
        self.leave(shortcut, verdict, attempt.to_host)
        asm.keep_order()
        for place, before in self._epochs:
            is_sound = asm.test("eq", asm.load(place, shared=True), asm.op("and", before, -2))
            asm.leave_if(asm.get(f"xor i1 {is_sound}, true"), attempt.to_host)
        attempt.commit()
        self.finish(verdict)
        asm.start(attempt.to_host)
        undo()
        asm.jump(self._to_host)
        asm.start(another_kind)

    def begin(self) -> XdpFrame:
        frame = XdpFrame(self.asm, self.rough_time)
        frame.length = self.asm.load(self.memory, memory.LENGTH)
        return frame

    def rough_time(self) -> Value:
        """Good enough for idle times."""
        return self.asm.load(self.memory, memory.TIME)

    def epochs(self) -> list[str]:
        """The words that are odd while the host changes what the packet reads."""
        return [self.asm.at(self.memory, memory.EPOCH)]

    def arrive(self, shortcut: Shortcut, to_host: str) -> None:
        pass

    def leave(self, shortcut: Shortcut, verdict: Value, to_host: str) -> None:
        pass

    def hand_over(self) -> None:
        self.asm.finish(int(Action.PASS))

    def finish(self, verdict: Value) -> None:
        asm = self.asm
        asm.store(verdict, self.memory, memory.VERDICT)
        asm.finish(asm.choose(asm.test("eq", verdict), int(Action.TX), int(Action.DROP)))
