"""The names and constants of one generated module."""

from typing import TYPE_CHECKING

from dataplane.compiler import ir
from dataplane.compiler.access import node_kinds
from dataplane.language.state.base import State
from dataplane.state.arena import Arena
from dataplane.targets.soft import frame
from dataplane.targets.soft.codegen.code import Code, Names, call
from dataplane.targets.soft.toolchain import (
    COPIES,
    CORE,
    LOOK_AHEAD,
    PARTS,
    PROBES,
    WORKERS,
    import_lines,
)

if TYPE_CHECKING:
    from dataplane.compiler.sharding.plan import Sharding

#: Besides the runtime's functions.
_IMPORTS = {
    "dataplane.native.intrinsics": "one_if rarely stack_words unreachable usually",
    "dataplane.native.marks": "Words cold inline native outline",
    "dataplane.targets.engine": "LATEST_TIME",
    "dataplane.state.arena": (
        "BURST_END COUNT ENTRY NEXT_EXPIRY NOW ROW_SIZE SEED SLOTS_USED Geometry"
    ),
    "dataplane.ports.batch": "DESCRIPTOR_SIZE",
    "dataplane.targets.soft.frame": " ".join(
        (
            *(name.upper() for name in ir.Inputs._fields),
            "AT_LEAST DESCRIPTOR OWN_BIT OWN_PATH OWN_ROW",
        )
    ),
}
_OWN_NAMES = (
    "p s int range entry idle digest descriptor row bit path first field result table total slot "
    "holder add execute expire import_entries is_deployed looks_ahead resolve_all process_on "
    "advance_on run run_any look_ahead look_ahead_any look_further needs needs_any "
    "call_back copy_frame spilled tuple FRAME_WORDS JOURNAL TRACE"
)


class Symbols:
    def __init__(
        self, program: ir.Program, arena: Arena, sharding: "Sharding | None", looks_ahead: bool
    ) -> None:
        self.looks_ahead = looks_ahead
        self.sharding = sharding
        self.arena, self._has_ways = arena, program.has_ways
        imported = (names for part in (_IMPORTS, *PARTS.values()) for names in part.values())
        self.names = Names(" ".join((*imported, _OWN_NAMES)).split())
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
        wanted = (
            (LOOK_AHEAD, self.looks_ahead or self.arena.journal),
            (WORKERS, self.sharding),
            (PROBES, self.arena.trace),
            (COPIES, self._has_ways),
        )
        for part in (_IMPORTS, CORE, *(part for part, is_used in wanted if is_used)):
            code.lines += import_lines(part)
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
