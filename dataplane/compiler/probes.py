"""Making a program tell each step that a packet takes: its arithmetic, and its uses of state."""

from copy import copy
from typing import Any

from dataplane.compiler import footprint, ir, walk
from dataplane.compiler.access import changed_state, is_eviction, node_kinds
from dataplane.compiler.digest import digest_of_program
from dataplane.compiler.footprint import FRAMES, Footprint, Item, Step
from dataplane.compiler.increments import Increments, are_alike
from dataplane.compiler.inlining import inline_small_functions
from dataplane.compiler.operations import NO_WORK, Work, total_of, work_of
from dataplane.compiler.sharding.ownership import is_pool_call
from dataplane.compiler.sharding.plan import NoShardingKeyError, Sharding
from dataplane.compiler.sharding.touches import Index
from dataplane.compiler.variants import variant_for
from dataplane.language.chain import reshaped_state
from dataplane.language.function import NetworkFunction
from dataplane.language.layout import layout_of, round_up
from dataplane.language.state import eviction
from dataplane.language.state.base import State
from dataplane.language.state.register import Register
from dataplane.language.state.table import ExactTable

_HOST_ALONE = ir.Insert | ir.Remove | ir.SetIdle | ir.EntryAt
#: The full parser's work, as a multiple of a shortcut's.
_FULL_PARSER = 4
#: In bytes.
_SHORT_LIST = 512


def add_probes(program: ir.Program, nf: NetworkFunction) -> Footprint:
    """The program behaves as before. Of a wrapper, only the NF inside it is described."""
    try:
        sharding = Sharding(program)
    except NoShardingKeyError:
        sharding = None
    inline_small_functions(program.roots)
    runs = {family: variant_for(program, family) for family in FRAMES[:-1]}
    runs[FRAMES[-1]] = program.run
    functions = walk.reachable([*runs.values()])
    items = _items(program, nf._inner_path, sharding)
    parsing = _parsing(program)
    code = {family: total_of(parsing[family], _code_of(run)) for family, run in runs.items()}
    prober = _Prober(items, [*runs.values()], program.inputs.time)
    wrapper = type(nf).process.__code__.co_filename if nf._inner_path else None
    for function in functions:
        prober.probe(function, counts_work=function.at.file not in (wrapper, eviction.__file__))
    for number, (family, run) in enumerate(runs.items()):
        program.variants[family] = prober.dispatcher(run, number, parsing[family])
    program.run = program.variants.pop(FRAMES[-1])
    program.digest = digest_of_program(program)
    reshaped = reshaped_state(getattr(nf, nf._inner_path.rstrip("."), nf))
    has_key, timed = sharding is not None, frozenset(prober.timed)
    return Footprint(program, items, prober.steps, code, has_key, reshaped, timed)


