"""The compiler's passes, in order."""

from types import FunctionType
from typing import Any

from dataplane.compiler import ir, walk
from dataplane.compiler.bounds import infer_bounds
from dataplane.compiler.frontend import calls
from dataplane.compiler.frontend.scope import Compilation, Scope
from dataplane.compiler.frontend.values import Decision, Entry, Value, parts
from dataplane.compiler.liveness import remove_unused
from dataplane.compiler.simplify import simplify
from dataplane.compiler.sources import CompileError, Location
from dataplane.errors import LateenError
from dataplane.language import function
from dataplane.language.function import NetworkFunction
from dataplane.language.packets.common_frames import ALL_SHORTCUTS
from dataplane.language.packets.packet import Packet
from dataplane.language.state.base import find_state
from dataplane.language.state.table import ExactTable


def compile_nf(
    nf: NetworkFunction, *, allow_debugging: bool = False, durable: bool = False
) -> ir.Program:
    """Check an NF, and return its IR. `allow_debugging` lets `print` and `breakpoint` pass."""
    if type(nf).process is NetworkFunction.process:
        raise LateenError(f"{type(nf).__name__} needs a method `process(self, packet) -> Verdict`")
    compilation = Compilation(find_state(nf), allow_debugging)
    code = type(nf).process.__code__
    at = Location(code.co_filename, code.co_firstlineno)
    scope = Scope(compilation, function.run, {}, [], at, at)  # type: ignore[arg-type]
    packet = scope.fold(nf.packet_class)()
    tables = [state for state in compilation.states.values() if isinstance(state, ExactTable)]
    try:
        program = ir.Program(
            name=nf._title,
            inputs=ir.Inputs(
                *(compilation.cell(packet, vars(Packet)[name]) for name in ir.Inputs._fields)
            ),
            parse=_root(scope, Packet._parse_frame, self=packet),
            shortcuts={_root(scope, s.parse, packet=packet): s for s in ALL_SHORTCUTS},
            run=_root(scope, function.run, nf=nf, packet=packet),
            on_expiry=_callbacks(scope, tables, "on_expiry"),
            on_import=_callbacks(scope, tables, "on_import") if durable else {},
            is_durable=durable,
            states=compilation.states,
            tables=tables,
            reasons=compilation.reasons,
        )
        infer_bounds(program)
        simplify(program.roots)
        remove_unused(program.roots)
    except RecursionError:
        raise CompileError(scope.blame, "this NF nests too deeply", "Split it up.") from None
    return program


def _root(scope: Scope, root: FunctionType | Any, /, **arguments: Value) -> ir.Function:
    """Compile an entry point that returns one number, even if it is always the same."""
    compiled, form = calls.specialise(scope, root, arguments)
    if not parts(form):
        assert not isinstance(form, Decision)
        value = ir.Const(int(form)) if isinstance(form, int) else scope.verdict_code(form)
        compiled.result_count = 1
        for statement in walk.statements(compiled.body):
            if isinstance(statement, ir.Return):
                statement.values = [value]
    return compiled


def _callbacks(scope: Scope, tables: list[ir.Table], name: str) -> dict[ir.Table, ir.Function]:
    compiled = {}
    for table in tables:
        if callback := getattr(table, f"_{name}"):
            entry = ir.Var("entry")
            compiled[table] = ir.Function(name, scope.at, [entry])
            with scope.writing_to(compiled[table].body):
                calls.call(scope, callback, [Entry(table, entry)])
                scope.emit(ir.Return(scope.at, []))
    return compiled
