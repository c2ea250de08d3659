"""A whole program: its declarations, and then the six blocks of `main`."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from dataplane.p4.syntax.parsing import Source
from dataplane.p4.translation import (
    actions,
    arguments,
    calls,
    declarations,
    expressions,
    module,
    naming,
    storage,
)
from dataplane.p4.translation.context import Context, Frame
from dataplane.p4.translation.module import Translation
from dataplane.p4.translation.types import Aggregate, Declared, Type
from dataplane.p4.translation.values import Instance, Place, Scope, Value

#: Each block's method, and its parameters' directions and what they are given.
_STAGES = {
    "parser": ("packet_in", "out hdr", "inout meta", "inout standard_metadata"),
    "verify_checksum": ("inout hdr", "inout meta"),
    "ingress": ("inout hdr", "inout meta", "inout standard_metadata"),
    "egress": ("inout hdr", "inout meta", "inout standard_metadata"),
    "compute_checksum": ("inout hdr", "inout meta"),
    "deparser": ("packet_out", "in hdr"),
}


def translate(path: Path) -> Translation:
    cx = Context(Source(path))
    try:
        return _translate(cx)
    except RecursionError:
        cx.refuse("this nests too deeply", "Split it up.")


def _translate(cx: Context) -> Translation:
    cx.scope = Scope(declarations.built_in_scope())
    cx.scope.program = cx.scope
    for node in cx.source.tree.children:
        declarations.declare(cx, node)
    main = cx.scope.find("main")
    if not isinstance(main, Instance) or main.node is None:
        cx.refuse("the program has no `main`", "End it with `V1Switch(...) main;`.")
    cx.move_to(main.node)
    if main.type.name != "V1Switch" or len(main.arguments) != len(_STAGES):
        cx.unsupported(f"the architecture of `{main.type}`", "Use v1model's V1Switch.")
    given = _parameters(cx, next(iter(main.arguments.values())))
    _gather_field_lists(cx, given["meta"])
    for (stage, expected), block in zip(_STAGES.items(), main.arguments.values(), strict=True):
        _write_stage(cx, stage, expected, block, given)
    _write_preserve(cx)
    for action in cx.called_actions:
        actions.attribute_of(cx, action, is_in_table=False)
    _describe_controller_headers(cx)
    return module.assemble(cx)


def _parameters(cx: Context, parser: Instance) -> dict[str, Value]:
    given: dict[str, Value] = {}
    for name in ("packet_in", "packet_out"):
        if not isinstance(kind := cx.scope.find(name), Declared):
            cx.refuse(f"`{name}` is not declared", "Include core.p4.")
        given[name] = Instance(kind, path=name)
    listed = arguments.parameters_of(parser.type.node.children[3])
    if len(listed) != len(_STAGES["parser"]):
        cx.refuse(f"`{parser.type}` does not have the parameters of v1model's Parser")
    with cx.within(parser.type.scope):
        for name, kind in zip(parser.type.parameters, parser.type.arguments, strict=False):
            cx.declare(name, kind)
        for name, each in zip(("hdr", "meta", "standard_metadata"), listed[1:], strict=True):
            kind = expressions.type_of(cx, each.node.children[1])
            if not isinstance(kind, Aggregate) or (kind.name == "standard_metadata_t") != (
                name == "standard_metadata"
            ):
                cx.refuse(f"`{each.name}` needs a struct for v1model's `{name}`, not {kind}")
            given[name] = Place(kind, f"phv.{name}")
            cx.variables |= {} if name == "standard_metadata" else {name: (kind, cx.at)}
    return given


def _write_stage(
    cx: Context, stage: str, expected: tuple[str, ...], block: Instance, given: dict[str, Value]
) -> None:
    cx.move_to(node := block.type.node)
    listed = arguments.parameters_of(node.children[3])
    directions = [each.rpartition(" ")[0] for each in expected]
    # Older programs only read their headers in the control that verifies checksums.
    pairs = zip_longest((each.direction for each in listed), directions)
    if any(own != wanted and (own, wanted) != ("in", "inout") for own, wanted in pairs):
        cx.refuse(
            f"as v1model's {stage}, `{block.type}` needs the parameters ({', '.join(expected)})"
        )
    for each, name in zip(listed, expected, strict=True):
        arguments.provide(cx, each, given[name.rpartition(" ")[2]])
    block = naming.named(cx, block, None, block.type.name)
    block.path = stage
    cx.stage, cx.is_conditional = stage, False
    if stage != "deparser":
        calls.apply_block(cx, block, listed, stage)
        return
    calls.apply_block(cx, block, listed, method := cx.attribute_names(block.name))
    is_empty = [line.text for line in cx.methods[-1][1:]] == ["pass"]
    del cx.methods[len(cx.methods) - is_empty :]
    with cx.method(Frame("control", stage)):
        for place in cx.emitted:
            if not place.code.startswith("phv.hdr"):
                declarations.reset(cx, place)
        if not is_empty:
            cx.emit(f"self.{method}(phv)")
        cx.emit(f"phv.emit({', '.join(place.code for place in cx.emitted)})")


def _gather_field_lists(cx: Context, place: Place) -> None:
    kind = place.type
    if isinstance(kind, Aggregate) and kind.scope and kind.kind == "struct":
        for name, node in kind.field_nodes().items():
            field = storage.field(cx, place, name)
            with cx.within(kind.scope):
                for number in naming.arguments_of(cx, node, "field_list") or ():
                    cx.field_lists.setdefault(expressions.known(cx, number), []).append(field)
            _gather_field_lists(cx, field)


def _write_preserve(cx: Context) -> None:
    if not cx.field_lists:
        return
    with cx.method(Frame("control", "preserve"), ["before: Any", "field_list: int"]):
        for number, places in cx.field_lists.items():
            with cx.block(f"if field_list == {number}"):
                for place in places:
                    storage.assign(
                        cx, place, Place(place.type, place.code.replace("phv", "before", 1))
                    )


def _describe_controller_headers(cx: Context) -> None:
    for kind in _declared_types(cx):
        if (
            isinstance(kind, Aggregate)
            and kind.node
            and (name := naming.text_in(cx, kind.node, "controller_header"))
        ):
            cx.move_to(kind.node)
            nodes = kind.field_nodes()
            fields = ", ".join(naming.field(cx, n, own, nodes[n]) for n, own in kind.fields.items())
            parts = ", ".join(
                [repr(name), f"[{fields}]", repr(kind.name), *naming.keywords(cx, kind.node)]
            )
            cx.attribute(("header", name), name, f"p4.ControllerHeader({parts})".__str__)


def _declared_types(cx: Context) -> Iterator[Type]:
    return (value for _, value in cx.scope.own.values() if isinstance(value, Type))
