"""All that is decided about an NF's NIC tier before anything runs."""

from collections.abc import Mapping
from functools import partial

from dataplane.bpf import toolchain
from dataplane.bpf.assembly import SPILL_WORDS
from dataplane.bpf.maps import Map, PerCpu
from dataplane.bpf.programs import Program, RefusedError, TooLargeError
from dataplane.compiler import ir
from dataplane.compiler.offload import Offload
from dataplane.language.packets.common_frames import NIC_SHORTCUTS
from dataplane.state.arena import Arena
from dataplane.state.fingerprint import fingerprint
from dataplane.targets.xdp.codegen.program import Form, ProgramWriter
from dataplane.targets.xdp.memory import NicLayout

Writer = type[ProgramWriter]


_UNTAGGED = tuple(each for each in NIC_SHORTCUTS if each.start == NIC_SHORTCUTS[0].start)
_EASY = partial(Form, spills=True, obscures=True)
_SEARCHES = "long searches of rules"
#: A program takes the first of these that the verifier does.
FORMS = (
    Form(NIC_SHORTCUTS),
    Form(NIC_SHORTCUTS, obscures=True),
    _EASY(NIC_SHORTCUTS),
    _EASY(NIC_SHORTCUTS, cuts_searches=True, loss=f"{_SEARCHES} go to the host"),
    _EASY(_UNTAGGED, cuts_searches=True, loss=f"tagged packets and {_SEARCHES} go to the host"),
    _EASY(NIC_SHORTCUTS[:2], loss="IPv6 and tagged packets stay on the host"),
    _EASY(NIC_SHORTCUTS[:2], cuts_searches=True, loss=f"IPv6, tags and {_SEARCHES} go to the host"),
    Form((), loss="every packet stays on the host"),
)


class Design:
    """Make it before the soft target's code is generated, which changes the program."""

    def __init__(self, program: ir.Program, entries: int) -> None:
        arena = Arena(program)
        self.program = program
        self.offload = Offload(program)
        self.layout = NicLayout(self.offload, arena, entries)
        self._identity = __name__, fingerprint(program, arena, None), entries, program.reasons
        #: What its user should know about the program that was loaded.
        self.warnings: list[str] = []

    def source(self, writer: Writer = ProgramWriter, form: Form = FORMS[0]) -> str:
        writing = writer(self.program, self.offload, self.layout, form)
        return writing.write(form.shortcuts)

    def code(self, writer: Writer, form: Form) -> bytes:
        identity = repr((self._identity, writer.__name__, len(form.shortcuts), form[1:]))
        return toolchain.build(identity, partial(self.source, writer, form))

    def load(self, maps: Mapping[str, Map], writer: Writer = ProgramWriter) -> Program:
        maps, refusal = {**maps, "spill": PerCpu.create("spill", SPILL_WORDS)}, RefusedError()
        for form in FORMS:
            # These are no smaller than the form before.
            if isinstance(refusal, TooLargeError) and (form == FORMS[1] or form.cuts_searches):
                continue
            self.warnings = [f"{form.loss}: {refusal}"] * bool(form.loss)
            try:
                return Program.load(self.program.name, self.code(writer, form), maps, writer.kind)
            except RefusedError as error:
                refusal = error
        raise refusal
