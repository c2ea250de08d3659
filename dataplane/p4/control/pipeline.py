"""A P4 program's objects, and the rules for changing its tables, lists and meters."""

from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from dataplane.errors import LateenError, NoRoomError, NotFoundError, did_you_mean
from dataplane.language.records import Record, flatten, unflatten
from dataplane.language.state.counters import Count
from dataplane.language.state.meters import Limit, Limits, check_rates
from dataplane.language.state.prefixes import PrefixTable
from dataplane.language.state.ternary import TernaryTable
from dataplane.language.v1model.externs import Meter
from dataplane.language.v1model.lists import Head, Lists
from dataplane.language.v1model.names import Named
from dataplane.language.v1model.switch import V1Switch
from dataplane.language.v1model.tables import (
    ActionProfile,
    Call,
    Entry,
    Indirect,
    Keyed,
    Match,
    Table,
    ValueSet,
)
from dataplane.p4.control.storage import Key, Storage

Kind = TypeVar("Kind", bound=Named)
#: A meter's committed rate and burst, and then its peak ones.
Rates = tuple[int, int, int, int]
UNSET = Limits(is_set=False)


class ExistsError(LateenError):
    """What is inserted is there already."""


class ConstantError(LateenError):
    """The program does not let a controller change this."""


class InUseError(LateenError):
    """What is deleted is still referred to."""


def by_name(choices: Iterable[Kind], name: str, what: str) -> Kind:
    """Its full name, or an end of it that no other has."""
    listed = [*choices]
    found = [each for each in listed if each.name == name.lstrip(".")]
    found = found or [each for each in listed if each.name.endswith(f".{name}")]
    if not found:
        hint = did_you_mean(name, (each.name for each in listed))
        raise NotFoundError(f"there is no {what} `{name[:80]}`. {hint}")
    if len({each.name for each in found}) > 1:
        raise LateenError(f"`{name}` could be `{found[0].name}` or `{found[1].name}`")
    return found[0]


