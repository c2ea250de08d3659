"""An NF as pipes: one for each kind of frame, with what it matches and what it does."""

from typing import Any, NamedTuple

from dataplane.compiler import ir, walk
from dataplane.compiler.inlining import inline_small_functions
from dataplane.compiler.liveness import remove_unused
from dataplane.compiler.offload import COPIES
from dataplane.compiler.sources import Location
from dataplane.language.state.register import Register
from dataplane.targets.doca.lowering.frames import FIELDS, HEADER_FIELDS, KINDS, Kind, spans_of
from dataplane.targets.doca.lowering.knowledge import Facts, Obstacle
from dataplane.targets.doca.lowering.nodes import Police
from dataplane.targets.doca.lowering.specialiser import Specialiser, gives_verdict

#: In bytes: mlx5's jumbo tag.
WIDEST_MATCH = 44


class Pipe(NamedTuple):
    kind: Kind
    resolver: ir.Function
    #: Fields, by their names. All that the NF rewrites is matched too.
    matches: list[str]
    rewrites: list[str]
    polices: bool
    in_bytes: bool
    wraps: bool
    #: The longest datagram that it takes.
    longest: int

    @property
    def width(self) -> int:
        """The bytes that it matches."""
        matched = {HEADER_FIELDS[name] for name in self.matches}
        return sum(span.width for span in spans_of(self.kind) if span.content in matched) // 8


class Path(NamedTuple):
    """To one verdict of the NF's own code."""

    at: Location
    #: The kinds of frame for which the switch can take it.
    kinds: list[str]
    #: If there are none: why, unless only other frames come here.
    obstacle: Obstacle | None


class Pipeline:
    """Make it before the soft target's code is generated, which changes the program."""

    def __init__(
        self, program: ir.Program, *, has_meters: bool = False, is_routed: bool = False
    ) -> None:
        self.program, facts = program, Facts(program)
        self._followed = [Specialiser(facts, kind, has_meters=has_meters) for kind in KINDS]
        pipes = [
            pipe for each in self._followed if (pipe := _pipe_of(each, program.run, is_routed))
        ]
        self.pipes = [pipe for pipe in pipes if pipe.width <= WIDEST_MATCH]
        self.too_wide = [pipe for pipe in pipes if pipe.width > WIDEST_MATCH]
        nodes = [node for pipe in self.pipes for node in _nodes_of(pipe.resolver)]
        used = {node.state for node in nodes if hasattr(node, "state")}
        self.tables: list[ir.Table] = [table for table in program.tables if table in used]
        self.registers: list[Register[Any]] = [
            state
            for state in program.states.values()
            if isinstance(state, Register) and state in used
        ]
        self.filled = {table for table in self.tables if table in facts.changed}
        self.paths_of_state = facts.paths
        self._written = {
            node.state for node in _nodes_of(*program.roots) if isinstance(node, ir.WriteEntry)
        }
        self.reads_port = any(
            isinstance(node, ir.ReadCell) and node.cell is facts.ingress
            for node in _nodes_of(program.run)
        )
        verdicts = filter(gives_verdict, _nodes_of(program.run))
        self._verdicts = sorted({Location(*node.at[:2]) for node in verdicts})

    def is_written(self, table: ir.Table) -> bool:
        return table in self._written

    @property
    def families(self) -> tuple[str, ...]:
        """Those of which the switch takes some frames, by the planner's names."""
        return tuple(sorted({f"ipv{pipe.kind.version}" for pipe in self.pipes}))

    @property
    def obstacles(self) -> list[Obstacle]:
        found = {one for each in self._followed for one in each.obstacles if one.reason != COPIES}
        return sorted(found | {Obstacle(at, COPIES) for at in self.program.copied_at})

    @property
    def paths(self) -> list[Path]:
        paths, kinds = [], {pipe.kind for pipe in self.pipes}
        for at in self._verdicts:
            ways = {each.kind: each.returns.get(at, set()) for each in self._followed}
            taken = [kind.name for kind, way in ways.items() if None in way and kind in kinds]
            obstacles = [obstacle for way in ways.values() for obstacle in way if obstacle]
            paths.append(Path(at, taken, None if taken else min(obstacles, default=None)))
        return paths


def _pipe_of(specialiser: Specialiser, run: ir.Function, is_routed: bool) -> Pipe | None:
    """None if no packet of its kind gets through."""
    resolver = specialiser.resolver(run)
    if not specialiser.gets_through:
        return None
    remove_unused([resolver])
    inline_small_functions([resolver])
    nodes = _nodes_of(resolver)
    written = {node.cell for node in nodes if isinstance(node, ir.SetCell)}
    read = {node.cell for node in nodes if isinstance(node, ir.ReadCell)}
    wraps = FIELDS["tunnel"] in written
    matched, macs = read | written, {FIELDS["dst_mac"], FIELDS["src_mac"]}
    if is_routed:
        is_ipv4 = specialiser.kind.version == 4
        ttl = FIELDS["ipv4_ttl" if is_ipv4 else "ipv6_hops"]
        matched |= {ttl, FIELDS["ipv4_dst" if is_ipv4 else "ipv6_dst_low"]}
        written |= {ttl, *macs}
    elif wraps:
        # The switch puts a new Ethernet header on what it wraps.
        matched |= macs
    units = [node.in_bytes for node in nodes if isinstance(node, Police)]
    fields = _names_of(matched), _names_of(written)
    return Pipe(
        specialiser.kind, resolver, *fields, bool(units), any(units), wraps, specialiser.longest
    )


def _names_of(cells: set[ir.Cell]) -> list[str]:
    """An IPv6 address is matched or rewritten whole."""
    wholes = {_whole(name) for name, cell in HEADER_FIELDS.items() if cell in cells}
    return [name for name in HEADER_FIELDS if _whole(name) in wholes]


def _whole(name: str) -> str:
    return name.removesuffix("_high").removesuffix("_low")


def _nodes_of(*roots: ir.Function) -> list[ir.Node]:
    return [node for function in walk.reachable([*roots]) for node in walk.nodes(function.body)]
