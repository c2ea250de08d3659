"""Following an NF's control flow for one kind of frame, and writing the resolver on the way."""

import re
from dataclasses import dataclass, field
from typing import TypeGuard

from dataplane.compiler import ir, walk
from dataplane.compiler.access import is_eviction, is_scan, reparses
from dataplane.compiler.offload import COPIES, SCANS
from dataplane.compiler.sources import Location
from dataplane.targets.doca.lowering import frames
from dataplane.targets.doca.lowering.effects import Effects, ObstacleError
from dataplane.targets.doca.lowering.frames import FIELDS, HEADER_FIELDS, Kind
from dataplane.targets.doca.lowering.knowledge import Facts, Obstacle, Point, Value, joined
from dataplane.targets.doca.lowering.nodes import Keep, Refuse
from dataplane.targets.doca.lowering.values import FLOW, Known

#: Statements, with each call and each turn of a loop's analysis counted anew.
_MOST_STEPS = 60_000
_VERDICT = re.compile(r"\b(forward|drop|to_controller|reply|flood|recirculate)\(")
_HOST_ALONE = (
    (is_eviction, "it removes an entry"),
    (is_scan, SCANS),
    (reparses, COPIES),
)
_OVER_UDP = "the tunnel has a UDP header"
_WITHOUT_METERS = "a meter would only approximate this bucket; --hardware-meters allows that"


def gives_verdict(node: ir.Node) -> TypeGuard[ir.Return]:
    """Whether it is a line of the NF's own that names one. A constant verdict is in no IR."""
    is_own = isinstance(node, ir.Return) and not node.at.in_library
    return is_own and bool(_VERDICT.search(node.at.text))  # type: ignore[attr-defined]


@dataclass
class _Call:
    site: Location
    results: list[ir.Var]
    exits: list[Point | None] = field(default_factory=list)
    #: For each loop: the points of its `continue` and of its `break` statements.
    loops: list[tuple[list[Point | None], list[Point | None]]] = field(default_factory=list)