class Pipeline:
    def __init__(self, nf: V1Switch, storage: Storage) -> None:
        self.nf, self.storage = nf, storage
        self._free_slots: dict[Table, list[int]] = {}
        self._users: dict[ActionProfile, Tally[Indirect]] = {}

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [each for each in vars(self.nf).values() if isinstance(each, kind)]

    def commit(self) -> None:
        try:
            self.storage.commit()
        except LateenError:
            self._free_slots, self._users = {}, {}
            raise

    def entries(self, table: Table) -> Iterator[tuple[Entry, int]]:
        """Each with its slot."""
        stored = self.storage.items(table.entries) if table.keys else {}
        return (self._entry(table, key, value) for key, value in stored.items())

    def find(self, table: Table, entry: Entry) -> tuple[Entry, int] | None:
        """The one with its match and priority."""
        value = self.storage.get(table.entries, key := key_of(table, entry.match, entry.priority))
        return None if value is None else self._entry(table, key, value)

    def insert(self, table: Table, entry: Entry, *, is_initial: bool = False) -> int:
        if "entries" in table.const and not is_initial:
            raise ConstantError(f"the entries of `{table.name}` are constant")
        if self.find(table, entry):
            raise ExistsError(f"`{table.name}` has an entry with this key already")
        if self.storage.room_in(table.entries) <= 0:
            raise NoRoomError(f"`{table.name}` is full, with {table.entries.size:,} entries")
        self._check_action(table, entry.action, "DEFAULT_ONLY")
        self._store(table, entry, slot := self._take_slot(table) if table._has_slots else 0)
        return slot

    def modify(self, table: Table, entry: Entry) -> int:
        old, slot = self._changeable(table, entry)
        if entry.action is not None:
            self._check_action(table, entry.action, "DEFAULT_ONLY")
            self._use(table.profile, old.action, -1)
            self._store(table, entry, slot)
        return slot

    def delete(self, table: Table, entry: Entry) -> Entry:
        old, slot = self._changeable(table, entry)
        self._use(table.profile, old.action, -1)
        self.storage.put(table.entries, key_of(table, entry.match, entry.priority), None)
        if slot and table in self._free_slots:
            self._free_slots[table].append(slot)
        return old

    def default_of(self, table: Table) -> Call:
        if table.default is None:
            return table.initial_default
        return call_in(table, self.storage.get(table.default, (0,)))

    def set_default(self, table: Table, call: Call | None) -> None:
        """None restores the program's own."""
        if table.default is None:
            raise ConstantError(f"the default action of `{table.name}` is constant")
        if call and table.scopes[table.actions.index(call.action)] == "TABLE_ONLY":
            raise ConstantError(f"`{call.action.name}` cannot be a default action")
        self.storage.put(table.default, (0,), table.stored(call or table.initial_default))

    def table_of(self, profile: ActionProfile) -> Table:
        return next(table for table in self.all(Table) if table.profile is profile)

    def put_member(self, profile: ActionProfile, number: int, call: Call | None) -> None:
        """None deletes it."""
        is_new = self.storage.get(profile.members, (number,)) is None
        if call is None:
            self._check_unused(profile, Indirect(number, False))
        elif is_new and self.storage.room_in(profile.members) <= 0:
            raise NoRoomError(f"`{profile.name}` is full, with {profile.size:,} members")
        self.storage.put(profile.members, (number,), call and self.table_of(profile).stored(call))

    def put_group(self, profile: ActionProfile, number: int, members: Sequence[int] | None) -> None:
        """A member that is listed several times has that weight."""
        if not profile.is_selector:
            raise LateenError(f"`{profile.name}` is no action_selector, so it has no groups")
        items = [Indirect(member, False) for member in members or ()]
        for item in dict.fromkeys(items):
            self._check_exists(profile, item)
        if members is None:
            self._check_unused(profile, Indirect(number, True))
        old, users = self.list_of(profile.groups, number) or (), self._users_of(profile)
        self.put_list(profile.groups, number, None if members is None else items)
        users.subtract(old)
        users.update(items)

    def list_of(self, lists: Lists, number: int) -> list[Any] | None:
        head = self.storage.get(lists.heads, (number,))
        return head and [self.storage.get(lists.items, (number, n)) for n in range(head.count)]

    def put_list(
        self, lists: Lists, number: int, items: Sequence[Record] | None, longest: int = 0
    ) -> None:
        old, new = self.list_of(lists, number), items or ()
        if len(new) > lists.longest:
            raise NoRoomError(f"a group or a session has at most {lists.longest:,} members")
        is_full = old is None and self.storage.room_in(lists.heads) <= 0
        if is_full or len(new) - len(old or ()) > self.storage.room_in(lists.items):
            raise NoRoomError(f"these groups or sessions have {lists.items.size:,} members in all")
        for place in range(max(len(old or ()), len(new))):
            self.storage.put(lists.items, (number, place), new[place] if place < len(new) else None)
        self.storage.put(lists.heads, (number,), None if items is None else Head(len(new), longest))

    def values_in(self, values: ValueSet) -> list[Match]:
        return [match_of(values, key)[0] for key in self.storage.items(values.entries)]

    def put_value(self, values: ValueSet, match: Match, *, is_there: bool = True) -> None:
        key = key_of(values, match, int(values.has_priority))
        is_new = is_there and self.storage.get(values.entries, key) is None
        if is_new and self.storage.room_in(values.entries) <= 0:
            raise NoRoomError(f"`{values.name}` is full, with {values.size:,} values")
        self.storage.put(values.entries, key, Record() if is_there else None)

    def rates_of(self, meter: Meter, index: int) -> Rates | None:
        limits = self.storage.get(meter.rates, (index,))
        own = (limits.committed, limits.peak)
        return (
            tuple(n for each in own for n in (each.per_second, each.burst))
            if limits.is_set
            else None
        )

    def set_rates(self, meter: Meter, index: int, rates: Rates | None) -> None:
        check_rates(*rates or (0, 0, 0, 0))
        limits = Limits(Limit.of(*rates[:2]), Limit.of(*rates[2:])) if rates else UNSET
        self.storage.put(meter.rates, (index,), limits)

    def _entry(self, table: Table, key: Key, value: Any) -> tuple[Entry, int]:
        match, priority = match_of(table, key)
        action = Indirect(value.number, value.is_group) if table.profile else call_in(table, value)
        is_const = "entries" in table.const or (match, priority) in table.const_keys
        return Entry(match, action, priority, is_const), getattr(value, "slot", 0)

    def _changeable(self, table: Table, entry: Entry) -> tuple[Entry, int]:
        found = self.find(table, entry)
        if "entries" in table.const or (found and found[0].is_const):
            raise ConstantError(f"this entry of `{table.name}` is constant")
        if found is None:
            raise NotFoundError(f"`{table.name}` has no entry with this key")
        return found

    def _check_action(self, table: Table, action: Call | Indirect | None, forbidden: str) -> None:
        if table.profile and isinstance(action, Indirect):
            self._check_exists(table.profile, action)
        elif table.profile or not isinstance(action, Call):
            wanted = f"a member of `{table.profile.name}`" if table.profile else "an action"
            raise LateenError(f"an entry of `{table.name}` needs {wanted}")
        elif table.scopes[table.actions.index(action.action)] == forbidden:
            raise ConstantError(f"`{action.action.name}` can only be the default action")

    def _check_exists(self, profile: ActionProfile, item: Indirect) -> None:
        state = (profile.is_selector and profile.groups.heads) if item.is_group else profile.members
        if state is False or self.storage.get(state, (item.number,)) is None:
            raise NotFoundError(f"`{profile.name}` has no {_noun(item)} {item.number}")

    def _check_unused(self, profile: ActionProfile, item: Indirect) -> None:
        self._check_exists(profile, item)
        if self._users_of(profile)[item] > 0:
            raise InUseError(f"the {_noun(item)} {item.number} of `{profile.name}` is in use")

    def _users_of(self, profile: ActionProfile) -> Tally[Indirect]:
        if profile not in self._users:
            tables = (table for table in self.all(Table) if table.profile is profile)
            users: list[Any] = [
                entry.action for table in tables for entry, _ in self.entries(table)
            ]
            users += (
                self.storage.items(profile.groups.items).values() if profile.is_selector else ()
            )
            self._users[profile] = Tally(users)
        return self._users[profile]

    def _use(self, profile: ActionProfile | None, action: Any, change: int) -> None:
        """Before the entry itself changes."""
        if profile:
            self._users_of(profile)[action] += change

    def _store(self, table: Table, entry: Entry, slot: int) -> None:
        self._use(table.profile, entry.action, 1)
        value = table.stored(entry.action) if isinstance(entry.action, Call) else entry.action
        stored = unflatten(table._value, iter((*flatten(value), slot)))
        self.storage.put(table.entries, key_of(table, entry.match, entry.priority), stored)

    def _take_slot(self, table: Table) -> int:
        if not self._free_slots.get(table):
            taken = {slot for _, slot in self.entries(table)}
            self._free_slots[table] = [
                n for n in range(table.entries.size, 0, -1) if n not in taken
            ]
        slot = self._free_slots[table].pop()
        if table.counter:
            self.storage.put(table.counter.counts, (slot,), Count())
        if table.meter:
            self.set_rates(table.meter, slot, None)
        return slot