def _items(program: ir.Program, prefix: str, sharding: Sharding | None) -> list[Item]:
    nodes = [
        node for function in walk.reachable([program.run]) for node in walk.nodes(function.body)
    ]
    used = {node.state for node in nodes if hasattr(node, "state")}
    written = {n.state for n in nodes if isinstance(n, ir.WriteEntry | ir.WriteRegister)}
    filled = {node.state for node in nodes if isinstance(node, ir.Insert)}
    callbacks = [*program.on_expiry.values()]
    counters = Increments([program.run, *callbacks]).counters
    follow_expiry = changed_state(callbacks)
    return [
        Item(
            name,
            state,
            is_table=isinstance(state, ExactTable),
            size=state.size,  # type: ignore[attr-defined]
            stride=_stride(state),
            sides=getattr(state, "_sides", 0),
            key_words=-(-layout_of(state._key).size // 8) if isinstance(state, ExactTable) else 0,
            is_filled=state in filled,
            is_written=state in written or state in follow_expiry,
            is_counter=state in counters,
            follows_expiry=state in follow_expiry,
            can_shard=state in filled and bool(sharding and sharding.fields.get(Index(state))),
        )
        for name, state in _named(program, prefix).items()
        if state in used
    ]


def _named(program: ir.Program, prefix: str) -> dict[str, State]:
    """Plans keep these names, so none has a line's number. A short list is part of the code."""
    lists = [
        state for path, state in program.states.items() if path.startswith(footprint.CONSTANTS)
    ]
    long = [state for state in lists if len(state._memory) > _SHORT_LIST]  # type: ignore[attr-defined]
    own = {
        path.removeprefix(prefix): state
        for path, state in program.states.items()
        if path.startswith(prefix) and state not in lists
    }
    return own | {f"constants {number}": state for number, state in enumerate(long, 1)}


def _stride(state: Any) -> int:
    if isinstance(state, Register):
        return max(state._layout.stride, 1)
    size = state._sides * layout_of(state._key).size + layout_of(state._value).size
    return round_up(size + footprint.ENTRY_OVERHEAD, 8)


def _parsing(program: ir.Program) -> dict[str, Work]:
    """An NF that looks at no header needs no parser."""
    if node_kinds([program.run])[program.run].isdisjoint((ir.ReadHeader, ir.WriteHeader)):
        return dict.fromkeys(FRAMES, NO_WORK)
    work = {
        kind.family: _code_of(parse) for parse, kind in reversed(program.host_shortcuts.items())
    }
    return work | {FRAMES[-1]: total_of(*[work[FRAMES[0]]] * _FULL_PARSER)}


def _code_of(root: ir.Function) -> Work:
    """Each function once, without what follows a line that only the host can do."""
    pending, seen, kept = [root.body], {root}, []
    while pending:
        for node in pending.pop():
            if _needs_the_host(node):
                break
            kept.append(node)
            pending += walk.blocks(node)
            if isinstance(node, ir.Call) and node.function not in seen:
                seen.add(node.function)
                pending.append(node.function.body)
    return work_of(kept)


def _needs_the_host(node: ir.Stmt) -> bool:
    if not isinstance(node, ir.Call):
        return isinstance(node, _HOST_ALONE)
    if is_eviction(node.function) or is_pool_call(node.function):
        return True
    for inner in node.function.body:
        if _needs_the_host(inner):
            return True
        if _may_leave(inner):
            break
    return False


def _may_leave(node: ir.Stmt) -> bool:
    return any(isinstance(s, ir.Return | ir.Break | ir.Continue) for s in walk.statements([node]))


class _Prober:
    def __init__(self, items: list[Item], roots: list[ir.Function], time: ir.Cell) -> None:
        self._items, self._time = items, time
        self.timed: set[int] = set()
        self._numbers = {item.state: number for number, item in enumerate(items)}
        #: A frame of an unknown link takes the first step alone.
        self.steps = [Step(footprint.FRAME, len(FRAMES) - 1)]
        self._blind = Increments(roots)
        self._fetching = Increments(roots, may_share=True)
        #: The registers that each function has read so far, in it or in those that it calls.
        self._read: dict[ir.Function, set[object]] = {}

    def probe(self, function: ir.Function, *, counts_work: bool) -> None:
        """After the functions that it calls."""
        self._function, self._counts_work = function, counts_work
        self._read[function] = set()
        function.body = self._block(function.body)

    def dispatcher(self, run: ir.Function, family: int, parsing: Work) -> ir.Function:
        verdict = ir.Var("verdict")
        probe = ir.Probe(self._number(footprint.FRAME, family, parsing), ir.Const(0), is_first=True)
        body = [self._statement(run, probe), ir.Call(run.at, [verdict], run, [])]
        return ir.Function(
            f"enter.{FRAMES[family]}", run.at, [], 1, [*body, ir.Return(run.at, [verdict])]
        )

    def _block(self, block: ir.Block) -> ir.Block:
        probed: ir.Block = []
        first = 0
        for end, node in enumerate(block, 1):
            if end == len(block) or _may_leave(node) or isinstance(node, ir.Lookup | _HOST_ALONE):
                probed += self._stretch(block[first:end])
                first = end
        return probed

    def _stretch(self, statements: ir.Block) -> ir.Block:
        """Statements that all run if the first does. One probe tells their arithmetic.

        It is there even if they have none, so that a trace tells which way each branch went.
        """
        work = work_of(statements) if self._counts_work else NO_WORK
        probe = ir.Probe(self._number(footprint.WORK, 0, work), ir.Const(0))
        parts = (part for node in statements for part in walk.expressions(node))
        if any(isinstance(part, ir.ReadCell) and part.cell is self._time for part in parts):
            self.timed.add(probe.step)
        probed = [self._statement(statements[0], probe)]
        for node in statements:
            # A record's fields come in one read.
            self._seen: list[ir.ReadRegister] = []
            use = self._use(node)
            walk.replace_children(node, self._expression)
            if isinstance(node, ir.If):
                node.if_true, node.if_false = self._block(node.if_true), self._block(node.if_false)
            elif isinstance(node, ir.Loop):
                node.body = self._block(node.body)
            elif isinstance(node, ir.Call):
                self._read[self._function] |= self._read[node.function]
            probed += [node, self._statement(node, use)] if use else [node]
        return probed

    def _use(self, node: Any) -> ir.Probe | None:
        """The probe that follows a statement about state."""
        item = self._numbers.get(getattr(node, "state", None))  # type: ignore[arg-type]
        if item is None or isinstance(node, ir.EntryAt):
            return None
        match node:
            case ir.Lookup():
                refreshes = node.refresh and self._items[item].is_filled
                found = self._number(footprint.REFRESHED if refreshes else footprint.FOUND, item)
                self._number(footprint.ABSENT, item)
                steers = self._items[item].is_filled
                return ir.Probe(found, node.targets[0], node.state, steers=steers)
            case ir.WriteEntry():
                return ir.Probe(self._number(footprint.UPDATE, item), node.entry, node.state)
            case ir.WriteRegister() if self._adds(self._blind, node):
                return ir.Probe(self._number(footprint.ADD, item), node.index)
            case ir.WriteRegister() if self._adds(self._fetching, node):
                return None
            case ir.WriteRegister():
                is_update = node.state in self._read[self._function] or any(
                    getattr(each, "state", None) is node.state for each in walk.expressions(node)
                )
                kind = footprint.UPDATE if is_update else footprint.STORE
                return ir.Probe(self._number(kind, item), node.index)
            case ir.Insert():
                inserted, _refused = (self._number(footprint.INSERT, item) for _ in range(2))
                return ir.Probe(inserted, node.targets[0], node.state)
        return ir.Probe(self._number(footprint.CHANGE, item), ir.Const(0))

    def _expression(self, original: ir.Expr) -> ir.Expr:
        """Expressions are shared, so one that changes is copied."""
        if not any(isinstance(n, ir.ReadRegister) for n in (original, *walk.expressions(original))):
            return original
        node = copy(original)
        walk.replace_children(node, self._expression)
        if isinstance(original, ir.ReadRegister) and self._is_an_access(original):
            assert isinstance(node, ir.ReadRegister)
            self._seen.append(original)
            self._read[self._function].add(node.state)
            kind = footprint.FETCH_ADD if original in self._fetching.reads else footprint.READ
            node.index = ir.Probe(self._number(kind, self._numbers[node.state]), node.index)
        return node

    def _is_an_access(self, read: ir.ReadRegister) -> bool:
        if read.state not in self._numbers or read in self._blind.reads:
            return False
        return not any(r.state is read.state and are_alike(r.index, read.index) for r in self._seen)

    def _adds(self, increments: Increments, write: ir.WriteRegister) -> bool:
        return all((write, leaf) in increments.writes for leaf in write.state._layout.leaves)

    def _number(self, kind: int, item: int, work: Work = NO_WORK) -> int:
        self.steps.append(Step(kind, item, work))
        return len(self.steps) - 1

    def _statement(self, beside: ir.Stmt | ir.Function, probe: ir.Probe) -> ir.Stmt:
        return ir.Assign(beside.at, [], [probe])