class Specialiser(Effects):
    def __init__(self, facts: Facts, kind: Kind, *, has_meters: bool) -> None:
        super().__init__(facts, kind)
        self._has_meters, self._steps, self._is_reached = has_meters, 0, True
        self._calls: list[_Call] = []
        #: Each `return` of the NF's own code that was reached, and what lay on the way to it.
        self.returns: dict[Location, set[Obstacle | None]] = {}
        self.obstacles: set[Obstacle] = set()

    def resolver(self, run: ir.Function) -> ir.Function:
        parsed, at = frames.parsed_cells(self.kind), run.at
        body = [
            self.set_cell(c, Value.of(parsed[c.name]), at)
            for c in self.facts.cells
            if c.name in parsed and c is not self.facts.ingress
        ]
        port = Value(FLOW, ir.ReadCell(FIELDS["ingress"]))
        body.append(self.set_cell(self.facts.ingress, port, at))
        self.point.cells |= dict.fromkeys((*HEADER_FIELDS.values(), FIELDS["conforms"]), FLOW)
        verdict = ir.Var("verdict")
        self._calls.append(_Call(at, []))
        body += self._block([ir.Call(at, [verdict], run, []), ir.If(at, verdict, [], [])])
        self.gets_through = self._is_reached and not self.point.obstacle
        written = {
            node.cell
            for function in walk.reachable([ir.Function("", at, [], 0, body)])
            for node in walk.statements(function.body)
            if isinstance(node, ir.SetCell) and node.cell in FIELDS.values()
        }
        body += [Keep(at, [ir.ReadCell(cell) for cell in FIELDS.values() if cell in written])]
        return ir.Function(
            f"resolve_{self.kind.name}", at, [], 1, [*body, ir.Return(at, [verdict])]
        )

    def _block(self, block: ir.Block) -> ir.Block:
        written: ir.Block = []
        for node in block:
            if not self._is_reached:
                break
            was_open, self._steps = not self.point.obstacle, self._steps + 1
            site = self._calls[-1].site if node.at.in_library else Location(*node.at[:2])
            try:
                if self._steps > _MOST_STEPS:
                    self._is_reached = False
                    raise ObstacleError("the NF is too large to follow from here")
                made = self._statement(node, site)
            except ObstacleError as error:
                made = [self._refuse(site, str(error))]
            written += made * was_open
        return written

    def _refuse(self, site: Location, reason: str) -> Refuse:
        if not self.point.obstacle:
            self.point.obstacle = Obstacle(site, reason)
            self.obstacles.add(self.point.obstacle)
        return Refuse(site, reason)

    def _statement(self, node: ir.Stmt, site: Location) -> ir.Block:
        call = self._calls[-1]
        match node:
            case ir.Assign():
                return [
                    ir.Assign(node.at, [*node.targets], self._assign(node.targets, node.values))
                ]
            case ir.If():
                return self._branch(node, site)
            case ir.Loop():
                return self._loop(node)
            case ir.Call():
                return self._call(node, site)
            case ir.Return():
                return self._return(node, site)
            case ir.Break() | ir.Continue():
                return self._leave(call.loops[-1][isinstance(node, ir.Break)], type(node)(node.at))
        return self.effect(node, site)

    def _assign(self, targets: list[ir.Var], nodes: list[ir.Expr]) -> list[ir.Expr]:
        found = [*map(self.value, nodes)]
        self.point.variables |= {t: value.known for t, value in zip(targets, found, strict=True)}
        return [value.code for value in found]

    def _return(self, node: ir.Return, site: Location) -> ir.Block:
        call = self._calls[-1]
        refusals: ir.Block = []
        codes = self._assign(call.results, node.values)
        if gives_verdict(node):
            refusals = [r for value in node.values for r in self._check(self.value(value), site)]
            self.returns.setdefault(site, set()).add(self.point.obstacle)
        return refusals[:1] + self._leave(call.exits, ir.Return(node.at, codes))

    def _check(self, decision: Value, site: Location) -> ir.Block:
        if not decision.known.varying:
            return []
        return [self._refuse(site, f"a decision depends on {decision.known.source}")]

    def _leave(self, points: list[Point | None], jump: ir.Stmt) -> ir.Block:
        points.append(self.point)
        self._is_reached = False
        return [jump]

    def _from(self, point: Point, block: ir.Block) -> tuple[ir.Block, Point | None]:
        self.point, self._is_reached = point.copy(), True
        return self._block(block), self.point if self._is_reached else None

    def _go_on_from(self, points: list[Point | None]) -> None:
        point = joined(points)
        self.point, self._is_reached = point or self.point.copy(), point is not None

    def _branch(self, node: ir.If, site: Location) -> ir.Block:
        condition = self.value(node.condition)
        if condition.known.fixed is not None:
            return self._block(node.if_true if condition.known.fixed else node.if_false)
        refusal, before = self._check(condition, site), self.point
        (if_true, after_true), (if_false, after_false) = (
            self._from(before, b) for b in walk.blocks(node)
        )
        self._go_on_from([after_true, after_false])
        return refusal or [ir.If(node.at, condition.code, if_true, if_false)]

    def _loop(self, node: ir.Loop) -> ir.Block:
        top, loops = self.point.copy(), self._calls[-1].loops
        top.variables[node.counter] = FLOW
        while True:
            loops.append(([], []))
            body, end = self._from(top, node.body)
            continues, breaks = loops.pop()
            again = joined([top, end, *continues])
            assert again is not None
            if again == top:
                self._go_on_from([end, *continues, *breaks] if node.steps else [top])
                return [ir.Loop(node.at, node.counter, node.steps, body)]
            top = again

    def _call(self, node: ir.Call, site: Location) -> ir.Block:
        function, callers = node.function, self.point.variables
        for is_for_the_host, reason in _HOST_ALONE:
            if is_for_the_host(function):
                callers |= dict.fromkeys(node.targets, FLOW)
                raise ObstacleError(reason)
        if function.policing and any(isinstance(s, ir.WriteEntry) for s in function.body):
            if self._has_meters:
                return self.police(node)
            callers |= dict.fromkeys(node.targets, FLOW)
            raise ObstacleError(_WITHOUT_METERS)
        arguments = [*map(self.value, node.arguments)]
        wraps = function.at.in_library and function.name == "encapsulate"
        guards = self._without_udp(node, arguments, site) if wraps else []
        self.point.variables = {
            p: a.known for p, a in zip(function.parameters, arguments, strict=True)
        }
        call = _Call(site, [ir.Var("result") for _ in range(function.result_count)])
        was_wrapping = self.is_wrapping
        self.is_wrapping |= wraps
        self._calls.append(call)
        body = self._block(function.body)
        self._calls.pop()
        self.is_wrapping = was_wrapping
        self._go_on_from(call.exits)
        results = [self.point.variables.get(result, Known(0)) for result in call.results]
        self.point.variables = callers | dict(zip(node.targets, results, strict=False))
        if not walk.ends(body):
            body.append(ir.Return(function.at, [ir.Const(0) for _ in results]))
        name = f"{self.kind.name}.{function.name}"
        made = ir.Function(name, function.at, [*function.parameters], function.result_count, body)
        return [*guards, ir.Call(node.at, [*node.targets], made, [a.code for a in arguments])]

    def _without_udp(self, node: ir.Call, arguments: list[Value], site: Location) -> ir.Block:
        """If flows differ in whether their tunnel has UDP, refuse those whose tunnel has."""
        for number, parameter in enumerate(node.function.parameters):
            has_udp, is_flag = arguments[number], node.arguments[number].bounds == (0, 1)
            if parameter.hint == "udp" and is_flag and has_udp.known == FLOW:
                arguments[number] = Value.of(Known(0))
                self.obstacles.add(Obstacle(site, _OVER_UDP))
                return [ir.If(node.at, has_udp.code, [Refuse(site, _OVER_UDP)], [])]
        return []
