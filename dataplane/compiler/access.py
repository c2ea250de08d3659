"""State-access analysis: what each function touches, and where each piece of state is used."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from dataplane.compiler import ir, walk
from dataplane.compiler.sources import Location
from dataplane.language.layout import layout_of
from dataplane.language.state import eviction
from dataplane.language.state.base import State
from dataplane.language.state.entries import FOREVER
from dataplane.language.state.scanning import Scanner

_REPARSING = (
    *("pass_again", "judge_copies", "begin_egress", "make_fragments"),
    *("replicate_group", "clone_ingress", "clone_egress", "start_over"),
)
_VERBS: dict[type[ir.Node], str] = {
    ir.Lookup: "lookup",
    ir.Insert: "insert",
    ir.Remove: "remove",
    ir.SetIdle: "set idle",
    ir.EntryAt: "evict",
    ir.CountEntries: "count",
    ir.ReadEntry: "read",
    ir.ReadKey: "read",
    ir.ReadRegister: "read",
    ir.WriteEntry: "write",
    ir.WriteRegister: "write",
}


@dataclass(frozen=True)
class Access:
    verb: str
    #: The line of the NF's own code that leads to it.
    at: Location


def node_kinds(roots: list[ir.Function]) -> dict[ir.Function, set[type[ir.Node]]]:
    """The kinds of node in each function, or in any that it calls."""
    kinds: dict[ir.Function, set[type[ir.Node]]] = {}
    for function in walk.reachable(roots):
        kinds[function] = own = set[type[ir.Node]]()
        for node in walk.nodes(function.body):
            own.update((ir.Copy, ir.Resize) if type(node) is ir.Copy else (type(node),))
            if isinstance(node, ir.Call):
                own |= kinds[node.function]
    return kinds


def sites(roots: list[ir.Function]) -> Iterator[tuple[ir.Node, Location]]:
    """Every node, with each line of the NF's own code that leads to it."""
    pending = [(root, root.at) for root in roots]
    visited = set(pending)
    while pending:
        function, site = pending.pop()
        for statement in walk.statements(function.body):
            at = site if statement.at.in_library else Location(*statement.at[:2])
            if isinstance(statement, ir.Call) and (statement.function, at) not in visited:
                visited.add((statement.function, at))
                pending.append((statement.function, at))
            for node in (statement, *walk.expressions(statement)):
                yield node, at


def state_accesses(program: ir.Program) -> dict[State, set[Access]]:
    accesses: dict[State, set[Access]] = defaultdict(set)
    for node, at in sites(program.roots):
        if verb := _VERBS.get(type(node)):
            accesses[node.state].add(Access(verb, at))  # type: ignore[attr-defined]
    return accesses


def is_scan(function: ir.Function) -> bool:
    """Whether it loops over the packet's bytes, which a NIC leaves to the host."""
    return isinstance(function.receiver, Scanner) and function.own_name == "scan"


def reparses(function: ir.Function) -> bool:
    """Whether it parses a packet afresh, to recirculate or copy it.

    No kind of frame gains from its own copy of such a function, and a NIC leaves it to the host.
    """
    return function.name in _REPARSING and function.at.in_library


def is_eviction(function: ir.Function) -> bool:
    """Whether it makes room in a table or a pool. No analysis can tell which entries it touches."""
    return function.name == "make_room" and function.at.in_library


def is_p4_stage(function: ir.Function) -> bool:
    """Whether it is a step of v1model's pipeline, which may run for each copy and each pass."""
    return function.at.in_library and function.at.file.endswith("v1model/switch.py")


def expiring_tables(program: ir.Program) -> list[ir.Table]:
    """The tables whose entries can expire, in the order in which targets must expire them."""
    given_idle = {
        statement.state
        for function in walk.reachable(program.roots)
        for statement in walk.statements(function.body)
        if isinstance(statement, ir.SetIdle)
    }
    return [table for table in program.tables if table._idle != FOREVER or table in given_idle]


def changed_state(roots: list[ir.Function]) -> set[State]:
    """The registers that these functions write, and the tables that they insert into."""
    return {
        statement.state
        for function in walk.reachable(roots)
        for statement in walk.statements(function.body)
        if isinstance(statement, ir.WriteRegister | ir.Insert)
    }


def most_writes(program: ir.Program) -> int:
    """A bound on the stores to state that one packet, or one entry's callback, can make."""
    totals: dict[ir.Function, int] = {}

    def count(node: ir.Stmt) -> int:
        match node:
            case ir.Call():
                return totals[node.function]
            case ir.WriteRegister() | ir.WriteEntry():
                return len(node.values)
            case ir.Insert():
                return len(node.keys) + 2 * len(layout_of(node.state._value).leaves) + 2
            case ir.Lookup() | ir.EntryAt():
                # The entry may come back from a NIC.
                return 2 * len(layout_of(node.state._value).leaves)
            case ir.Remove() | ir.SetIdle():
                return 1
        longest = max((sum(map(count, block)) for block in walk.blocks(node)), default=0)
        return longest * len(node.steps) if isinstance(node, ir.Loop) else longest

    for function in walk.reachable(program.roots):
        totals[function] = sum(map(count, function.body))
        if function.name == eviction.victim_for.__name__ and function.at.in_library:
            # However often it looks at an entry, that comes back from a NIC once.
            nodes = (node for each in walk.reachable([function]) for node in walk.nodes(each.body))
            looks = {n.state: count(n) for n in nodes if isinstance(n, ir.Lookup | ir.EntryAt)}
            totals[function] = 2 * eviction.MOST_SLOTS * sum(looks.values())
    return max(totals.values())


def possible_drops(program: ir.Program) -> list[str]:
    """The reasons that are left once the settings are folded in."""
    codes = {
        node.value
        for function in walk.reachable(program.roots)
        for node in walk.nodes(function.body)
        if isinstance(node, ir.VerdictCode)
    }
    return sorted(program.reasons[code - 1] for code in codes if code > 0)
