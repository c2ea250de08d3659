"""Frames from a BPF program, for benchmarks in which a socket would cost more than the NF."""

from dataplane.bpf import toolchain
from dataplane.bpf.assembly import Assembly, Helper
from dataplane.bpf.maps import Block, Jumps, PerCpu
from dataplane.bpf.programs import Action, Kind, Link, Point, Program
from dataplane.targets.xdp.attachment import MODES
from dataplane.targets.xdp.codegen.frames import XdpFrame
from testbed.frames import Column
from testbed.lab.namespaces import Host

_TC_DROP = 2


class Feeder:
    """The kernel repeats a test run on one buffer. This puts the trace's next frame there.

    The trace has a power of two of frames, each of whole words.
    """

    def __init__(self, trace: Column, way_out: int = 0) -> None:
        self._size = trace.shape[1]
        block, self._jumps = Block.create("trace", self._size + trace.size), Jumps.create("next", 1)
        block.memory.view[self._size :] = trace.tobytes()
        code = toolchain.compile_text(self._source(len(trace), way_out))
        self._program = Program.load("feeder", code, {"trace": block, "next": self._jumps})

    def feed(self, program: Program | None, count: int) -> None:
        """To a program that is attached to nothing."""
        del self._jumps[0]
        if program:
            self._jumps[0] = program
        self._program.repeat(bytes(self._size), count)

    def send(self, host: Host, count: int) -> None:
        """Out of a lab host's interface `way_out`. They arrive as from a NIC, without an skb."""
        with host.entered():
            self._program.repeat(bytes(self._size), count, is_live=True)

    def _source(self, count: int, way_out: int) -> str:
        asm = Assembly()
        frame, trace, short = XdpFrame(asm, lambda: 0), asm.symbol("trace"), asm.label()
        frame.require(self._size, short)
        asm.add_to(trace, 0, 1)
        offset = asm.op("mul", asm.confined(asm.load(trace), count), self._size)
        source = asm.at(asm.at(trace, self._size), offset)
        for word in range(0, self._size, 8):
            asm.store(asm.load(source, word), frame.data, word)
        if way_out:
            asm.finish(asm.helper(Helper.REDIRECT, way_out, 0))
        asm.go_on_to("next", range(1))
        asm.start(short)
        asm.finish(int(Action.DROP))
        return asm.text()


class Sink:
    """Counts and drops all that a lab's host receives: at XDP, or at tc if it comes in an skb."""

    def __init__(self, host: Host, kind: Kind) -> None:
        asm, drop = Assembly(), int(Action.DROP) if kind == Kind.XDP else _TC_DROP
        asm.add_to(asm.own_words("count", drop), 0, 1)
        asm.finish(drop)
        self._count = PerCpu.create("count", 1)
        program = Program.load(
            "sink", toolchain.compile_text(asm.text()), {"count": self._count}, kind
        )
        place = (Point.XDP, MODES["native"]) if kind == Kind.XDP else (Point.TC_INGRESS, 0)
        index = host.link("eth0")["index"]
        with host.entered():
            self._link = Link.create(program, index, *place)

    def received(self) -> int:
        return self._count.totals()[0]
