"""What a resolver makes of the NF's writes, to the packet and to state."""

from dataplane.compiler import ir
from dataplane.compiler.offload import COPIES
from dataplane.compiler.sources import Location
from dataplane.language.layout import Leaf
from dataplane.targets.doca.lowering import frames
from dataplane.targets.doca.lowering.frames import FIELDS, IP_START, Span
from dataplane.targets.doca.lowering.knowledge import Evaluator, Value
from dataplane.targets.doca.lowering.nodes import Count, Police, Refuse
from dataplane.targets.doca.lowering.values import FLOW, Known

#: The switch keeps checksums right as the language does for writes through these.
_STANDARD = ("ethernet", "ipv4", "ipv6", "ports", "tcp", "udp")
_TUNNELS = {20: 4, 40: 6}
_HOST_ALONE = {
    ir.Copy: COPIES,
    ir.Insert: "it creates an entry",
    ir.Remove: "it removes an entry",
    ir.SetIdle: "it changes an entry's idle time",
}
CHANGES_AN_ENTRY = "the entry would change"


class ObstacleError(Exception):
    """Its text says why the switch cannot do a statement."""


def steady(value: Value, role: str) -> ir.Expr:
    if value.known.varying:
        raise ObstacleError(f"{role} depends on {value.known.source}")
    return value.code


