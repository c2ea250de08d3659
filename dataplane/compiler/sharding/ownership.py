"""Which state has one holder among the workers, and which they can each have a copy of."""

from dataplane.compiler import ir, walk
from dataplane.compiler.access import is_eviction
from dataplane.compiler.sources import Location
from dataplane.language.state.base import State
from dataplane.language.state.counters import Counter
from dataplane.language.state.entries import FOREVER
from dataplane.language.state.port_pool import PortPool
from dataplane.language.state.record_queue import RecordQueue

_POOL_CALLS = ("take", "has_room", "claim", "release")
_CHANGES = (ir.Insert, ir.Remove, ir.WriteEntry, ir.SetIdle, ir.WriteRegister)


class NoShardingKeyError(Exception):
    """Its text says why the NF must run on one worker."""


def is_pool_call(function: ir.Function) -> bool:
    return isinstance(function.receiver, PortPool) and function.name in _POOL_CALLS


def port_of(call: ir.Call) -> ir.Expr | None:
    """The port that a call asks a pool for, or gives back. None if that is a constant."""
    named = zip(call.function.parameters, call.arguments, strict=True)
    return next((given for name, given in named if name.hint in ("wanted", "port")), None)


def is_tally(function: ir.Function) -> bool:
    """Each worker counts, or queues records, by itself. Python puts them together."""
    if isinstance(function.receiver, RecordQueue):
        return True
    return isinstance(function.receiver, Counter) and function.name == "count"


def _is_each_workers_own(function: ir.Function) -> bool:
    return is_pool_call(function) or is_tally(function) or is_eviction(function)


def changing_state(program: ir.Program) -> set[State]:
    """`on_import` does not count: it runs before the workers do."""
    changed = {
        node.state
        for function in walk.reachable([program.run, *program.on_expiry.values()])
        for node in walk.statements(function.body)
        if isinstance(node, _CHANGES)
    }
    return changed | {table for table in program.tables if table._idle != FOREVER}


def refuse_shared_state(program: ir.Program, changing: set[State]) -> None:
    """Refuse a program whose every packet could depend on what any other has done."""
    seen: set[ir.Function] = set()

    def visit(function: ir.Function, site: Location) -> None:
        seen.add(function)
        for statement in walk.statements(function.body):
            at = site if statement.at.in_library else statement.at
            for node in (statement, *walk.expressions(statement)):
                if isinstance(node, ir.ReadRegister | ir.WriteRegister) and node.state in changing:
                    name = name_of(program, node.state)
                    raise NoShardingKeyError(f"{at}: packets of any flow share `{name}`")
                if isinstance(node, ir.CountEntries) and node.state in changing:
                    name = name_of(program, node.state)
                    raise NoShardingKeyError(f"{at}: `len({name})` depends on every flow")
            callee = statement.function if isinstance(statement, ir.Call) else None
            if callee and not (callee in seen or _is_each_workers_own(callee)):
                visit(callee, at)

    for root in (program.run, *program.on_expiry.values()):
        visit(root, root.at)


def name_of(program: ir.Program, state: State) -> str:
    """A register inside a meter, say, goes by the meter's name."""
    path = next(path for path, known in program.states.items() if known is state)
    return next(name for name in program.states if f"{path}.".startswith(f"{name}."))
