"""The look-ahead slice: the part of an NF that computes table keys, without any effects.

A target runs it over a burst to start fetching entries before the packets are processed in order.
It only guesses, since earlier packets of the burst have not had their effects yet. So a target
checks each guess when the real lookup comes, and results equal one-at-a-time execution.
"""

from copy import copy

from dataplane.compiler import ir, walk
from dataplane.compiler.access import node_kinds
from dataplane.compiler.inlining import inline_small_functions
from dataplane.compiler.liveness import remove_unused
from dataplane.compiler.simplify import constant
from dataplane.compiler.sources import Location

_IGNORED = (ir.WriteHeader, ir.WriteRegister, ir.WriteEntry, ir.SetIdle, ir.Remove)
_STOPPING = (ir.Lookup, ir.Insert, ir.Resize)


def look_ahead(run: ir.Function, *, past_lookups: bool) -> ir.Function | None:
    """A function that anticipates a packet's first lookup, if the program has any.

    With `past_lookups`, it goes past those anticipated already, to the first that is not. That
    reaches the lookups which depend on others.
    """
    slicer = _Slicer(run, past_lookups)
    if ir.Lookup not in slicer.kinds[run]:
        return None
    sliced = slicer.function(run, followed=False)
    if past_lookups and not slicer.lookup_follows_lookup:
        return None
    shared = set(slicer.kinds)
    remove_unused([sliced], frozen=shared)
    inline_small_functions([sliced], frozen=shared)
    return sliced


class _Slicer:
    def __init__(self, run: ir.Function, past_lookups: bool) -> None:
        self.kinds = node_kinds([run])
        self.past_lookups = past_lookups
        self.lookup_follows_lookup = False
        self.stopped = ir.Cell("look_ahead.stopped", 1)
        self.sliced: dict[tuple[ir.Function, bool], ir.Function] = {}

    def function(self, original: ir.Function, followed: bool) -> ir.Function:
        """`followed` says whether a lookup can come after it returns."""
        if self.kinds[original].isdisjoint(_IGNORED + _STOPPING):
            return original
        if (original, followed) not in self.sliced:
            name = f"{'further' if self.past_lookups else 'ahead'}.{original.name}"
            count = original.result_count if followed else 0
            sliced = ir.Function(name, original.at, list(original.parameters), count)
            sliced.body = self.block(original.body, sliced, followed, followed)
            if not walk.ends(sliced.body):
                sliced.body.append(_leave(sliced, original.at))
            self.sliced[original, followed] = sliced
        return self.sliced[original, followed]

    def block(
        self, block: ir.Block, owner: ir.Function, followed: bool, returned: bool
    ) -> ir.Block:
        """`returned` is the owner's `followed`: whether its results matter."""
        lookups = [self.has_lookup(statement) for statement in block]
        kept: ir.Block = []
        for index, statement in enumerate(block):
            later = any(lookups[index + 1 :]) or (returned if _leaves(block) else followed)
            if later or lookups[index] or (returned and _has_return(block[index:])):
                later = later or (returned and _has_return(block[index + 1 :]))
                kept += self.statement(statement, owner, later, returned)
            elif followed:
                kept.append(_leave(owner, statement.at))
            else:
                break
            if walk.ends(kept):
                break
        return kept

    def statement(self, node: ir.Stmt, owner: ir.Function, later: bool, returned: bool) -> ir.Block:
        stop = [ir.SetCell(node.at, self.stopped, constant(1))] if returned else []
        leave: ir.Block = [*stop, _leave(owner, node.at)]
        match node:
            case ir.If():
                true, false = (self.block(b, owner, later, returned) for b in walk.blocks(node))
                return [ir.If(node.at, node.condition, true, false)] if true or false else []
            case ir.Loop():
                body = self.block(node.body, owner, later or self.has_lookup(node), returned)
                return [ir.Loop(node.at, node.counter, node.steps, body)]
            case ir.Return():
                return [copy(node) if returned else _leave(owner, node.at)]
            case ir.Lookup():
                self.lookup_follows_lookup |= later
                if not self.past_lookups:
                    return [ir.Anticipate(node.at, [], node.state, node.side, node.key), *leave]
                unknown = ir.Var("unknown")
                targets = [*node.targets, unknown]
                anticipate = ir.Anticipate(node.at, targets, node.state, node.side, node.key)
                return [anticipate, ir.If(node.at, _is_set(unknown, node), leave, [])]
            case ir.Insert() | ir.Resize():
                return leave
            case ir.Call():
                return self.call(node, owner, later)
        return [] if isinstance(node, _IGNORED) else [copy(node)]

    def call(self, node: ir.Call, owner: ir.Function, later: bool) -> ir.Block:
        callee = self.function(node.function, later)
        call = ir.Call(node.at, node.targets[: callee.result_count], callee, node.arguments)
        if not later or self.kinds[node.function].isdisjoint(_STOPPING):
            return [call]
        stopped = _is_set(ir.ReadCell(self.stopped), node)
        return [call, ir.If(node.at, stopped, [_leave(owner, node.at)], [])]

    def has_lookup(self, statement: ir.Stmt) -> bool:
        return any(
            isinstance(node, ir.Lookup)
            or (isinstance(node, ir.Call) and ir.Lookup in self.kinds[node.function])
            for node in walk.statements([statement])
        )


def _leaves(block: ir.Block) -> bool:
    """Whether every path through a block returns."""
    jumps = (isinstance(node, ir.Break | ir.Continue) for node in walk.statements(block))
    return walk.ends(block) and not any(jumps)


def _has_return(block: ir.Block) -> bool:
    return any(isinstance(node, ir.Return) for node in walk.statements(block))


def _leave(function: ir.Function, at: Location) -> ir.Return:
    return ir.Return(at, [constant(0) for _ in range(function.result_count)])


def _is_set(flag: ir.Expr, node: ir.Stmt) -> ir.Expr:
    test = ir.Compare("!=", flag, constant(0), node.at)
    flag.bounds = test.bounds = test.operand_bounds = ir.Bounds(0, 1)
    return test
