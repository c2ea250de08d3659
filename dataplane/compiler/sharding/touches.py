"""Running a program on symbols, to find each touch of held state: when, and with what key."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dataplane.compiler import intervals, ir, walk
from dataplane.compiler.access import is_eviction
from dataplane.compiler.sharding import ownership
from dataplane.compiler.sharding.ownership import NoShardingKeyError
from dataplane.compiler.sharding.terms import Term, Terms
from dataplane.compiler.sources import Location
from dataplane.language.layout import layout_of
from dataplane.language.state.base import State

MAX_STEPS = 200_000
_MOST_UNROLLED = 32
_TRUTH, _HANDLE = ir.Bounds(0, 1), intervals.of_width(62)
# Kept beside the cells: whether the packet has been written to, and a mark for how.
_WRITTEN, _VERSION = ir.Cell("written", 1), ir.Cell("version", 62)
# These are 0 for a packet that is sound, whole and not ICMP.
_UNUSUAL = (
    "packet.malformed",
    "ip.is_fragment",
    "ip.is_later_fragment",
    "icmp.room",
    "icmpv6.room",
)


class Index(NamedTuple):
    """One side of a table, or a pool of ports."""

    state: State
    side: int = 0


@dataclass(eq=False)
class Touch:
    index: Index
    key: tuple[Term, ...]
    at: Location
    reached: Term
    #: The packet's version then, the touches that may come before, and whether none need.
    version: Term
    earlier: frozenset["Touch"] = frozenset()
    may_be_first: bool = True
    #: The other key of the same entry.
    twin: "Touch | None" = None


class KeyLeaf(NamedTuple):
    """The detail of a term that was read from an entry's key."""

    index_: Index
    place: int


#: The detail of a term for a port that replaces its operand.
POOL_PORT = "port"


@dataclass
class _Path:
    values: dict[Hashable, Term]
    #: Whether control gets here, once it has entered the function.
    reached: Term
    earlier: frozenset[Touch] = frozenset()
    untouched: bool = True


@dataclass
class _Frame:
    entered: Term
    site: Location
    returns: list[_Path] = field(default_factory=list)


