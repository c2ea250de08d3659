"""A whole program as a numba module."""

from collections import Counter
from typing import TYPE_CHECKING

from dataplane.compiler import ir, walk
from dataplane.compiler.access import node_kinds
from dataplane.compiler.inlining import inline_small_functions
from dataplane.compiler.lookahead import look_ahead
from dataplane.compiler.sharding.ownership import is_pool_call
from dataplane.compiler.variants import variant_for
from dataplane.language.state.entries import FOREVER
from dataplane.state.arena import Arena
from dataplane.targets.soft.codegen.code import Code, call
from dataplane.targets.soft.codegen.functions import FunctionWriter
from dataplane.targets.soft.codegen.steps import Step, StepWriter
from dataplane.targets.soft.codegen.symbols import Symbols
from dataplane.targets.soft.codegen.tables import TableWriter

if TYPE_CHECKING:
    from dataplane.compiler.sharding.plan import Sharding

_OPERATIONS = {ir.Lookup: "find", ir.Insert: "insert", ir.Remove: "remove", ir.SetIdle: "set_idle"}
#: In statements.
_MOST_COPIED = 12


def generate(program: ir.Program, arena: Arena, sharding: "Sharding | None" = None) -> str:
    # A call to a pool must stay a call, to be given the right worker's arena.
    inline_small_functions(program.roots, [*filter(is_pool_call, walk.reachable(program.roots))])
    return _ModuleWriter(program, arena, sharding).write()


def _steps(program: ir.Program, sharding: "Sharding | None") -> dict[str, Step]:
    families = [shortcut.family for shortcut in program.host_shortcuts.values()]
    if program.variants:
        # Looking ahead would set the probes off twice.
        handle = Step([program.variants[f] for f in families], program.run, has_result=True)
        nothing = Step([None] * len(families), None)
        return {"look_ahead": nothing, "look_further": nothing, "handle": handle}
    runs = {family: variant_for(program, family) for family in dict.fromkeys(families)}
    firsts, laters = ({f: look_ahead(runs[f], past_lookups=p) for f in runs} for p in (False, True))
    variants, ahead, further = ([each[f] for f in families] for each in (runs, firsts, laters))
    other_ahead = look_ahead(program.run, past_lookups=False)
    noted = other_ahead is not None
    steps = {
        "look_ahead": Step(ahead, other_ahead, notes_kind=noted),
        "look_further": Step(further, None, is_told_kind=noted),
        "handle": Step([*variants], program.run, is_told_kind=noted, has_result=True),
    }
    if sharding:
        steps["needs"] = Step([sharding.steer] * len(variants), sharding.steer, has_result=True)
    return steps


def _bulky(run: ir.Function) -> set[ir.Function]:
    """The functions that are too large to be copied into each of their several callers."""
    functions = walk.reachable([run])
    bodies = {function: list(walk.statements(function.body)) for function in functions}
    calls = Counter(s.function for body in bodies.values() for s in body if isinstance(s, ir.Call))
    sizes: dict[ir.Function, int] = {}
    bulky = set()
    for function, body in bodies.items():
        sizes[function] = sum(sizes[s.function] if isinstance(s, ir.Call) else 1 for s in body)
        if calls[function] > 1 and sizes[function] > _MOST_COPIED:
            bulky.add(function)
            sizes[function] = 1
    return bulky


