"""Tables: their description in `__init__`, and a method that looks up and runs an action."""

from typing import Any

from dataplane.language.v1model.names import Field, attribute_names
from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import (
    actions,
    arguments,
    calls,
    expressions,
    externs,
    keysets,
    naming,
    scalars,
    storage,
)
from dataplane.p4.translation.context import Context, Frame
from dataplane.p4.translation.types import BOOL, INT, Type
from dataplane.p4.translation.values import Applied, Instance, Listed, Routine, Table

MAX_ACTIONS = 200
_MATCH_KINDS = ("exact", "lpm", "ternary", "range", "optional", "selector")
_RESOURCES = {
    "implementation": ("profile", ("action_profile", "action_selector")),
    "counters": ("counter", ("direct_counter",)),
    "meters": ("meter", ("direct_meter",)),
}
_PROPERTIES = (
    "key",
    "actions",
    "entries",
    "default_action",
    "size",
    "support_timeout",
    "largest_priority_wins",
    "priority_delta",
    *_RESOURCES,
)


def apply(cx: Context, table: Table) -> Applied:
    if cx.frame.kind != "control":
        cx.refuse("a table can only be applied in the `apply` block of a control")
    cx.is_conditional = True
    if not table.method:
        at, frame = cx.at, Frame("table", cx.attribute_names(f"apply_{table.name}"))
        cx.move_to(table.node)
        with cx.within(table.scope), cx.method(frame, returns="tuple[bool, int]"):
            _Writer(cx, table).write()
        table.method, table.may_exit, cx.at = frame.name, frame.may_exit, at
    applied = Applied(table, cx.frame.names("hit"), cx.frame.names("action_run"))
    cx.emit(f"{applied.hit}, {applied.choice} = self.{table.method}(phv)")
    calls.follow_exit(cx, table.may_exit)
    return applied


