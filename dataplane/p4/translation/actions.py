"""Actions as a controller sees them."""

from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import arguments, calls, expressions, naming
from dataplane.p4.translation.context import Context
from dataplane.p4.translation.types import Type
from dataplane.p4.translation.values import Routine


def parameters_of(cx: Context, action: Routine) -> list[tuple[str, Type, Node]]:
    """Those that an entry gives."""
    at, found = cx.at, []
    with cx.within(action.scope):
        for each in arguments.parameters_of(calls.parameters_in(action)):
            if not each.direction:
                name = naming.text_in(cx, each.node, "name") or each.name
                found.append((name, expressions.type_of(cx, each.node.children[1]), each.node))
    cx.at = at
    return found


def attribute_of(cx: Context, action: Routine, *, is_in_table: bool = True) -> str:
    """P4Info also lists one that a control only calls itself, but without its parameters."""

    def make() -> str:
        cx.move_to(action.node)
        cx.claim("action", action.name)
        with cx.within(action.scope):
            parameters = parameters_of(cx, action) if is_in_table else []
            fields = [naming.field(cx, *parameter) for parameter in parameters]
            parts = [repr(action.name), *[f"[{', '.join(fields)}]"] * bool(fields)]
            return f"p4.Action({', '.join(parts + naming.keywords(cx, action.node))})"

    return cx.attribute(("action", action.name, id(action.node)), f"action_{action.name}", make)
