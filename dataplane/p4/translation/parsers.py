"""Parsers. Each state is a method that returns the next. They are tried in the graph's order."""

from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from lark import Tree

from dataplane.errors import did_you_mean
from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import declarations, expressions, keysets, packets, statements
from dataplane.p4.translation.context import Context, Frame
from dataplane.p4.translation.types import Stack
from dataplane.p4.translation.values import Instance, Place

#: The turns of a cycle of states that fills no stack, after which the error is `ParserTimeout`.
MOST_TURNS = 256
_ENDS = {"accept": "ACCEPT", "reject": "REJECT"}


@dataclass
class _State:
    node: Node
    constant: str = ""
    method: str = ""
    following: list[str] = field(default_factory=list)
    #: The size of the stack that it fills, if any.
    stack: int = 0


def write_parser(cx: Context, members: list[Node]) -> None:
    states: dict[str, _State] = {}
    for member in members:
        if member.data != "state":
            declarations.declare(cx, member)
        elif (name := str(member.children[0])) in states or name in _ENDS:
            cx.move_to(member)
            cx.refuse(f"there is a state `{name}` already")
        else:
            states[name] = _State(member)
    if "start" not in states:
        cx.refuse("a parser needs a state `start`")
    at, pending = cx.at, [_constant(cx, states, "start") and "start"]
    for name in pending:
        _write_state(cx, states, name)
        pending += (each for each in dict.fromkeys(states[name].following) if each not in pending)
    cx.at = at
    state = cx.local("state", states["start"].constant)
    for cycle in _components({name: states[name].following for name in pending}):
        _dispatch(cx, state, {name: states[name] for name in cycle})
    cx.emit(f"return {state}")


def _constant(cx: Context, states: dict[str, _State], name: str) -> str:
    if name in _ENDS:
        return _ENDS[name]
    if name not in states:
        cx.refuse(f"there is no state `{name}`", did_you_mean(name, [*states, *_ENDS]))
    if not states[name].constant:
        states[name].constant = cx.global_names(name.upper())
        cx.constants[states[name].constant] = len(cx.constants) + len(_ENDS)
    return states[name].constant


def _write_state(cx: Context, states: dict[str, _State], name: str) -> None:
    state = states[name]
    *body, transition = state.node.children[1:]
    state.method = cx.attribute_names(name)

    def go(following: Any) -> None:
        cx.move_to(following)
        cx.emit(f"return {_constant(cx, states, str(following))}")
        state.following += [str(following)] * (following not in _ENDS)

    cx.move_to(state.node)
    with cx.within(cx.scope), cx.method(Frame("parser", state.method), returns="int"):
        for statement in body:
            cx.extracted_stack = 0
            statements.execute(cx, statement)
            is_sure = statement.data == "invocation"
            state.stack = max(state.stack, cx.extracted_stack * is_sure)
        if transition is None:
            cx.emit("return REJECT")
        elif isinstance(select := transition.children[0], Tree):
            _select(cx, select, go)
        else:
            go(select)


def _select(cx: Context, node: Node, go: Any) -> None:
    subjects = keysets.subjects(cx, node.children[0].children)
    for case in node.children[1:]:
        holds = keysets.matches(cx, subjects, case.children[0])
        if holds.constant:
            go(case.children[1])
            return
        with cx.block(f"if {holds.code}"):
            go(case.children[1])
    cx.move_to(node)
    cx.emit(f"phv.fail({cx.errors['NoMatch']})")
    cx.emit("return REJECT")


def _components(graph: dict[str, list[str]]) -> list[list[str]]:
    """The strongly connected ones, each before those that it leads to."""
    reach: dict[str, set[str]] = {}
    for name in graph:
        reach[name] = seen = {name}
        pending = [name]
        for each in pending:
            pending += (new := [other for other in dict.fromkeys(graph[each]) if other not in seen])
            seen.update(new)
    components: dict[frozenset[str], list[str]] = {}
    for name in sorted(graph, key=lambda name: -len(reach[name])):
        components.setdefault(frozenset(reach[name]), []).append(name)
    return [*components.values()]


def _dispatch(cx: Context, state: str, cycle: dict[str, _State]) -> None:
    def try_each() -> None:
        for each in cycle.values():
            with cx.block(f"if {state} == {each.constant}"):
                cx.emit(f"{state} = self.{each.method}(phv)")

    if not any(name in cycle for each in cycle.values() for name in each.following):
        try_each()
        return
    is_inside = " or ".join(f"{state} == {each.constant}" for each in cycle.values())
    with cx.block(f"for _ in range({_turns(cycle)})"):
        try_each()
        with cx.block(f"if not ({is_inside})"):
            cx.emit("break")
    with cx.block(f"if {is_inside}"):
        cx.emit(f"phv.fail({cx.errors['ParserTimeout']})")
        cx.emit("return REJECT")


def _turns(cycle: dict[str, _State]) -> int:
    """If every way round fills a stack, it ends once they are full."""
    others = {name: each.following for name, each in cycle.items() if not each.stack}
    try:
        TopologicalSorter({name: others.keys() & others[name] for name in others}).prepare()
    except CycleError:
        return MOST_TURNS
    nodes = (node for each in cycle.values() for node in each.node.find_data("member"))
    if any(node.children[1] == "pop_front" for node in nodes):
        return MOST_TURNS
    return min((sum(each.stack for each in cycle.values()) + 1) * (len(others) + 1), 4096)


def extract_next(cx: Context, function: Node, given: list[Node]) -> Any:
    """`packet.extract(stack.next)`, or of `stack.next.member`. NotImplemented for other calls."""
    callee = function.children[0] if function.data == "specialised" else function
    if callee.data != "member" or callee.children[1] != "extract" or len(given) not in (1, 2):
        return NotImplemented
    path = [given[0]]
    while (
        path[-1].data == "member"
        and len(path) < 3
        and "next" not in (n.children[1] for n in path[:-1])
    ):
        path.append(path[-1].children[0])
    if len(path) < 2 or path[-2].children[1] != "next":
        return NotImplemented
    packet, stack = expressions.evaluate(cx, callee.children[0]), expressions.evaluate(cx, path[-1])
    is_packet = isinstance(packet, Instance) and packet.type.name == "packet_in"
    if not (is_packet and isinstance(stack, Place) and isinstance(stack.type, Stack)):
        return NotImplemented
    packets.extract_next(cx, stack, str(path[0].children[1]) if len(path) == 3 else "", given[1:])
    cx.extracted_stack = stack.type.size
    return None