class _Writer:
    def __init__(self, cx: Context, table: Table) -> None:
        self._cx, self._table = cx, table
        self._properties: dict[str, Node] = {}
        for node in table.node.children[1:]:
            cx.move_to(node)
            name = (
                str(node.children[1])
                if node.data == "property"
                else str(node.data).replace("keys", "key")
            )
            if name in self._properties:
                cx.refuse(f"the table has `{name}` twice")
            if name not in _PROPERTIES:
                cx.unsupported(f"the table property `{name}`")
            self._properties[name] = node
        if "actions" not in self._properties:
            cx.refuse("a table needs its `actions`")
        #: Of each action: the arguments in the list, and its scope in P4Info.
        self._listed: list[tuple[list[Node], str]] = []
        self._fields: list[str] = []
        self._keys: list[tuple[Type, str]] = []

    def write(self) -> None:
        cx, table = self._cx, self._table
        key = self._key()
        self._list_actions()
        cx.move_to(table.node)
        attribute = cx.attribute((table.scope.path, id(table.node)), table.name, self._describe)
        hit, action = cx.frame.names("hit"), cx.frame.names("action")
        cx.emit(f"{hit}, {action} = {attribute}.match({', '.join(['phv', *key])})")
        for number, (routine, (given, _)) in enumerate(
            zip(table.actions, self._listed, strict=True)
        ):
            with cx.block(f"{'elif' if number else 'if'} {action}.choice == {number}"):
                parameters = actions.parameters_of(cx, routine)
                names = attribute_names(Field(name, 0) for name, _, _ in parameters)
                data = [
                    scalars.from_field(cx, kind, f"{action}.action{number}.{name}")
                    for name, (_, kind, _) in zip(names, parameters, strict=True)
                ]
                calls.invoke(cx, routine, given, data=data)
        cx.emit(f"return {hit}, {action}.choice")

    def _key(self) -> list[str]:
        cx, elements = (
            self._cx,
            self._properties["key"].children if "key" in self._properties else [],
        )
        values = expressions.in_order(cx, [each.children[0] for each in elements])
        codes, selected = [], []
        for node, given in zip(elements, values, strict=True):
            cx.move_to(node)
            value, match = storage.scalar(cx, given), str(node.children[1])
            if match not in _MATCH_KINDS:
                cx.unsupported(f"the match kind `{match}`")
            if match == "selector":
                selected.append(value)
                continue
            name = naming.text_in(cx, node, "name") or naming.key_name(cx, node.children[0])
            self._fields.append(naming.field(cx, name, value.type, node, match))
            self._keys.append((value.type, match))
            codes.append(scalars.to_field(cx, value))
        if [match for _, match in self._keys].count("lpm") > 1:
            cx.refuse("a table has at most one `lpm` key")
        return codes + [f"selector={externs.data_of(cx, Listed(tuple(selected)))}"] * bool(selected)

    def _action(self, node: Node) -> tuple[Routine, list[Node]]:
        function, *given = node.children if node.data == "call" else [node]
        routine = expressions.evaluate(self._cx, function)
        if not isinstance(routine, Routine) or routine.node.data != "action":
            self._cx.refuse(f"`{self._cx.source.text_of(function)[:60]}` is not an action")
        return routine, given

    def _list_actions(self) -> None:
        cx, routines = self._cx, self._table.actions
        for node in self._properties["actions"].children:
            routine, given = self._action(node.children[0])
            listed = arguments.parameters_of(calls.parameters_in(routine))
            directed = [each.name for each in listed if each.direction]
            names = [each.children[0] for each in given if each.data == "named"]
            if (
                routine in routines
                or len(given) != len(directed)
                or not set(names) <= set(directed)
            ):
                cx.refuse(
                    "a table lists each action once, with its parameters that have a direction"
                )
            if directed != [each.name for each in listed[: len(directed)]]:
                cx.refuse(
                    f"the parameters of `{routine.name}` that have a direction must come first"
                )
            only = (
                each for each in ("table", "default") if cx.source.annotation(node, f"{each}only")
            )
            routines.append(routine)
            self._listed.append(
                (given, next((f"{each.upper()}_ONLY" for each in only), "TABLE_AND_DEFAULT"))
            )
        if (
            "default_action" not in self._properties
            and (nothing := self._no_action()) not in routines
        ):
            routines.append(nothing)
            self._listed.append(([], "DEFAULT_ONLY"))
        if len(routines) > MAX_ACTIONS:
            cx.refuse(f"a table has at most {MAX_ACTIONS} actions")

    def _no_action(self) -> Routine:
        program = self._cx.scope.program
        if not isinstance(routine := program and program.find("NoAction"), Routine):
            self._cx.refuse("`NoAction` is not declared", "Include core.p4.")
        return routine

    def _constant_call(self, node: Node, forbidden: str) -> str:
        cx, (routine, given) = self._cx, self._action(node)
        if routine not in self._table.actions:
            cx.refuse(f"`{routine.name}` is not among the table's actions")
        bound, scope = self._listed[self._table.actions.index(routine)]
        if scope == forbidden:
            cx.refuse(f"`{routine.name}` is marked @{scope.lower().replace('_', '')}")
        listed = arguments.parameters_of(calls.parameters_in(routine))
        calls.overload(cx, [routine], given, routine.name)
        with cx.aside():
            arguments.evaluate(cx, listed, given)
            arguments.settle(cx, listed, [], (), routine.scope)
        values = (storage.scalar(cx, each.value) for each in listed[len(bound) :])
        numbers = (expressions.known(cx, scalars.as_bits(cx, value)) for value in values)
        return f"{actions.attribute_of(cx, routine)}({', '.join(map(scalars.literal, numbers))})"

    def _setting(self, name: str, kind: Type, usual: Any) -> Any:
        if name not in self._properties:
            return usual
        value = expressions.evaluate(self._cx, self._properties[name].children[2])
        return expressions.known(self._cx, storage.coerce(self._cx, value, kind))

    def _describe(self) -> str:
        cx, table, given = self._cx, self._table, self._properties
        listed = ", ".join(actions.attribute_of(cx, each) for each in table.actions)
        if "default_action" in given:
            default = self._constant_call(given["default_action"].children[2], "TABLE_ONLY")
        else:
            default = f"{actions.attribute_of(cx, self._no_action())}()"
        parts = [repr(table.name), f"[{', '.join(self._fields)}]", f"[{listed}]", default]
        if "size" in given:
            if not 0 <= (size := self._setting("size", INT, 0)) <= externs.MAX_ARRAY_SIZE:
                cx.refuse(f"a table has at most {externs.MAX_ARRAY_SIZE:,} entries")
            parts.append(f"size={size}")
        if "entries" in given:
            parts.append(f"entries=[{', '.join(self._entries(given['entries']))}]")
        constant = (
            name
            for name in ("default_action", "entries")
            if name in given and given[name].children[0]
        )
        if names := [name.removesuffix("_action") for name in constant]:
            parts.append(f"const={names}")
        if any(scope.endswith("_ONLY") for _, scope in self._listed):
            parts.append(f"scopes={[scope for _, scope in self._listed]}")
        parts += (self._resource(name) for name in _RESOURCES if name in given)
        parts += ["has_timeouts=True"] * self._setting("support_timeout", BOOL, False)
        cx.move_to(table.node)
        cx.claim("table", table.name)
        return f"p4.Table({', '.join(parts + naming.keywords(cx, table.node))})"

    def _resource(self, name: str) -> str:
        cx, node, (keyword, kinds) = self._cx, self._properties[name], _RESOURCES[name]
        instance = expressions.evaluate(cx, node.children[2])
        if not isinstance(instance, Instance) or instance.type.name not in kinds:
            cx.refuse(f"`{name}` takes {' or '.join(kinds)}")
        if not instance.path:
            instance = naming.named(cx, instance, node, f"{self._table.node.children[0]}_{name}")
            # p4c puts no control's name before this one.
            instance.name = (naming.text_in(cx, node, "name") or instance.name).lstrip(".")
            instance.path += f".{id(node)}"
        if (
            keyword != "profile"
            and cx.objects.setdefault(("owner", instance.path), self._table.name)
            != self._table.name
        ):
            cx.refuse(f"`{instance.name}` belongs to another table")
        return f"{keyword}={externs.attribute_of(cx, instance)}"

    def _entries(self, node: Node) -> list[str]:
        cx, entries = self._cx, node.children[1:]
        if entries and not self._keys:
            cx.refuse("a table without a key has no entries")
        if entries and "implementation" in self._properties:
            cx.unsupported("`entries` in a table with an `implementation`")
        has_priority = any(match in ("ternary", "range", "optional") for _, match in self._keys)
        codes = []
        for entry, priority in zip(entries, self._priorities(entries), strict=True):
            cx.move_to(entry)
            is_const, _, pattern, action = entry.children
            pairs = keysets.constant_match(cx, pattern, self._keys)
            match = "".join(f"({scalars.literal(a)}, {scalars.literal(b)}), " for a, b in pairs)
            parts = [f"({match.rstrip()})", self._constant_call(action, "DEFAULT_ONLY")]
            parts += [str(priority)] * has_priority + ["is_const=True"] * bool(is_const)
            codes.append(f"p4.Entry({', '.join(parts)})")
        return codes

    def _priorities(self, entries: list[Node]) -> list[int]:
        """As P4Runtime has them, where the highest wins."""
        cx, count = self._cx, len(entries)
        nodes = (each.children[1] for each in entries)
        given = [None if node is None else expressions.integer(cx, node) for node in nodes]
        if all(each is None for each in given):
            # p4c's own annotation is for bmv2, where the lowest wins.
            marked = (naming.number_in(cx, each, "priority") for each in entries)
            numbers = [-(place if own is None else own) for place, own in enumerate(marked, 1)]
        else:
            sign = 1 if self._setting("largest_priority_wins", BOOL, True) else -1
            delta, numbers = self._setting("priority_delta", INT, 1), []
            if given[0] is None:
                cx.refuse("if any entry has a priority, the first must have one")
            for own in given:
                numbers.append(numbers[-1] - delta if own is None else sign * own)
            if sign == 1 and all(0 < number < 1 << 31 for number in numbers):
                return numbers
        order = sorted(range(count), key=lambda place: -numbers[place])
        ranks = {place: count - rank for rank, place in enumerate(order)}
        return [ranks[place] for place in range(count)]
