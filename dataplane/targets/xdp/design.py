"""All that is decided about an NF's NIC tier before anything runs."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from dataplane.bpf import toolchain
from dataplane.bpf.assembly import SPILL_WORDS
from dataplane.bpf.maps import Map, PerCpu
from dataplane.bpf.programs import Program, RefusedError
from dataplane.compiler import ir
from dataplane.compiler.offload import Offload
from dataplane.language.packets.common_frames import NIC_SHORTCUTS
from dataplane.state.arena import Arena
from dataplane.state.fingerprint import fingerprint
from dataplane.targets.xdp.codegen.program import ProgramWriter
from dataplane.targets.xdp.memory import NicLayout

Writer = type[ProgramWriter]


class Form(NamedTuple):
    shortcuts: int
    #: Whether what it sets aside is in a map, which is slower than the stack, and larger.
    spills: bool
    loss: str = ""


#: A program takes the first of these that is small enough.
_FORMS = (
    Form(len(NIC_SHORTCUTS), False),
    Form(len(NIC_SHORTCUTS), True),
    Form(2, True, "IPv6 and tagged packets stay on the host"),
    Form(0, False, "every packet stays on the host"),
)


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

    def source(self, writer: Writer = ProgramWriter, form: Form = _FORMS[0]) -> str:
        writing = writer(self.program, self.offload, self.layout, spills=form.spills)
        return writing.write(NIC_SHORTCUTS[: form.shortcuts])

    def load(self, maps: Mapping[str, Map], writer: Writer = ProgramWriter) -> Program:
        maps, refusal = {**maps, "spill": PerCpu.create("spill", SPILL_WORDS)}, RefusedError()
        for form in _FORMS:
            self.warnings = [f"{form.loss}: {refusal}"] * bool(form.loss)
            identity = repr((self._identity, writer.__name__, form))
            try:
                code = toolchain.build(identity, partial(self.source, writer, form))
                return Program.load(self.program.name, code, maps)
            except RefusedError as error:
                refusal = error
        raise refusal
