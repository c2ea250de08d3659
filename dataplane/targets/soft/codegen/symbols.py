"""The names and constants of one generated module."""

from typing import TYPE_CHECKING

from dataplane.compiler import ir
from dataplane.compiler.access import node_kinds
from dataplane.language.state.base import State
from dataplane.state.arena import Arena
from dataplane.targets.soft import frame
from dataplane.targets.soft.codegen.code import Code, Names, call

if TYPE_CHECKING:
    from dataplane.compiler.sharding.plan import Sharding

_RUNTIME, _STATE = "dataplane.targets.soft.runtime", "dataplane.state.kernels"
IMPORTS = {
    "dataplane.native.arithmetic": "larger larger_unsigned smaller smaller_unsigned",
    "dataplane.native.intrinsics": (
        "below bit_length divide load8 load16 load32 load64 masked one_if rarely remainder "
        "shift_left shift_right shift_right_signed stack_words store8 store16 store32 store64 "
        "swapped unreachable usually wrapping_add wrapping_multiply wrapping_subtract"
    ),
    "dataplane.native.marks": "Words cold inline native outline",
    "dataplane.targets.engine": "LATEST_TIME",
    "dataplane.state.arena": "COUNT NEXT_EXPIRY NOW SEED SLOTS_USED Geometry",
    "dataplane.targets.soft.frame": " ".join(
        (*(name.upper() for name in ir.Inputs._fields), "AT_LEAST DESCRIPTOR")
    ),
    f"{_RUNTIME}.bursts": "burst_loop",
    f"{_RUNTIME}.workers": "arena_for arena_with worker_loops",
    f"{_STATE}.deadlines": "note_next_expiry",
    f"{_STATE}.entries": "insert is_live pop_expired refresh remove set_idle stage",
    f"{_RUNTIME}.hints": (
        "anticipate frame_kind hinted note_frame_kind resolve search was_anticipated"
    ),
    f"{_STATE}.index": "mix",
    f"{_STATE}.journal": "commit put",
    f"{_RUNTIME}.probes": "begin_trace end_trace note note_entry note_first",
    f"{_RUNTIME}.packets": "begin length_on_arrival note_new_size read resize sum_words write",
}
_OWN_NAMES = (
    "p s int range tuple entry idle digest descriptor result table FRAME_WORDS process add "
    "handle handle_any expire look_ahead look_ahead_any look_further resolve_all "
    "advance needs needs_any steer share in_turn total import_entries slot "
    "JOURNAL TRACE handle_traced"
)


class Symbols:
    def __init__(self, program: ir.Program, arena: Arena, sharding: "Sharding | None") -> None:
        self.sharding = sharding
        self.arena = arena
        self.names = Names(" ".join((*IMPORTS.values(), _OWN_NAMES)).split())
        self._paths = {state: path for path, state in program.states.items()}
        self._constants: dict[str, object] = {}
        inputs = zip(program.inputs, ir.Inputs._fields, strict=True)
        self._cells = {cell: name.upper() for cell, name in inputs}
        self.frame_words = frame.FIRST_CELL
        #: Few packets need their length, so unless it can change it is worked out on demand.
        resizes = ir.Resize in node_kinds([program.run])[program.run]
        self.fixed_length = None if resizes else program.inputs.length

    def is_held(self, state: State | None) -> bool:
        """Whether the part that a packet needs may be in another worker's arena."""
        return self.sharding is not None and state is not None and self.sharding.is_held(state)

    def arena_for(self, total: str) -> str:
        assert self.sharding is not None
        return call("arena_for", "s", self.register(self.sharding.owners), total)

    def cell(self, cell: ir.Cell) -> str:
        """The constant that holds a cell's place in the frame."""
        if cell not in self._cells:
            name = cell.name.removeprefix("packet.").upper()
            self._cells[cell] = self._define(cell, name, self.frame_words)
            self.frame_words += 1
        return self._cells[cell]

    def place_header(self, header: ir.Header) -> None:
        """Call this before any other use of its cells, so that they lie side by side."""
        self.cell(header.start)
        self.cell(header.room)

    def register(self, register: State) -> str:
        offset = self.arena.registers[register]  # type: ignore[index]
        return self._define(register, self._paths[register].upper(), offset)

    def table(self, table: ir.Table, side: int = 0) -> str:
        geometry = self.arena.tables[table]._replace(side=side)
        return self._define((table, side), self._side_name(table, side).upper(), geometry)

    def operation(self, verb: str, table: ir.Table, side: int = 0) -> str:
        """The name of the function that does `verb` to a table."""
        return self.names((verb, table, side), f"{verb}_{self._side_name(table, side)}")

    def function(self, function: ir.Function) -> str:
        return self.names(function, function.name)

    def write_header(self, code: Code) -> None:
        for module, names in IMPORTS.items():
            code.line(f"from {module} import {', '.join(names.split())}")
        code.line()
        for name, value in self._constants.items():
            code.line(f"{name} = {value!r}")
        code.line(f"FRAME_WORDS = {self.frame_words}")
        code.line(f"JOURNAL = {self.arena.journal}")
        code.line(f"TRACE = {self.arena.trace}")

    def _side_name(self, table: ir.Table, side: int) -> str:
        return self._paths[table] + ("_reverse" if side else "")

    def _define(self, thing: object, hint: str, value: object) -> str:
        name = self.names(thing, hint)
        self._constants[name] = value
        return name