class Walk:
    def __init__(self, terms: Terms, changing: set[State], *, ordinary: bool = False) -> None:
        self.terms = terms
        self.touches: list[Touch] = []
        self._changing = changing
        self._zeroed = _UNUSUAL if ordinary else ()
        self._effects: dict[ir.Function, set[Hashable]] = {}
        self._steps = 0

    def packet(self, run: ir.Function) -> list[Touch]:
        self._enter(run, [], _Path({}, self.terms.true), _Frame(self.terms.true, run.at))
        return self.touches

    def expiry(self, table: ir.Table, function: ir.Function) -> list[Touch]:
        """The first touch stands for the entry that expires."""
        path, frame = _Path({}, self.terms.true), _Frame(self.terms.true, function.at)
        key = [self.terms.unknown() for _ in layout_of(table._key).leaves]
        touch = self._touch(Index(table), key, function.at, path, frame)
        self._enter(function, [self.terms.unknown(_HANDLE, touch)], path, frame)
        return self.touches

    def _enter(
        self, function: ir.Function, arguments: list[Term], path: _Path, frame: _Frame
    ) -> list[Term]:
        cells = {name: term for name, term in path.values.items() if isinstance(name, ir.Cell)}
        values: dict[Hashable, Term] = dict(zip(function.parameters, arguments, strict=True))
        values.update(cells.items())
        self._block(function.body, replace(path, values=values, reached=self.terms.true), frame)
        *others, merged = frame.returns
        for other in reversed(others):
            merged = self._merge(other.reached, other, merged)
        path.values |= {name: t for name, t in merged.values.items() if isinstance(name, ir.Cell)}
        path.earlier, path.untouched = merged.earlier, merged.untouched
        return [merged.values[number] for number in range(function.result_count)]

    def _block(self, block: ir.Block, path: _Path | None, frame: _Frame) -> _Path | None:
        for node in block:
            self._steps += 1
            if self._steps > MAX_STEPS:
                raise NoShardingKeyError("it has too many paths to follow")
            path = path and self._statement(node, path, frame)
        return path

    def _statement(self, node: ir.Stmt, path: _Path, frame: _Frame) -> _Path | None:
        operands = [self._value(operand, path) for operand in walk.children(node)]
        match node:
            case ir.Assign():
                path.values.update(zip(node.targets, operands, strict=True))
            case ir.SetCell():
                path.values[node.cell] = operands[0]
            case ir.If():
                return self._branch(node, operands[0], path, frame)
            case ir.Loop():
                return self._loop(node, path, frame)
            case ir.Break() | ir.Continue():
                return None
            case ir.Return():
                path.values.update(enumerate(operands))
                frame.returns.append(path)
                return None
            case ir.Call():
                results = self._call(node, operands, path, frame)
                path.values.update(zip(node.targets, results, strict=True))
            case ir.Lookup() | ir.Insert():
                path.values[node.targets[0]] = self._access(node, operands, path, frame)
            case _:
                self._forget(self._effects_of([node]), path)
        return path

    def _branch(self, node: ir.If, condition: Term, path: _Path, frame: _Frame) -> _Path | None:
        terms, ends, narrowed = self.terms, [], False
        tests = terms.compare("!=", condition, terms.false), terms.negate(condition)
        for block, test in zip(walk.blocks(node), tests, strict=True):
            if test is not terms.false:
                reached = terms.both(path.reached, test)
                start = replace(path, values=dict(path.values), reached=reached)
                if end := self._block(block, start, frame):
                    ends.append(end)
                    narrowed |= end.reached is not reached
        if len(ends) < 2:
            return ends[0] if ends else None
        merged = self._merge(tests[0], *ends)
        merged.reached = terms.either(*(end.reached for end in ends)) if narrowed else path.reached
        return merged

    def _merge(self, condition: Term, if_true: _Path, if_false: _Path) -> _Path:
        values = if_true.values | if_false.values
        for name in values:
            if isinstance(name, ir.Cell):
                ways = self._cell(name, if_true), self._cell(name, if_false)
                values[name] = self.terms.select(condition, *ways)
            elif name in if_true.values:
                values[name] = self.terms.select(condition, if_true.values[name], values[name])
        untouched = if_true.untouched or if_false.untouched
        return _Path(values, if_false.reached, if_true.earlier | if_false.earlier, untouched)

    def _loop(self, node: ir.Loop, path: _Path, frame: _Frame) -> _Path | None:
        body, terms = list(walk.statements(node.body)), self.terms
        effects = self._effects_of([node])
        jumps = any(isinstance(inner, ir.Break | ir.Continue | ir.Return) for inner in body)
        if len(node.steps) <= _MOST_UNROLLED and not jumps and Touch not in effects:
            for step in node.steps:
                path.values[node.counter] = terms.const(step)
                path = self._block(node.body, path, frame) or path
            return path
        # One turn stands for all, with whatever the loop changes taken as unknown.
        self._forget(effects, path)
        path.values[node.counter] = terms.unknown(ir.Bounds(min(node.steps), max(node.steps)))
        known = len(self.touches)
        reached = terms.both(path.reached, terms.unknown(_TRUTH))
        self._block(node.body, replace(path, values=dict(path.values), reached=reached), frame)
        self._forget(effects, path)
        path.earlier |= set(self.touches[known:])
        if any(isinstance(inner, ir.Return) for inner in body):
            path.reached = terms.both(path.reached, terms.unknown(_TRUTH))
        return path

    def _call(self, node: ir.Call, arguments: list[Term], path: _Path, frame: _Frame) -> list[Term]:
        function, at = node.function, frame.site if node.at.in_library else node.at
        if ownership.is_pool_call(function):
            if (port := ownership.port_of(node)) is None or function.receiver is None:
                raise NoShardingKeyError(f"{at}: every flow asks the pool for the same port")
            wanted = self._value(port, path)
            self._touch(Index(function.receiver), [wanted], at, path, frame)
            # The results are whether there is a port, and which.
            given = self.terms.unknown(intervals.of_width(16), (POOL_PORT, object()), wanted)
            found = self.terms.unknown(_TRUTH)
            return [found if target.hint.startswith("has_") else given for target in node.targets]
        effects = self._effects_of([node])
        is_opaque = ownership.is_tally(function) or is_eviction(function)
        if is_opaque or (_WRITTEN in effects and Touch not in effects):
            self._forget(effects, path)
            return [self.terms.unknown() for _ in node.targets]
        entered = self.terms.both(frame.entered, path.reached)
        return self._enter(function, arguments, path, _Frame(entered, at))

    def _access(
        self, node: ir.Lookup | ir.Insert, key: list[Term], path: _Path, frame: _Frame
    ) -> Term:
        if node.state not in self._changing:
            return self.terms.unknown(_HANDLE)
        at, size = (
            frame.site if node.at.in_library else node.at,
            len(layout_of(node.state._key).leaves),
        )
        touch = self._touch(
            Index(node.state, getattr(node, "side", 0)), key[:size], at, path, frame
        )
        if key[size:]:
            self._touch(Index(node.state, 1), key[size:], at, path, frame).twin = touch
        return self.terms.unknown(_HANDLE, touch)

    def _touch(
        self, index: Index, key: list[Term], at: Location, path: _Path, frame: _Frame
    ) -> Touch:
        reached, version = self.terms.both(frame.entered, path.reached), self._cell(_VERSION, path)
        touch = Touch(index, tuple(key), at, reached, version, path.earlier, path.untouched)
        self.touches.append(touch)
        path.earlier, path.untouched = path.earlier | {touch}, False
        return touch

    def _effects_of(self, block: ir.Block) -> set[Hashable]:
        """The variables and cells that a block may set, and `Touch` if it may touch held state."""
        effects: set[Hashable] = set()
        for node in walk.statements(block):
            effects.update(getattr(node, "targets", ()))
            match node:
                case ir.SetCell():
                    effects.add(node.cell)
                case ir.WriteHeader():
                    effects.add(_WRITTEN)
                case ir.Resize():
                    effects |= {_WRITTEN, node.length, node.captured_length}
                case ir.Lookup() | ir.Insert() if node.state in self._changing:
                    effects.add(Touch)
                case ir.Call(function=function):
                    if function not in self._effects:
                        inner = self._effects_of(function.body)
                        inner |= {Touch} if ownership.is_pool_call(function) else set()
                        self._effects[function] = {e for e in inner if not isinstance(e, ir.Var)}
                    effects |= self._effects[function]
        return effects

    def _forget(self, effects: set[Hashable], path: _Path) -> None:
        for name in effects - {Touch}:
            bounds = intervals.of_width(name.width) if isinstance(name, ir.Cell) else None
            path.values[name] = self.terms.unknown(bounds)
        if _WRITTEN in effects:
            path.values |= {_WRITTEN: self.terms.true, _VERSION: self.terms.unknown(_HANDLE)}

    def _cell(self, cell: ir.Cell, path: _Path) -> Term:
        if cell in path.values:
            return path.values[cell]
        if cell in (_WRITTEN, _VERSION) or cell.name in self._zeroed:
            return self.terms.false
        if cell.name == "packet.time":
            # The NF's clock depends on the packets before this one.
            return self.terms.unknown(intervals.of_width(cell.width), cell)
        return self.terms.make("cell", (), cell, intervals.of_width(cell.width))

    def _value(self, node: ir.Expr, path: _Path) -> Term:
        terms, operands = self.terms, [self._value(child, path) for child in walk.children(node)]
        match node:
            case ir.Const():
                return terms.const(node.value)
            case ir.Var():
                return path.values.get(node) or terms.unknown(node.bounds)
            case ir.ReadCell():
                return self._cell(node.cell, path)
            case ir.Binary():
                return terms.binary(node.op, *operands)
            case ir.Compare():
                return terms.compare(node.op, *operands)
            case ir.Logical():
                return terms.both(*operands) if node.op == "and" else terms.either(*operands)
            case ir.Expect():
                return operands[0]
            case ir.Select():
                return terms.select(*operands)
            case ir.ReadHeader():
                return self._read(node, operands[0], path)
            case ir.ReadRegister() if node.state not in self._changing:
                index = terms.binary("max", operands[0], terms.false)
                index = terms.binary("min", index, terms.const(node.state.size - 1))
                bounds = intervals.of_width(node.leaf.width)
                return terms.make("register", (index,), (node.state, node.leaf), bounds)
            case ir.ReadKey():
                place = layout_of(node.state._key).leaves.index(node.leaf)
                detail = KeyLeaf(Index(node.state, node.side), place)
                return terms.unknown(intervals.of_width(node.leaf.width), detail, *operands)
        return terms.unknown(node.bounds)

    def _read(self, node: ir.ReadHeader, offset: Term, path: _Path) -> Term:
        terms, bounds = self.terms, intervals.of_width(8 * node.size)
        start, room = self._cell(node.header.start, path), self._cell(node.header.room, path)
        if room is terms.false:
            return room
        arrived = terms.make("header", (start, room, offset), node.size, bounds)
        if not all(part.bounds.signed for part in arrived.operands):
            arrived = terms.unknown(bounds, node.size, *arrived.operands)
        rewritten = terms.unknown(bounds, "rewritten", arrived, self._cell(_VERSION, path))
        return terms.select(self._cell(_WRITTEN, path), rewritten, arrived)
