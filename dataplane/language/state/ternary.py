"""Ternary matching: ordered rules over masks, prefixes and ranges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from dataplane.errors import LateenError, did_you_mean
from dataplane.language.bits import Bits, u32
from dataplane.language.records import Record, convert_exactly, name_of, unflatten
from dataplane.language.state.actions import Action, MatchTable
from dataplane.language.state.hashing import absorb
from dataplane.language.state.mask_groups import MAX_CHAIN, Pattern, group_by_mask
from dataplane.language.state.register import Register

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
    fields in `ranges` are then matched by range, and the others by mask.
    """

    def __init__(
        self,
        key: type[Key],
        value: type[Value] | Sequence[type[Action]],
        *,
        size: int | None = None,
        ranges: Sequence[str] = (),
        default: Action | None = None,
    ) -> None:
        super().__init__(key, value, default)
        self.size = self._checked_room(size)
        fields = getattr(key, "_fields", {})
        if not fields or not all(isinstance(kind, Bits) for kind in fields.values()):
            raise LateenError("a ternary table's key is a Record of integers")
        self._fields: dict[str, Bits] = fields
        self._check_names(ranges)
        self._ranged = tuple(ranges)
        self._patterns: list[tuple[Pattern, ...]] = []
        self._results: list[Any] = []

    def add(self, value: Value | Action, /, **match: Any) -> None:
        """Append a rule, in `__init__`.

        Give each field that matters a number, an address, an IP prefix, a `range` or a `Masked`.
        """
        self._refuse_if_running()
        if len(self._patterns) == (most := self.size or MAX_RULES):
            raise LateenError(f"this ternary table holds at most {most:,} rules")
        self._check_names(match)
        rule = tuple(pattern_of(kind, match.get(name)) for name, kind in self._fields.items())
        for name, pattern in zip(self._fields, rule, strict=True):
            is_masked = isinstance(match.get(name), Masked)
            if self.size and (is_masked if name in self._ranged else pattern.is_range):
                raise LateenError(f"`{name}` takes ranges if it is in `ranges`, and else masks")
        self._results.append(self._stored(value))
        self._patterns.append(rule)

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
        return f"TernaryTable {kinds}, {len(self._patterns)} rules in {self._group_count} groups"

    def _check_names(self, names: Iterable[str]) -> None:
        for name in set(names) - self._fields.keys():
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
        key = self._key
        self._ranged = tuple(
            name
            for column, name in enumerate(self._fields)
            if name in self._ranged or any(rule[column].is_range for rule in self._patterns)
        )
        bounds = _record("Bounds", {name: self._fields[name] for name in self._ranged})
        rule_type = _record("Rule", {"mask": key, "value": key, "low": bounds, "high": bounds})
        rule_type = _record("Rule", rule_type._fields | {"number": u32})
        fields = {"first_rule": u32, "first_bucket": u32, "last_bucket": u32, "mask": key}
        group_type = _record("Group", fields)

        groups, starts = [], [0]
        rules: list[Any] = []
        for mask, numbers in group_by_mask(self._patterns):
            buckets = self._spread(unflatten(key, iter(mask)), numbers)
            first = (numbers[0], len(starts) - 1, len(buckets) - 1)
            groups.append(unflatten(group_type, iter((*first, *mask))))
            for bucket in buckets:
                rules += (unflatten(rule_type, iter(self._columns(number))) for number in bucket)
                starts.append(len(rules))
        self._group_count = len(groups)
        self._longest_chain = max(map(int.__sub__, starts[1:], starts), default=0)
        if len(groups) > _MAX_GROUPS or self._longest_chain > 8 * MAX_CHAIN:
            raise LateenError("these ternary rules overlap in too many ways to search quickly")
        room = self.size or 0
        if room:
            # The code must suit any rules, so a last group, which no rule can be in, ends a search.
            self._group_count, self._longest_chain = min(room, _MAX_GROUPS), 8 * MAX_CHAIN
            groups += [group_type(_NO_RULE)] * (self._group_count - len(groups))
        self._groups: Register[Any] = Register.of(group_type, groups)
        self._buckets = Register.of(u32, [*starts, len(rules)], 8 * room + 2)
        self._rules: Register[Any] = Register.of(rule_type, rules, room)
        self._values: Register[Value] = Register.of(self._value, self._results, room)  # type: ignore[arg-type]

    def _spread(self, mask: Any, numbers: list[int]) -> list[list[int]]:
        """Put a group's rules in hash buckets, most of which stay empty."""
        buckets: list[list[int]] = [[] for _ in range(4 << len(numbers).bit_length())]
        for number in numbers:
            value = unflatten(self._key, (pattern.value for pattern in self._patterns[number]))
            buckets[self._digest(value, mask) % len(buckets)].append(number)
        return buckets

    def _columns(self, number: int) -> list[int]:
        rule = self._patterns[number]
        ranged = [p for name, p in zip(self._fields, rule, strict=True) if name in self._ranged]
        masks, values = [p.mask for p in rule], [p.value for p in rule]
        return [*masks, *values, *(p.low for p in ranged), *(p.high for p in ranged), number]


def _record(name: str, fields: dict[str, Any]) -> Any:
    return type(name, (Record,), {"__annotations__": fields})


def pattern_of(kind: Bits, match: Any) -> Pattern:
    everything = kind(-1)
    if match is None:
        match = Masked(0, 0)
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
