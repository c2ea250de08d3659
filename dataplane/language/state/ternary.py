"""Ternary matching: ordered rules over masks, prefixes and ranges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from dataplane.errors import LateenError, NoRoomError, did_you_mean
from dataplane.language.bits import Bits, u32
from dataplane.language.layout import layout_of
from dataplane.language.records import (
    Record,
    convert_exactly,
    flatten,
    name_of,
    record_type,
)
from dataplane.language.state.actions import Action, MatchTable, Rules
from dataplane.language.state.base import room_for
from dataplane.language.state.hashing import absorb
from dataplane.language.state.mask_groups import MAX_CHAIN, Pattern
from dataplane.language.state.register import Register
from dataplane.language.state.ternary_search import Search, TernaryRule

Key = TypeVar("Key", bound=Record)
if TYPE_CHECKING:
    from typing_extensions import TypeVar as Defaulted

    Value = Defaulted("Value", default=Action)
else:
    Value = TypeVar("Value")

MAX_RULES = 1 << 20
_MAX_GROUPS = 256
_NO_RULE = u32(-1)


@dataclass(frozen=True)
class Masked:
    """Matches the values whose bits under `mask` are those of `value`."""

    value: int
    mask: int


class TernaryTable(MatchTable, Generic[Key, Value]):
    """The first rule that matches wins.

    Rules that care about similar bits form a group. A lookup hashes the key once for each group,
    and checks the few rules in that bucket, so its cost depends little on how many rules there are.

    With a `size`, it has room for that many rules, and a deployment's API can change them. The
    fields in `ranges` are then matched by range, and the others by mask. With `room` in its place,
    `replace` can change them instead.
    """

    def __init__(
        self,
        key: type[Key],
        value: type[Value] | Sequence[type[Action]],
        *,
        size: int | None = None,
        ranges: Sequence[str] = (),
        default: Action | None = None,
        room: int | None = None,
    ) -> None:
        super().__init__(key, value, default)
        self.size = self._checked_room(size)
        if room is not None and (size is not None or not 1 <= room <= MAX_RULES):
            raise LateenError(f"a ternary table has a `size`, or `room` for up to {MAX_RULES:,}")
        self._room = room or self.size
        fields = getattr(key, "_fields", {})
        if not fields or not all(isinstance(kind, Bits) for kind in fields.values()):
            raise LateenError("a ternary table's key is a Record of integers")
        self._fields: dict[str, Bits] = fields
        self._check_names(ranges)
        self._ranged = tuple(ranges)
        self._listed: list[TernaryRule] = []

    def add(self, value: Value | Action, /, **match: Any) -> None:
        """Append a rule, in `__init__`.

        Give each field that matters a number, an address, an IP prefix, a `range` or a `Masked`.
        """
        self._refuse_if_running()
        if len(self._listed) == (most := self._room or MAX_RULES):
            raise LateenError(f"this ternary table holds at most {most:,} rules")
        self._listed.append(self.rule(value, **match))

    def rule(self, value: Value | Action, /, **match: Any) -> TernaryRule:
        """A rule as `add` takes it, for `replace`. One that is given there again costs little."""
        self._check_names(match)
        patterns = tuple(map(pattern_of, self._fields.values(), map(match.get, self._fields)))
        for name, pattern in zip(self._fields, patterns, strict=True) if self._room else ():
            is_masked = isinstance(match.get(name), Masked)
            if is_masked if name in self._ranged else pattern.is_range:
                raise LateenError(f"`{name}` takes ranges if it is in `ranges`, and else masks")
        return self._rule_of(patterns, self._stored(value))

    def replace(self, rules: Iterable[TernaryRule]) -> None:
        """Have these rules alone, in `__init__` or `reconfigure`."""
        listed = list(rules)
        if self.size or not self._room:
            raise LateenError("a ternary table whose rules are replaced needs `room`")
        if len(listed) > self._room:
            raise NoRoomError(f"a ternary table has room for {self._room:,} rules")
        if self._context is not None and listed != self._listed:
            for is_afresh in (False, True):
                search = self._search.of(listed, is_afresh=is_afresh)
                if (
                    len(search.groups) <= self._group_count
                    and search.longest <= self._longest_chain
                ):
                    break
            else:
                raise NoRoomError("the rules have more shapes than a ternary table has room for")
            self._write(search, listed)
        self._listed = listed

    def lookup(self, key: Key) -> Value | None:
        """The value of the first rule that matches `key`, or None."""
        best = _NO_RULE
        for number in range(self._group_count):
            group = self._groups[number]
            if group.first_rule >= best:
                break
            bucket = group.first_bucket + (self._digest(key, group.mask) & group.last_bucket)
            start = self._buckets[min(bucket, self._buckets.size - 2)]
            count = self._buckets[min(bucket, self._buckets.size - 2) + 1] - start
            for step in range(self._longest_chain):
                if step >= count:
                    break
                rule = self._rules[min(start + step, self._rules.size - 1)]
                if self._matches(key, rule):
                    best = min(best, rule.number)
                    break
        return None if best == _NO_RULE else self._values[min(best, self._values.size - 1)]

    def describe(self) -> str:
        kinds = f"from {name_of(self._key)} to {name_of(self._value)}"
        return (
            f"TernaryTable {kinds}, {len(self._listed)} rules in {len(self._search.groups)} groups"
        )

    def _rule_of(self, patterns: tuple[Pattern, ...], value: Any) -> TernaryRule:
        return TernaryRule(patterns, value, layout_of(self._value).pack(flatten(value)))

    def _numbered(self) -> Rules:
        """Each field's range, or value and mask; then a priority. Those of `add` count down."""
        rules: Rules = {}
        for number, rule in enumerate(self._listed):
            pairs = (
                (p.low, p.high) if name in self._ranged else (p.value, p.mask)
                for name, p in zip(self._fields, rule.patterns, strict=True)
            )
            priority = rule.priority or len(self._listed) - number
            rules[*(part for pair in pairs for part in pair), priority] = rule.value
        return rules

    def _fill(self, rules: Rules) -> None:
        self._listed = []
        for key in sorted(rules, key=lambda key: (-key[-1], key)):
            patterns = tuple(
                pattern_of(kind, range(a, b + 1) if name in self._ranged else Masked(a, b))
                for (name, kind), a, b in zip(
                    self._fields.items(), key[::2], key[1::2], strict=False
                )
            )
            self._listed.append(rule := self._rule_of(patterns, rules[key]))
            rule.priority = key[-1]

    def _check_names(self, names: Iterable[str]) -> None:
        for name in filterfalse(self._fields.__contains__, names):
            raise LateenError(f"the key has no field `{name}`. {did_you_mean(name, self._fields)}")

    def _digest(self, key: Any, mask: Any) -> int:
        state = 1
        for name, kind in self._fields.items():
            state = absorb(state, kind, getattr(key, name) & getattr(mask, name))
        return state >> 16 & 0xFFFFFFFF

    def _matches(self, key: Any, rule: Any) -> bool:
        matches = True
        for name in self._fields:
            given = getattr(key, name)
            matches &= given & getattr(rule.mask, name) == getattr(rule.value, name)
            if name in self._ranged:
                matches &= (getattr(rule.low, name) <= given) & (given <= getattr(rule.high, name))
        return matches

    def _prepare(self) -> None:
        key, listed, room = self._key, self._listed, self._room or 0
        self._ranged = tuple(
            name
            for column, name in enumerate(self._fields)
            if name in self._ranged or any(rule.patterns[column].is_range for rule in listed)
        )
        bounds = record_type("Bounds", **{name: self._fields[name] for name in self._ranged})
        rule_type = record_type("Rule", mask=key, value=key, low=bounds, high=bounds, number=u32)
        group_type = record_type(
            "Group", first_rule=u32, first_bucket=u32, last_bucket=u32, mask=key
        )
        ranged = [name in self._ranged for name in self._fields]
        blank = Search([*self._fields.values()], ranged, layout_of(rule_type))
        search = blank.of(listed, is_afresh=True)
        self._group_count, self._longest_chain = len(search.groups), search.longest
        if self._group_count > _MAX_GROUPS or self._longest_chain > 8 * MAX_CHAIN:
            raise LateenError("these ternary rules overlap in too many ways to search quickly")
        if self.size:
            # The code must suit any rules.
            self._group_count, self._longest_chain = min(room, _MAX_GROUPS), 8 * MAX_CHAIN
        elif room:
            self._group_count = min(room_for(self._group_count, 16), _MAX_GROUPS)
            self._longest_chain = room_for(self._longest_chain - MAX_CHAIN // 2, 2 * MAX_CHAIN)
        self._groups: Register[Any] = Register(group_type, self._group_count or 1)
        self._buckets: Register[int] = Register(u32, max(len(search.starts), 8 * room + 2))
        self._rules: Register[Any] = Register(rule_type, max(room, len(listed), 1))
        self._values: Register[Value] = Register(self._value, self._rules.size)  # type: ignore[arg-type]
        self._write(search, listed)

    def _write(self, search: Search, listed: list[TernaryRule]) -> None:
        # A last group, which no rule can be in, ends a search.
        last = (_NO_RULE, 0, 0, *(0 for _ in self._fields))
        self._groups._write_numbers([*search.groups, last][: self._groups.size])
        self._buckets._write_all(0, search.starts)
        self._rules._write_bytes(0, search.rows)
        self._values._write_bytes(0, b"".join([rule.result for rule in listed]))
        self._search = search


def pattern_of(kind: Bits, match: Any) -> Pattern:
    everything = (1 << kind.width) - 1
    if match is None:
        return Pattern(0, 0, 0, everything, False)
    if isinstance(match, Masked):
        mask = convert_exactly(kind, match.mask)
        return Pattern(mask, convert_exactly(kind, match.value) & mask, 0, everything, False)
    if isinstance(match, int):
        match = range(match, match + 1)
    elif not isinstance(match, range):
        match = kind.span(match)
    low, high = match.start, match.stop - 1
    if match.step != 1 or not 0 <= low <= high <= everything:
        raise LateenError(f"{low} to {high} is not a range within {kind}")
    free = (1 << (low ^ high).bit_length()) - 1
    return Pattern(everything - free, low & ~free, low, high, high - low != free)
