"""All that is decided about an NF's NIC tier before anything runs."""

from collections.abc import Callable, Mapping
from functools import partial

from dataplane.bpf import toolchain
from dataplane.bpf.maps import Map
from dataplane.bpf.programs import Program, RefusedError
from dataplane.compiler import ir
from dataplane.compiler.offload import Offload
from dataplane.language.packets.common_frames import NIC_SHORTCUTS
from dataplane.targets.soft.arena import Arena
from dataplane.targets.soft.fingerprint import fingerprint
from dataplane.targets.xdp.codegen.program import ProgramWriter
from dataplane.targets.xdp.memory import NicLayout

Writer = Callable[[ir.Program, Offload, NicLayout], ProgramWriter]

#: What a program can leave to the host to become simple enough, by the shortcuts that it keeps.
_RETREATS = {
    1: "IPv6, tagged and short packets stay on the host",
    0: "every packet stays on the host",
}


class Design:
    """Make it before the soft target's code is generated, which changes the program."""

    def __init__(self, program: ir.Program, entries: int) -> None:
        arena = Arena(program)
        self.program = program
        self.offload = Offload(program)
        self.layout = NicLayout(self.offload, arena, entries)
        self._identity = fingerprint(program, arena, None), entries, program.reasons
        #: What its user should know about the program that was loaded.
        self.warnings: list[str] = []

    def source(self, writer: Writer = ProgramWriter, shortcuts: int = len(NIC_SHORTCUTS)) -> str:
        return writer(self.program, self.offload, self.layout).write(NIC_SHORTCUTS[:shortcuts])

    def code(self, writer: Writer = ProgramWriter, shortcuts: int = len(NIC_SHORTCUTS)) -> bytes:
        identity = repr((self._identity, writer.__name__, shortcuts))
        return toolchain.build(identity, partial(self.source, writer, shortcuts))

    def load(self, maps: Mapping[str, Map], writer: Writer = ProgramWriter) -> Program:
        shortcuts = len(NIC_SHORTCUTS)
        for fewer, consequence in _RETREATS.items():
            try:
                return Program.load(self.program.name, self.code(writer, shortcuts), maps)
            except RefusedError as refusal:
                shortcuts, self.warnings = fewer, [f"{consequence}: {refusal}"]
        return Program.load(self.program.name, self.code(writer, shortcuts), maps)
