"""The frontend's entry: the functions that a target calls."""

from types import FunctionType
from typing import Any

from dataplane.compiler import ir, walk
from dataplane.compiler.frontend import calls
from dataplane.compiler.frontend.scope import Scope
from dataplane.compiler.frontend.values import Decision, Entry, Value, parts
from dataplane.errors import LateenError
from dataplane.language import function
from dataplane.language.chain import Chain
from dataplane.language.function import NetworkFunction
from dataplane.language.packets.common_frames import ALL_SHORTCUTS
from dataplane.language.packets.copies import MAX_MIRRORS
from dataplane.language.packets.fragmenting import MAX_FRAGMENTS
from dataplane.language.packets.packet import Packet
from dataplane.language.state.table import ExactTable
from dataplane.language.verdicts import (
    CLONE_EGRESS,
    CLONE_INGRESS,
    FLOOD,
    FRAGMENT,
    MAX_REPLICAS,
    MIRROR,
    MULTICAST,
    RECIRCULATE,
    REPLICATE,
)


def program_of(scope: Scope, nf: NetworkFunction, packet: Packet, *, durable: bool) -> ir.Program:
    compilation = scope.compilation
    tables = [state for state in compilation.states.values() if isinstance(state, ExactTable)]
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
        on_write=_callbacks(scope, tables, "on_write") if durable else {},
        held=compilation.held,
        chooses_ports=False,
        most_copies=0,
        copied_at=compilation.copied_at,
        is_durable=durable,
        states=compilation.states,
        tables=tables,
        reasons=compilation.reasons,
    )
    used = compilation.features
    program.chooses_ports = bool(used - {FRAGMENT, RECIRCULATE})
    program.most_copies = (
        (0 if used.isdisjoint((FLOOD, MULTICAST)) else nf._port_map.count)
        + MAX_MIRRORS * (MIRROR in used)
        + MAX_FRAGMENTS * (FRAGMENT in used)
    )
    if not used.isdisjoint((REPLICATE, CLONE_INGRESS, CLONE_EGRESS)):
        if isinstance(nf, Chain):
            raise LateenError("a P4 program that multicasts or clones cannot be part of a chain")
        program.most_copies += MAX_REPLICAS + 1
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
