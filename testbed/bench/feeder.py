"""Running an XDP program, which is attached to nothing, on a trace."""

from dataplane.bpf import toolchain
from dataplane.bpf.assembly import Assembly
from dataplane.bpf.codegen.frames import XdpFrame
from dataplane.bpf.maps import Block, Jumps
from dataplane.bpf.programs import Action, Program
from testbed.frames import Column


class Feeder:
    """The kernel repeats a test run on one buffer. This puts the trace's next frame there.

    The trace has a power of two of frames, each of whole words.
    """

    def __init__(self, trace: Column) -> None:
        self._size = trace.shape[1]
        block, self._jumps = Block.create("trace", self._size + trace.size), Jumps.create("next", 1)
        block.memory.view[self._size :] = trace.tobytes()
        code = toolchain.compile_text(self._source(len(trace)))
        self._program = Program.load("feeder", code, {"trace": block, "next": self._jumps})

    def feed(self, program: Program | None, count: int) -> int:
        """Return the nanoseconds for each packet."""
        del self._jumps[0]
        if program:
            self._jumps[0] = program
        return self._program.repeat(bytes(self._size), count)

    def _source(self, count: int) -> str:
        asm = Assembly()
        frame, trace, short = XdpFrame(asm, lambda: 0), asm.symbol("trace"), asm.label()
        frame.require_bytes(self._size, short)
        asm.add_to(trace, 0, 1)
        offset = asm.op("mul", asm.confined(asm.load(trace), count), self._size)
        source = asm.at(asm.at(trace, self._size), offset)
        for word in range(0, self._size, 8):
            asm.store(asm.load(source, word), frame.data, word)
        asm.go_on_to("next", range(1))
        asm.start(short)
        asm.finish(int(Action.DROP))
        return asm.text()
