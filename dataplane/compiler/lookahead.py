"""The look-ahead slice: the part of an NF that computes table keys, without any effects.

A target runs it over a burst to start fetching entries before the packets are processed in order.
It only guesses, since earlier packets of the burst have not had their effects yet. So a target
checks each guess when the real lookup comes, and results equal one-at-a-time execution.
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass

from dataplane.compiler import ir, walk
from dataplane.compiler.access import changed_state, is_eviction, node_kinds, reparses
from dataplane.compiler.inlining import inline_small_functions
from dataplane.compiler.liveness import remove_unused
from dataplane.compiler.simplify import constant
from dataplane.compiler.sources import Location

_IGNORED = (ir.WriteHeader, ir.WriteRegister, ir.WriteEntry, ir.SetIdle, ir.Remove)
#: In bytes. A register of this size is seldom in the cache.
_LARGE = 1 << 19
_STOPPING = (ir.Lookup, ir.Insert, ir.EntryAt, ir.Resize)


@dataclass(eq=False)
class Anticipate(ir.Stmt):
    """Start to fetch what a later `Lookup` will need.

    With targets, it first asks whether that was done: they are then the entry or 0, and whether
    the answer is still unknown.
    """

    targets: list[ir.Var]
    state: ir.Table
    side: int
    key: list[ir.Expr]
    #: The number of the packet's fast path, or 0.
    fast_path: ir.Expr
    operands = ("key", "fast_path")


@dataclass(eq=False)
class AnticipateInsert(ir.Stmt):
    """Likewise for an `Insert`. The target is a scratch entry, which has these keys."""

    targets: list[ir.Var]
    state: ir.Table
    keys: list[ir.Expr]
    operands = ("keys",)


class AnticipateRegister(ir.ReadRegister):
    """Start to fetch a value, and guess 0: that a port is free, say."""


def look_ahead(
    run: ir.Function, *, past_lookups: bool, fast_paths: Mapping[ir.Stmt, ir.Expr] = {}
) -> ir.Function | None:
    """A function that anticipates a packet's first lookup, if the program has any.

    With `past_lookups`, it goes past those anticipated already, to the first that is not. That
    reaches the lookups which depend on others, and the reverse keys of new entries, which nothing
    looks up. `fast_paths` has what to note at some lookups.
    """
    slicer = _Slicer(run, past_lookups, fast_paths)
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
    def __init__(
        self, run: ir.Function, past_lookups: bool, fast_paths: Mapping[ir.Stmt, ir.Expr]
    ) -> None:
        self.fast_paths = fast_paths
        self.kinds = node_kinds([run])
        self.past_lookups = past_lookups
        self.changed = changed_state([run])
        #: The functions that lead to something to anticipate.
        self.seeking: set[ir.Function] = set()
        #: And those that lead to a read which is not worth waiting for.
        self.guessing: set[ir.Function] = set()
        for function in self.kinds:
            if any(map(self.has_lookup, function.body)) and not (
                is_eviction(function) or reparses(function)
            ):
                self.seeking.add(function)
            if past_lookups and any(
                self.is_large(node)
                or (isinstance(node, ir.Call) and node.function in self.guessing)
                for node in walk.nodes(function.body)
            ):
                self.guessing.add(function)
        self.lookup_follows_lookup = False
        self.stopped = ir.Cell("look_ahead.stopped", 1)
        self.sliced: dict[tuple[ir.Function, bool], ir.Function] = {}

    def function(self, original: ir.Function, followed: bool) -> ir.Function:
        """`followed` says whether a lookup can come after it returns."""
        if self.kinds[original].isdisjoint(_IGNORED + _STOPPING) and original not in self.guessing:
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
        if self.past_lookups:
            walk.replace_children(node := copy(node), self.guessed)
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
                sought = node.state, node.side, node.key, self.fast_paths.get(node, constant(0))
                if not self.past_lookups:
                    return [Anticipate(node.at, [], *sought), *leave]
                unknown = ir.Var("unknown")
                targets = [*node.targets, unknown]
                anticipate = Anticipate(node.at, targets, *sought)
                return [anticipate, ir.If(node.at, _is_set(unknown, node), leave, [])]
            case ir.Insert() if self.is_sought(node):
                return [AnticipateInsert(node.at, node.targets, node.state, node.keys)]
            case ir.Insert() | ir.Resize():
                return leave
            case ir.Call() if is_eviction(node.function):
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

    def is_large(self, node: ir.Node) -> bool:
        """One that settings fill may be mostly spare room, and a guess of 0 leads nowhere."""
        is_changed = isinstance(node, ir.ReadRegister) and node.state in self.changed
        return is_changed and len(node.state._memory) >= _LARGE  # type: ignore[attr-defined]

    def guessed(self, node: ir.Expr) -> ir.Expr:
        if not any(map(self.is_large, (node, *walk.expressions(node)))):
            return node
        if isinstance(node, ir.ReadRegister) and self.is_large(node):
            guess = AnticipateRegister(node.state, node.index, node.leaf, node.at)
            guess.bounds = node.bounds
            return guess
        walk.replace_children(node := copy(node), self.guessed)
        return node

    def is_sought(self, node: ir.Stmt) -> bool:
        if isinstance(node, ir.Insert):
            return self.past_lookups and node.state._sides > 1
        return isinstance(node, ir.Lookup)

    def has_lookup(self, statement: ir.Stmt) -> bool:
        return any(
            self.is_sought(node) or (isinstance(node, ir.Call) and node.function in self.seeking)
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
