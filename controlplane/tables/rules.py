"""Prefix and ternary tables. A write builds the table anew, and then copies it over the old one."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from controlplane.tables.schema import PRIORITY, Entry, Field, Schema, fields_of
from controlplane.tables.view import Outcomes, View
from dataplane import LateenError, NoRoomError, PrefixTable, TernaryTable
from dataplane.language.bits import bits
from dataplane.language.records import flatten, unflatten
from dataplane.language.state.actions import Rules
from dataplane.language.state.prefixes import span_of
from dataplane.state import verbs
from dataplane.state.slots import Rows

#: Within what it returns, no packet is under way.
Hold = Callable[[], AbstractContextManager[None]]


class RuleView(View):
    def __init__(self, table: Any, keys: list[Field], hold: Hold) -> None:
        self.backing = self._table = table
        self.capacity, self.default = table.size, table._default
        self._hold = hold
        self.rules = self._initial = rules = table._numbered()
        self._values = fields_of("value", table._value)
        actions = [action.__name__ for action in getattr(table._value, "_actions", ())]
        self.schema = Schema(keys + self._values, actions)
        # A rule keeps its place until it is deleted, so that writes do not disturb paging.
        self._places = {key: place for place, key in enumerate(rules)}
        self._next_place = len(rules)

    def __len__(self) -> int:
        return len(self.rules)

    def page(self, start: int, most: int) -> tuple[Rows, int | None]:
        keys = [key for key, place in self._places.items() if place >= start]
        following = self._places[keys[most]] if len(keys) > most else None
        return self._rows({key: self.rules[key] for key in keys[:most]}), following

    def find(self, keys: Rows) -> Rows:
        wanted = map(self._key_of, self.schema.unpack(keys))
        return self._rows({key: self.rules[key] for key in wanted if key in self.rules})

    def write(self, verb: int, rows: Rows) -> Outcomes:
        rules = dict(self.rules)
        outcomes = [self._apply(rules, verb, entry) for entry in self.schema.unpack(rows)]
        if verbs.DONE in outcomes:
            install = self._prepared(rules)
            with self._hold():
                install()
        return np.array(outcomes, np.uint8)

    def made_by_nf(self) -> Rows:
        return self._rows(self._initial)

    def _apply(self, rules: Rules, verb: int, entry: Entry) -> int:
        key = self._key_of(entry)
        self._check(key)
        if key in rules and verb == verbs.INSERT:
            return verbs.EXISTS
        if key not in rules and verb not in (verbs.INSERT, verbs.PUT):
            return verbs.MISSING
        if key not in rules and len(rules) == self.capacity:
            return verbs.FULL
        if verb in (verbs.DELETE, verbs.DISCARD):
            del rules[key]
        else:
            rules[key] = unflatten(self._table._value, (entry[f.name] for f in self._values))
        return verbs.DONE

    def rebased(self, table: Any) -> Callable[[], None]:
        """For other settings, which made this table. What the API has written stays."""
        initial, former = type(self)(table, self._hold)._initial, self._initial  # type: ignore[call-arg]
        rules = {k: v for k, v in self.rules.items() if k not in former or k in initial}
        rules |= {key: value for key, value in initial.items() if former.get(key) != value}
        if len(rules) > self.capacity:
            raise NoRoomError(f"a table has room for {self.capacity:,} rules")
        install = self._prepared(rules)

        def rebase() -> None:
            install()
            self._initial = initial

        return rebase

    def _prepared(self, rules: Rules) -> Callable[[], None]:
        """What installs them, while no packet is under way."""
        install_rules = self._table._rebuilt(rules)
        places = {key: place for key, place in self._places.items() if key in rules}
        for key in rules:
            places.setdefault(key, self._next_place)
            self._next_place += places[key] == self._next_place

        def install() -> None:
            install_rules()
            self.rules, self._places = rules, places

        return install

    def _key_of(self, entry: Entry) -> tuple[int, ...]:
        return tuple(entry[field.name] for field in self.schema.keys)

    def _rows(self, rules: Rules) -> Rows:
        names = [field.name for field in self.schema.fields]
        numbers = ((*key, *flatten(value)) for key, value in rules.items())
        return self.schema.pack([dict(zip(names, row, strict=True)) for row in numbers])

    @abstractmethod
    def _check(self, key: tuple[int, ...]) -> None: ...


class PrefixView(RuleView):
    kind = "prefix"

    def __init__(self, table: PrefixTable[Any], hold: Hold) -> None:
        keys = [Field("key", table._bits, "lpm"), Field("key.length", bits(8), "operand")]
        super().__init__(table, keys, hold)

    def _check(self, key: tuple[int, ...]) -> None:
        span_of(self._table._bits, (key[0], key[1]))


class TernaryView(RuleView):
    """The highest priority wins. The NF's own rules count down to 1."""

    kind = "ternary"

    def __init__(self, table: TernaryTable[Any, Any], hold: Hold) -> None:
        keys = []
        for name, kind in table._fields.items():
            is_range = name in table._ranged
            keys.append(Field(f"key.{name}", kind, "range" if is_range else "ternary"))
            operand = f"key.{name}.last" if is_range else f"key.{name}.mask"
            keys.append(Field(operand, kind, "operand", kind(-1) if is_range else 0))
        super().__init__(table, [*keys, Field(PRIORITY, bits(31), "exact")], hold)

    def _check(self, key: tuple[int, ...]) -> None:
        if key[-1] == 0:
            raise LateenError("a ternary rule needs a `priority` above 0. The highest wins.")
        for name, first, second in zip(self._table._fields, key[::2], key[1::2], strict=False):
            if name in self._table._ranged and first > second:
                raise LateenError(f"the range of `{name}` ends before it begins")
            if name not in self._table._ranged and first & ~second:
                raise LateenError(f"`{name}` has bits outside its mask")
