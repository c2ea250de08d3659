"""P4's tables, action profiles and value sets, on the language's own tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dataplane.errors import LateenError
from dataplane.language.bits import u32, u64
from dataplane.language.records import Record
from dataplane.language.state import actions, counters, table
from dataplane.language.state.base import MAX_ENTRIES
from dataplane.language.state.prefixes import PrefixTable
from dataplane.language.state.register import Register
from dataplane.language.state.ternary import TernaryTable
from dataplane.language.v1model.externs import Counter, Meter
from dataplane.language.v1model.hashing import Data, Hash
from dataplane.language.v1model.lists import Lists
from dataplane.language.v1model.names import Field, Named, identifier, record_of
from dataplane.language.v1model.phv import Phv

MAX_GROUP_SIZE = 4096
#: For each key field, a range's ends, or else a value and its mask.
Match = tuple[tuple[int, int], ...]


class Action(Named):
    def __init__(self, name: str, parameters: Sequence[Field] = (), **naming: Any) -> None:
        super().__init__(name, **naming)
        self.parameters = parameters

    def __call__(self, *arguments: int) -> "Call":
        return Call(self, arguments)


class Call(NamedTuple):
    action: Action
    arguments: tuple[int, ...]


class Indirect(Record):
    """A member of an action profile, or a group of them."""

    number: u64
    is_group: bool


class Entry(NamedTuple):
    match: Match
    action: Call | Indirect | None = None
    #: The highest wins. It is 0 in a table that has none.
    priority: int = 0
    is_const: bool = False


class ActionProfile(Named):
    """With an `algorithm` it is a selector. Its first table gives it its actions."""

    def __init__(
        self, name: str, size: int, algorithm: str = "", max_group_size: int = 0, **naming: Any
    ) -> None:
        super().__init__(name, **naming)
        self.size, self.is_selector = size, bool(algorithm)
        self.max_group_size = max_group_size
        self.actions: Sequence[Action] = ()
        if algorithm:
            self._hash, room = Hash(algorithm), min(max(16 * size, MAX_GROUP_SIZE), MAX_ENTRIES)
            self.groups = Lists(Indirect, room, min(max_group_size or room, MAX_GROUP_SIZE))

    def _serve(self, listed: Sequence[Action]) -> None:
        if not self.actions:
            self.actions, self._choice = listed, _choice_of(listed)
            self.members: table.Table[int, Any] = table.Table(u64, self._choice, size=self.size)
        elif list(self.actions) != list(listed):
            raise LateenError(f"the tables that share `{self.name}` must list the same actions")

    def _find(self, phv: Phv, entry: Any, selector: Data) -> Any:
        number = entry.number
        if self.is_selector and entry.is_group:
            count = self.groups.count(number)
            member = self.groups.at(number, self._hash.of(phv, selector) % max(count, 1))
            if member is None:
                return None
            number = member.number
        return self.members.lookup(number)


class Keyed(Named):
    """What is searched by fields with match kinds."""

    def _make_entries(self, keys: Sequence[Field], value: Any, size: int) -> None:
        self.keys, kinds = keys, [field.match for field in keys]
        self.has_priority = bool({"ternary", "range", "optional"} & {*kinds})
        self._key: Any = record_of("Key", keys)
        self.entries: Any = None
        if {*kinds} == {"exact"}:
            self.entries = table.Table(self._key, value, size=size)
        elif kinds == ["lpm"]:
            (self._key,) = self._key._fields.values()
            self.entries = PrefixTable(self._key, value, size=min(size, actions.MAX_WRITABLE_RULES))
        elif keys:
            ranges = [
                n for n, kind in zip(self._key._fields, kinds, strict=True) if kind == "range"
            ]
            room = min(size, actions.MAX_WRITABLE_RULES)
            self.entries = TernaryTable(self._key, value, size=room, ranges=ranges)


class ValueSet(Keyed):
    def __init__(self, name: str, keys: Sequence[Field], size: int, **naming: Any) -> None:
        super().__init__(name, **naming)
        self.size = size
        self._make_entries(keys, Record, size)

    def has(self, *key: int) -> bool:
        return self.entries.lookup(self._key(*key)) is not None


class Table(Keyed):
    """An entry's `slot`, counting from 1, is its index in the table's direct resources."""

    def __init__(
        self,
        name: str,
        keys: Sequence[Field],
        actions: Sequence[Action],
        default: Call,
        *,
        size: int = 1024,
        entries: Sequence[Entry] = (),
        const: Sequence[str] = (),
        scopes: Sequence[str] = (),
        profile: ActionProfile | None = None,
        counter: Counter | None = None,
        meter: Meter | None = None,
        has_timeouts: bool = False,
        **naming: Any,
    ) -> None:
        """`const` may have "default" and "entries". `scopes` has each action's, as in P4Info."""
        super().__init__(name, **naming)
        self.actions, self.scopes = actions, scopes or ["TABLE_AND_DEFAULT"] * len(actions)
        self.size, self.initial_default, self.initial, self.const = size, default, entries, const
        self.const_keys = {(each.match, each.priority) for each in entries if each.is_const}
        self.profile, self.counter, self.meter = profile, counter, meter
        if profile is not None:
            profile._serve(actions)
        self._choice = _choice_of(actions) if profile is None else profile._choice
        self._value: Any = self._choice if profile is None else Indirect
        self._has_slots = bool(counter or meter or has_timeouts)
        if self._has_slots:
            self._value = type(
                self._value.__name__, (self._value,), {"__annotations__": {"slot": u32}}
            )
        room = max(len(entries), 1) if "entries" in const else max(size, len(entries), 1)
        self._make_entries(keys, self._value, room)
        for resource in (counter, meter):
            if resource is not None:
                resource._make(room + 1)
        # Only counted, so that a NIC can do it. The control plane sees which counts stand still.
        self.hits = counters.Counter(room + 1) if has_timeouts else None
        self._default = self.stored(default)
        self.default = None if "default" in const else Register.of(self._choice, [self._default])

    def match(self, phv: Phv, *key: int, selector: Data = ()) -> tuple[bool, Any]:
        """Whether it was a hit, and the action. `choice` numbers the field with its arguments."""
        if self.meter is not None:
            phv.color = 0
        entry = None if self.entries is None else self.entries.lookup(self._key(*key))
        if entry is not None:
            if self._has_slots:
                self._use(phv, entry.slot)
            action = entry if self.profile is None else self.profile._find(phv, entry, selector)
            if action is not None:
                return True, self._copied(action)
        return False, self._default if self.default is None else self.default[0]

    def stored(self, call: Call) -> Any:
        number = self.actions.index(call.action)
        arguments = self._choice._actions[number](*call.arguments)
        return self._choice(**{"choice": number, f"action{number}": arguments})

    def _use(self, phv: Phv, slot: int) -> None:
        if self.counter is not None:
            self.counter.count(phv, slot)
        if self.meter is not None:
            phv.color = self.meter.execute(phv, slot)
        if self.hits is not None and slot < self.hits.size:
            self.hits.count(phv._packet, slot)

    def _copied(self, action: Any) -> Any:
        fields: tuple[Any, ...] = ()
        for name in self._choice._fields:
            fields = (*fields, getattr(action, name))
        return self._choice(*fields)


def _choice_of(listed: Sequence[Action]) -> Any:
    names: dict[str, Action] = {}
    for action in listed:
        names[identifier(action.name.rpartition(".")[2], names)] = action
    return actions.choice_of([record_of(n, a.parameters, actions.Action) for n, a in names.items()])