class Effects(Evaluator):
    #: Whether the library is writing a tunnel's header.
    is_wrapping = False

    def effect(self, node: ir.Stmt, site: Location) -> ir.Block:
        """Raises `ObstacleError`."""
        match node:
            case ir.SetCell() if node.cell.name.endswith("_delta"):
                # Checksums are the switch's own work.
                return []
            case ir.SetCell():
                return [self.set_cell(node.cell, self.value(node.value), node.at)]
            case ir.Lookup():
                self.point.variables[node.targets[0]] = FLOW
                key = [steady(self.value(leaf), "the key") for leaf in node.key]
                return [ir.Lookup(node.at, node.targets, node.state, node.side, key, node.refresh)]
            case ir.WriteHeader():
                return self._write_header(node)
            case ir.WriteEntry():
                return [
                    s
                    for pair in zip(node.leaves, node.values, strict=True)
                    for s in self._write_leaf(node, *pair, site)
                ]
            case ir.WriteRegister() if node.state in self.facts.counters:
                pairs = zip(node.state._layout.leaves, node.values, strict=True)
                return [self._count(node, node.index, *pair) for pair in pairs]
            case ir.WriteRegister():
                raise ObstacleError(
                    f"it changes `{self.facts.paths[node.state]}`, which packets read too"
                )
            case ir.Resize() if not isinstance(node, ir.Copy):
                return self._resize(node)
        self.point.variables |= dict.fromkeys(getattr(node, "targets", ()), FLOW)
        raise ObstacleError(_HOST_ALONE[type(node)])

    def set_cell(self, cell: ir.Cell, value: Value, at: Location) -> ir.Stmt:
        self.point.cells[cell] = value.known
        return ir.SetCell(at, cell, value.code)

    def police(self, call: ir.Call) -> ir.Block:
        """In place of `TokenBucket.take`. The driver resolves once for each answer."""
        assert call.function.policing is not None
        per_second, burst, cost = call.function.policing
        arguments = {
            p.hint: self.value(a)
            for p, a in zip(call.function.parameters, call.arguments, strict=True)
        }
        length = arguments["cost"].known.length if "cost" in arguments else None
        self.point.variables |= dict.fromkeys(call.targets, FLOW)
        if cost != 1 and length is None:
            raise ObstacleError("a meter counts packets or their bytes, and this cost is neither")
        police = Police(
            call.at, steady(arguments["self"], "the entry"), per_second, burst, cost != 1
        )
        answer = [ir.ReadCell(FIELDS["conforms"]) for _ in call.targets]
        return [police, ir.Assign(call.at, [*call.targets], [*answer])]

    def _write_leaf(
        self, node: ir.WriteEntry, leaf: Leaf, written: ir.Expr, site: Location
    ) -> ir.Block:
        if (node.state, leaf) in self.facts.counted:
            if (node, leaf) not in self.facts.increments.writes:
                raise ObstacleError("it sets a count that other packets add to")
            return [self._count(node, node.entry, leaf, written)]
        entry = steady(self.value(node.entry), "the entry")
        value = self.combine("&", self.value(written), (1 << leaf.width) - 1, node.at)
        new = steady(value, "what it stores in the entry")
        changes = ir.Compare("!=", new, ir.ReadEntry(node.state, entry, leaf), node.at)
        return [ir.If(node.at, changes, [Refuse(site, CHANGES_AN_ENTRY)], [])]

    def _count(
        self, node: ir.WriteEntry | ir.WriteRegister, place: ir.Expr, leaf: Leaf, written: ir.Expr
    ) -> Count:
        where, amount = steady(self.value(place), "what it counts in"), self.value(written)
        if (length := amount.known.length) and length.is_frames:
            return Count(node.at, node.state, where, leaf, ir.Const(length.plus), adds_bytes=True)
        for_each = steady(
            amount, "the switch counts packets and their frames' bytes, and this count"
        )
        return Count(node.at, node.state, where, leaf, for_each, adds_bytes=False)

    def _resize(self, node: ir.Resize) -> ir.Block:
        offset, change = (self.value(each).known.fixed for each in (node.offset, node.change))
        self.point.variables |= dict.fromkeys(node.targets, Known(1))
        is_first = self.cell(FIELDS["tunnel"]).known == Known(0)
        if not (self.is_wrapping and is_first and offset == IP_START and change in _TUNNELS):
            raise ObstacleError("it changes the packet's length, other than by one IP-in-IP header")
        grown = [
            self.set_cell(cell, self.combine("+", self.cell(cell), change, node.at), node.at)
            for cell in (node.length, node.captured_length)
        ]
        tunnel = self.set_cell(FIELDS["tunnel"], Value.of(Known(_TUNNELS[change])), node.at)
        return [
            *grown,
            tunnel,
            ir.Assign(node.at, [*node.targets], [ir.Const(1) for _ in node.targets]),
        ]

    def _write_header(self, node: ir.WriteHeader) -> ir.Block:
        offset = self.offset_of(node.header, node.start, node.size)
        if offset is None:
            return []
        if isinstance(offset, Known):
            raise ObstacleError(f"it writes to {offset.source}")
        tunnel = self.cell(FIELDS["tunnel"]).known.fixed
        if self.is_wrapping:
            spans = frames.tunnel_spans(tunnel) if tunnel else []
        elif offset + node.size > 12 and (tunnel != 0 or node.header.name not in _STANDARD):
            raise ObstacleError("it writes bytes that are no standard header's field")
        else:
            spans = self.spans
        first, end, value = 8 * offset, 8 * (offset + node.size), self.value(node.value)
        touched = [span for span in spans if span.first < end and first < span.first + span.width]
        # Every piece is taken from the value before any field, which it may read, changes.
        pieces = [self._piece(span, first, end, value, node.at) for span in touched]
        block: ir.Block = []
        held = [ir.Var("field") for _ in pieces]
        block.append(ir.Assign(node.at, held, [piece.code for piece in pieces]))
        for span, piece, variable in zip(touched, pieces, held, strict=True):
            if isinstance(span.content, ir.Cell):
                steady(piece, "what it writes")
                block.append(self.set_cell(span.content, Value.of(piece.known, variable), node.at))
            elif not self.is_wrapping and piece.known != Known(span.content):  # type: ignore[arg-type]
                what = span.content if isinstance(span.content, str) else "the frame's kind"
                raise ObstacleError(f"the switch cannot rewrite {what}")
        return block

    def _piece(self, span: Span, first: int, end: int, value: Value, at: Location) -> Value:
        """The whole span's new content."""
        low, high = max(first, span.first), min(end, span.first + span.width)
        mask, shift = (1 << high - low) - 1, span.first + span.width - high
        piece = self.combine("&", self.combine(">>", value, end - high, at), mask, at)
        piece = self.combine("<<", piece, shift, at)
        if high - low == span.width or not isinstance(span.content, ir.Cell):
            return piece
        kept = self.combine("&", self.cell(span.content), ir.WORD & ~(mask << shift), at)
        return self.combine("|", kept, piece, at)
