"""Laying ternary rules out in groups and hash buckets. A rule that was there keeps its group."""

from array import array
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

from dataplane.language.bits import Bits
from dataplane.language.layout import Layout
from dataplane.language.state.hashing import absorb
from dataplane.language.state.mask_groups import MAX_CHAIN, Mask, Pattern, group_by_mask

#: With more new rules than this, all are grouped afresh.
_MOST_JOINING = 1024


@dataclass(eq=False, slots=True)
class TernaryRule:
    patterns: tuple[Pattern, ...]
    value: Any
    #: The value as its table's registers hold it, and the patterns once they have been there.
    result: bytes
    row: bytes = b""
    priority: int = 0


class Search:
    """What a lookup reads, for one list of rules."""

    def __init__(self, kinds: Sequence[Bits], ranged: Sequence[bool], layout: Layout) -> None:
        self._kinds, self._ranged, self._layout = kinds, ranged, layout
        self._masks: list[Mask] = []
        # By each rule's row: its mask's number, above the 32 bits of its digest.
        self._places: dict[bytes, int] = {}
        #: Each group's first rule, first bucket, last bucket from there, and mask.
        self.groups: list[tuple[int, ...]] = []
        #: Where each bucket's rows begin, and the most that one has.
        self.starts, self.longest = array("I"), 0
        self.rows = b""

    def of(self, rules: Sequence[TernaryRule], *, is_afresh: bool) -> Self:
        rows, search = [rule.row or self._row(rule) for rule in rules], copy(self)
        # A repeated rule can never win.
        numbers = dict(zip(reversed(rows), reversed(range(len(rows))), strict=True))
        new = sorted(numbers[row] for row in numbers.keys() - self._places.keys())
        if is_afresh or len(new) > _MOST_JOINING:
            search._group([rules[number] for number in sorted(numbers.values())])
        else:
            search._masks, search._places = [*self._masks], dict(self._places)
            for row in self._places.keys() - numbers.keys():
                del search._places[row]
            search._join([rules[number] for number in new])
        search._lay_out(numbers)
        return search

    def _group(self, rules: list[TernaryRule]) -> None:
        self._masks, self._places = [], {}
        for mask, members in group_by_mask([rule.patterns for rule in rules]):
            self._masks.append(mask)
            for rule in map(rules.__getitem__, members):
                self._places[rule.row] = self._place(rule, len(self._masks) - 1)

    def _join(self, rules: list[TernaryRule]) -> None:
        """Each joins the group with the longest mask that suits it, or else begins one."""
        chains = Counter(self._places.values())
        for rule in rules:
            own = tuple(pattern.mask for pattern in rule.patterns)
            suitable = [
                (sum(map(int.bit_count, mask)), place)
                for group, mask in enumerate(self._masks)
                if all(bits & ~given == 0 for bits, given in zip(mask, own, strict=True))
                if chains[place := self._place(rule, group)] < MAX_CHAIN
            ]
            if not suitable:
                self._masks.append(own)
                suitable = [(0, self._place(rule, len(self._masks) - 1))]
            self._places[rule.row] = place = max(suitable)[1]
            chains[place] += 1

    def _lay_out(self, numbers_by_row: dict[bytes, int]) -> None:
        """Most buckets stay empty."""
        import numpy as np

        places = np.fromiter(self._places.values(), np.int64)
        numbers = np.fromiter(map(numbers_by_row.__getitem__, self._places), np.int64)
        groups, buckets = places >> 32, np.zeros_like(places)
        firsts = {int(numbers[groups == group].min()): group for group in np.unique(groups)}
        self.groups, base = [], 0
        for first, group in sorted(firsts.items()):
            is_own = groups == group
            count = 4 << int(is_own.sum()).bit_length()
            self.groups.append((first, base, count - 1, *self._masks[group]))
            buckets[is_own] = base + (places[is_own] & count - 1)
            base += count
        sizes = np.bincount(buckets + 1, minlength=base + 2)
        self.starts, self.longest = array("I", sizes.cumsum(dtype="u4").tobytes()), int(sizes.max())
        order = np.argsort(buckets << 32 | numbers)
        rows = np.frombuffer(b"".join(self._places), np.uint32)
        rows = rows.reshape(len(order), self._layout.stride // 4)[order]
        rows[:, self._layout.leaves[-1].offset // 4] = numbers[order]
        self.rows = rows.tobytes()

    def _place(self, rule: TernaryRule, group: int) -> int:
        # As `TernaryTable._digest`, without building a record for each rule.
        state = 1
        for kind, pattern, bits in zip(self._kinds, rule.patterns, self._masks[group], strict=True):
            state = absorb(state, kind, pattern.value & bits)
        return group << 32 | state >> 16 & 0xFFFF_FFFF

    def _row(self, rule: TernaryRule) -> bytes:
        """Less its number, which comes last."""
        patterns = rule.patterns
        ranged = list(compress(patterns, self._ranged))
        masks, values = [p.mask for p in patterns], [p.value for p in patterns]
        lows, highs = [p.low for p in ranged], [p.high for p in ranged]
        rule.row = self._layout.pack([*masks, *values, *lows, *highs, 0])
        return rule.row