def call_in(table: Table, value: Any) -> Call:
    number = min(value.choice, len(table.actions) - 1)
    return table.actions[number](*flatten(getattr(value, f"action{number}")))


def key_of(keyed: Keyed, match: Match, priority: int) -> Key:
    """As its state numbers it. Beside other keys, a prefix's length serves as its priority."""
    if not keyed.keys:
        raise LateenError(f"`{keyed.name}` has no key, and so no entries")
    if not (0 < priority < 1 << 31 if keyed.has_priority else priority == 0):
        raise LateenError(
            "a priority is above 0 in a table with ternary, range or optional keys, and else 0"
        )
    if isinstance(keyed.entries, PrefixTable):
        return match[0][0], keyed.entries._bits.width - keyed.keys[0].width + match[0][
            1
        ].bit_count()
    if not isinstance(keyed.entries, TernaryTable):
        return tuple(value for value, _ in match)
    prefixes = (
        mask for (_, mask), field in zip(match, keyed.keys, strict=True) if field.match == "lpm"
    )
    return *(number for pair in match for number in pair), priority or next(
        prefixes
    ).bit_count() + 1


def match_of(keyed: Keyed, key: Key) -> tuple[Match, int]:
    if isinstance(keyed.entries, PrefixTable):
        free = keyed.entries._bits.width - key[1]
        return ((key[0], keyed.keys[0].ones >> free << free),), 0
    if isinstance(keyed.entries, TernaryTable):
        return tuple(zip(key[::2], key[1::2], strict=False)), key[-1] * keyed.has_priority
    return tuple(zip(key, (field.ones for field in keyed.keys), strict=True)), 0


def _noun(item: Indirect) -> str:
    return "group" if item.is_group else "member"
