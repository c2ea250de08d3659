"""`for`. The compiler needs a bound, so a loop that passes its own drops the packet."""

from collections.abc import Callable
from typing import Any

from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import (
    declarations,
    expressions,
    operators,
    scalars,
    statements,
    storage,
)
from dataplane.p4.translation.context import Context
from dataplane.p4.translation.types import INT, Bits, Stack
from dataplane.p4.translation.values import Listed, Scalar

#: The turns of a loop whose end is not a constant, and of any loop.
USUAL_TURNS, MOST_TURNS = 255, 4095


def write_loop(cx: Context, node: Node) -> None:
    if cx.frame.kind == "parser" or cx.stage == "deparser":
        cx.unsupported(f"`for` in a {'parser' if cx.frame.kind == 'parser' else 'deparser'}")
    parts: list[Any] = node.children
    with cx.within(cx.scope):
        (_for if node.data == "for" else _for_in)(cx, *parts)


def jump(cx: Context, word: str) -> None:
    if not cx.frame.loops:
        cx.refuse(f"`{word}` needs a loop")
    if word == "continue":
        cx.frame.loops[-1]()
    cx.emit(word)


def _for(cx: Context, first: Node, test: Node, steps: Node, body: Node) -> None:
    statements.execute_all(cx, first.children)
    scope = cx.scope

    def advance() -> None:
        with cx.within(scope):
            statements.execute_all(cx, steps.children)

    _repeat(cx, _turns(cx, test), lambda _: expressions.condition(cx, test), body, advance)


def _turns(cx: Context, test: Node) -> int:
    """For `i < 1000`, a thousand will do unless `i` grows by less than one a turn."""
    if test.data != "binary" or test.children[1] not in ("<", "<="):
        return USUAL_TURNS
    with cx.aside():
        end = (
            None
            if expressions.has_effects([test])
            else expressions.scalar(cx, test.children[2]).constant
        )
    return min(max(end + 1, USUAL_TURNS), MOST_TURNS) if isinstance(end, int) else USUAL_TURNS


def _for_in(cx: Context, declared: Node, name: str, items: Node, body: Node) -> None:
    kind = expressions.type_of(cx, declared)
    variable = declarations.new_variable(cx, name, kind, is_shared=True)
    if items.data == "range":
        ends = expressions.in_order(cx, items.children)
        low, high = (storage.pinned(cx, storage.coerce(cx, end, kind)) for end in ends)
        if not isinstance(kind, Bits) or kind.width > 64:
            cx.unsupported(f"a loop over a range of {kind}")
        is_known = None not in (low.constant, high.constant)
        count = scalars.number_of(high) - scalars.number_of(low) + 1 if is_known else USUAL_TURNS
        span = scalars.as_bits(cx, operators.binary(cx, "-", high, low))

        def take(turn: Scalar) -> Scalar:
            step = scalars.wrapped(cx, kind, turn.code)
            storage.assign(cx, variable, operators.binary(cx, "+", low, step))
            is_within = Scalar(turn.type, f"{turn.code} <= {scalars.grouped(span.code)}")
            return operators.all_of(cx, [operators.binary(cx, "<=", low, high), is_within])

    else:
        collection = storage.pinned(cx, expressions.evaluate(cx, items))
        if not (isinstance(collection, Listed) or isinstance(collection.type, Stack)):
            cx.refuse(f"a loop cannot run over {storage.describe(collection)}")
        count = len(elements := storage.parts(cx, collection))

        def take(turn: Scalar) -> Scalar:
            for place, element in enumerate(elements):
                with cx.block(f"if {turn.code} == {place}"):
                    storage.assign(cx, variable, element)
            return Scalar(turn.type, f"{turn.code} < {count}")

    cx.declare(name, variable)
    _repeat(cx, min(max(count, 0), MOST_TURNS), take, body, lambda: None)


def _repeat(
    cx: Context,
    turns: int,
    goes_on: Callable[[Scalar], Any],
    body: Node,
    advance: Callable[[], None],
) -> None:
    turn = cx.frame.names("turn")
    with cx.block(f"for {turn} in range({turns + 1})"):
        with cx.block(f"if not {scalars.grouped(goes_on(Scalar(INT, turn)).code)}"):
            cx.emit("break")
        with cx.block(f"if {turn} == {turns}"):
            cx.emit("phv.abort(p4.ENDLESS_LOOP)")
            cx.emit("break")
        cx.frame.loops.append(advance)
        with cx.within(cx.scope):
            statements.execute(cx, body)
        cx.frame.loops.pop()
        advance()