class _ModuleWriter:
    def __init__(self, program: ir.Program, arena: Arena, sharding: "Sharding | None") -> None:
        self.program = program
        self.code = Code()
        self.symbols = Symbols(program, arena, sharding)
        self.steps = _steps(program, sharding)
        called = [function for step in self.steps.values() for function in step.functions]
        self.kinds = node_kinds(program.roots + called)
        self.step_writer = StepWriter(self.code, self.symbols, self.kinds, program)
        #: The table operations in use, as (verb, table, side).
        self.operations: dict[tuple[str, ir.Table, int], None] = {}
        #: The tables that hold entries before the first packet, which `add` puts there.
        for table in program.tables:
            self.operations["insert_staged", table, 0] = None
        for function in self.kinds:
            self.symbols.function(function)
            for node in walk.nodes(function.body):
                self._note(node)

    def write(self) -> str:
        for verb, table, side in self.operations:
            getattr(TableWriter(self.code, self.symbols, table, side), f"write_{verb}")()
        outlined = {self.program.parse, *_bulky(self.program.run)}
        for function in self.kinds:
            writer = FunctionWriter(self.code, self.symbols, self.kinds, function)
            writer.write(outline=function in outlined)
        for name, step in self.steps.items():
            self.step_writer.write(name, step)
        self._write_resolve()
        self._write_expire()
        self._write_add()
        written = ["add"]
        if self.program.is_durable:
            self._write_import()
            written.append("import_entries")
        steps = "look_ahead, look_further, resolve_all, expire, handle"
        if self.program.variants:
            self._write_traced()
            steps += "_traced"
        exports = {"process, advance": f"burst_loop({steps}, JOURNAL)"}
        if "needs" in self.steps:
            exports["steer, share, in_turn"] = "worker_loops(needs, process, advance)"
        header = Code()
        header.comment(f"{self.program.name}, generated by Lateen for the soft target.")
        self.symbols.write_header(header)
        footer = [f"{names} = {loops}" for names, loops in exports.items()]
        footer.append(f"__all__ = {', '.join([*exports, *written]).split(', ')}")
        return "\n".join([*header.lines, *self.code.lines, "", "", *footer, ""])

    def _note(self, node: ir.Node) -> None:
        if isinstance(node, ir.ReadHeader | ir.WriteHeader):
            self.symbols.place_header(node.header)
        verb = _OPERATIONS.get(type(node))
        if isinstance(node, ir.Anticipate):
            verb = "await" if node.targets else "anticipate"
        if verb:
            table, side = node.state, getattr(node, "side", 0)  # type: ignore[attr-defined]
            self.operations[verb, table, side] = None

    def _write_traced(self) -> None:
        with self.code.function("inline", "handle_traced", ["s", "descriptor"], "int"):
            self.code.line("begin_trace(s, TRACE, descriptor)")
            self.code.line("result = handle(s, descriptor)")
            self.code.line("end_trace(s, TRACE)")
            self.code.line("return result")

    def _write_resolve(self) -> None:
        indexes = {
            self.symbols.table(table, side): None
            for verb, table, side in self.operations
            if verb in ("anticipate", "await")
        }
        with self.code.function("outline", "resolve_all", ["s"], "int"):
            self.code.line(f"return {' | '.join(call('resolve', 's', t) for t in indexes) or 0}")

    def _write_expire(self) -> None:
        tables = self.symbols.arena.expiring
        with self.code.function("inline", "expire", ["s"], "None"):
            for table in tables:
                with self.code.block("while True"):
                    self.code.line(f"entry = pop_expired(s, {self.symbols.table(table)})")
                    with self.code.block("if entry == 0"):
                        self.code.line("break")
                    if table in self.program.on_expiry:
                        self.code.line(
                            self.step_writer.call(self.program.on_expiry[table], "entry")
                        )
                    self.code.line("commit(s, JOURNAL)")
            self.code.line("store64(s, NEXT_EXPIRY, LATEST_TIME)")
            for table in tables:
                self.code.line(call("note_next_expiry", "s", self.symbols.table(table)))

    def _write_import(self) -> None:
        with self.code.function("native", "import_entries", ["s"], "int"):
            for table, callback in self.program.on_import.items():
                t = self.symbols.table(table)
                with self.code.block(f"for slot in range(load64(s + {t}.header, SLOTS_USED) + 1)"):
                    self.code.line(f"entry = s + {t}.entries + {t}.stride * slot")
                    with self.code.block(f"if is_live({t}, entry)"):
                        self.code.line(self.step_writer.call(callback, "entry"))
                        self.code.line("commit(s, JOURNAL)")
            self.code.line("return 0")

    def _write_add(self) -> None:
        with self.code.function("native", "add", ["s", "table"], "int"):
            self.code.line("commit(s, JOURNAL)")
            for number, table in enumerate(self.program.tables):
                with self.code.block(f"if table == {number}"):
                    insert = self.symbols.operation("insert_staged", table)
                    self.code.line(f"return {call(insert, 's', FOREVER)}")
            self.code.line("return 0")
