"""Longest-prefix matching."""

from array import array
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network, IPv6Network
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from dataplane.errors import LateenError
from dataplane.language.bits import Bits, u32, u64
from dataplane.language.records import name_of
from dataplane.language.state.actions import Action, MatchTable, Rules
from dataplane.language.state.base import State
from dataplane.language.state.range_set import RangeSet
from dataplane.language.state.register import Register

if TYPE_CHECKING:
    from typing_extensions import TypeVar as Defaulted

    Value = Defaulted("Value", default=Action)
else:
    Value = TypeVar("Value")

#: An IP prefix, or for other keys a value and the number of its leading bits that count.
Prefix: TypeAlias = str | IPv4Network | IPv6Network | tuple[int, int]

# Up to this many prefixes, comparisons with constants beat a search in memory.
_MOST_INLINED = 8
# Prefixes no longer than this, such as RFC 1918's or any set of ports, make a bitmap.
_LEADING_BITS = 16


def span_of(kind: Bits, prefix: Prefix) -> range:
    if not isinstance(prefix, tuple):
        return kind.span(prefix)
    first, length = prefix
    if not 0 <= length <= kind.width or first != kind(first) or first % (1 << kind.width - length):
        raise LateenError(f"{first:#x}/{length} is not a prefix of {kind}")
    return range(first, first + (1 << kind.width - length))


class PrefixTable(MatchTable, Generic[Value]):
    """Values by longest prefix. Prefixes are cut into disjoint runs, which lookups bisect.

    With a `size`, it has room for that many rules, and a deployment's API can change them.
    """

    def __init__(
        self,
        key: type[int],
        value: type[Value] | Sequence[type[Action]],
        *,
        size: int | None = None,
        default: Action | None = None,
    ) -> None:
        super().__init__(key, value, default)
        self.size = self._checked_room(size)
        if not isinstance(self._key, Bits):
            raise LateenError("a prefix table's key is an integer type, such as u32 or Address")
        self._bits: Bits = self._key
        self._rules: dict[range, Any] = {}

    def add(self, prefix: Prefix, value: Value | Action) -> None:
        """Add a rule, in `__init__`."""
        self._refuse_if_running()
        span = span_of(self._bits, prefix)
        if span in self._rules:
            raise LateenError(f"the prefix {prefix} is added twice")
        if len(self._rules) == self.size:
            raise LateenError(f"cannot add {prefix}: the table is full")
        self._rules[span] = self._stored(value)

    def lookup(self, key: int) -> Value | None:
        """The value of the longest prefix that holds `key`, or None."""
        key, run = self._bits(key), 0
        for step in range(self._depth):
            half = self._starts.size >> step + 1
            probe = run + half & self._starts.size - 1
            run = probe if self._starts[probe] <= key else run
        rule = self._matches[run]
        return self._values[min(rule - 1, self._values.size - 1)] if rule else None

    def describe(self) -> str:
        return f"PrefixTable from {self._bits} to {name_of(self._value)}, {len(self._rules)} rules"

    def _numbered(self) -> Rules:
        """Each prefix's first value and its length."""
        return {
            (span.start, self._bits.width + 1 - (span.stop - span.start).bit_length()): value
            for span, value in self._rules.items()
        }

    def _fill(self, rules: Rules) -> None:
        self._rules = {span_of(self._bits, (key[0], key[1])): rules[key] for key in rules}

    def _prepare(self) -> None:
        runs = disjoint_runs(self._rules, self._bits.width)
        # Each rule starts at most two runs.
        self._depth = (2 * self.size if self.size else len(runs) - 1).bit_length()
        runs += runs[-1:] * ((1 << self._depth) - len(runs))
        self._starts: Register[int] = Register.of(self._bits, [start for start, _ in runs])  # type: ignore[arg-type]
        self._matches = Register.of(u32, [rule for _, rule in runs])
        values = list(self._rules.values())
        self._values: Register[Value] = Register.of(self._value, values, self.size or 1)  # type: ignore[arg-type]


def disjoint_runs(prefixes: Iterable[range], width: int) -> list[tuple[int, int]]:
    """Where each run of keys starts, and the number of its longest prefix: from 1, or 0."""
    end = 1 << width
    nested = sorted(enumerate(prefixes, 1), key=lambda rule: (rule[1].start, -rule[1].stop))
    runs, enclosing = {0: 0}, [(0, end + 1)]
    for number, span in (*nested, (0, range(end, end))):
        while enclosing[-1][1] <= span.start:
            _, stop = enclosing.pop()
            runs[stop] = enclosing[-1][0]
        runs[span.start] = number
        enclosing.append((number, span.stop))
    return [(start, rule) for start, rule in runs.items() if start < end]


class PrefixSet(State):
    """A set of prefixes, for `address in prefixes`.

    With `room` for so many ranges of neighbouring values, `replace` can change it while it runs.
    """

    def __init__(
        self, key: type[int], prefixes: Iterable[Prefix] = (), *, room: int | None = None
    ) -> None:
        self._table = PrefixTable(key, bool)
        self._changing = None if room is None else RangeSet(self._table._bits, room)
        #: The values that it holds, in order, in as few ranges as can be.
        self.ranges = _merged(span_of(self._table._bits, prefix) for prefix in prefixes)
        if self._changing is not None:
            self._changing.fill(self.ranges)
            self._given: set[Prefix | int] | None = None
            return
        self._table._rules = dict.fromkeys(self.ranges, 1)
        self._shift = max(self._table._bits.width - _LEADING_BITS, 0)
        self._bitmap = _bitmap(self.ranges, 1 << self._shift) if len(self.ranges) > 2 else None

    def replace(self, prefixes: Iterable[Prefix | int]) -> None:
        """In `__init__` or `reconfigure`. An integer stands for itself alone."""
        if self._changing is None:
            raise LateenError("a PrefixSet that changes needs `room`")
        given, kind = set(prefixes), self._table._bits
        if given != self._given:
            spans = (range(n, n + 1) if isinstance(n, int) else span_of(kind, n) for n in given)
            self._changing.fill(ranges := _merged(spans))
            self.ranges, self._given = ranges, given

    def __contains__(self, key: int) -> bool:
        if self._changing is not None:
            return key in self._changing
        if self._bitmap is not None:
            leading = self._table._bits(key) >> self._shift
            return self._bitmap[leading >> 6] >> (leading & 63) & 1 != 0
        if len(self.ranges) > _MOST_INLINED:
            return self._table.lookup(key) is not None
        key, found = self._table._bits(key), False
        for span in self.ranges:
            size = span.stop - span.start
            if size & size - 1 == 0 and span.start % size == 0:
                found |= key & self._table._bits(-size) == span.start
            else:
                found |= (span.start <= key) & (key <= span.stop - 1)
        return found

    def describe(self) -> str:
        return f"PrefixSet of {self._table._bits}, {len(self.ranges)} ranges"


def _merged(spans: Iterable[range]) -> tuple[range, ...]:
    """The same values in as few ranges as can be."""
    merged: list[range] = []
    for span in sorted(spans, key=attrgetter("start")):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return tuple(merged)


def _bitmap(spans: tuple[range, ...], block: int) -> Register[int] | None:
    """A bit for each block of values, if the spans consist of whole blocks."""
    if any(span.start % block or span.stop % block for span in spans):
        return None
    ones = sum((1 << span.stop // block) - (1 << span.start // block) for span in spans)
    bitmap = Register(u64, (1 << _LEADING_BITS) // 64)
    bitmap._write_all(0, array("Q", ones.to_bytes(8 * len(bitmap), "little")))
    return bitmap
