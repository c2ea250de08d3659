"""What is left of each path for a packet to do, and what of an entry those paths need."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce

from dataplane.compiler import footprint as steps
from dataplane.compiler import ir
from dataplane.compiler.footprint import ENTRY_OVERHEAD, Footprint, Specialised, Step
from dataplane.compiler.operations import KINDS, OF_A_KEYS_LEAF, total_of
from dataplane.compiler.specialisation import values
from dataplane.compiler.specialisation.binding_times import BindingTimes
from dataplane.compiler.specialisation.straightening import Straight
from dataplane.compiler.specialisation.values import Value, needed_by
from dataplane.language.layout import round_up

#: A lookup's outcome is tested, and then the entry's bit that says which path its flow takes.
_DISPATCH = Counter(plain=2, branch=2)
_OF_AN_ENTRY = values.FIELD, values.SET_FIELD, values.KEY


class Residual:
    def __init__(self, path: Straight, times: BindingTimes | None) -> None:
        """Without `times`, nothing is done at install."""
        self.path = path
        given, decided = times.at_install(path) if times else (set(), [])
        self.lookup = times.flow_lookup(path) if times else None
        self.guards = [guard for guard in path.guards if guard not in decided]
        lookups = [a for a in path.accesses.values() if a.op == values.LOOKUP and a not in given]
        roots = [*(guard.condition for guard in self.guards), *lookups, *path.effects]
        needed = [value for value in needed_by(roots, given) if value.number is None]
        #: What each packet works out, and what it finds in its entry.
        self.computed = [value for value in needed if value not in given]
        self.stored = [value for value in needed if value in given]
        self.at_install = needed_by([*self.stored, *(guard.condition for guard in decided)])

    def steps(self, general: Sequence[Step]) -> tuple[Step, ...]:
        """One in place of each of the trace's. The parser's stays as it was."""
        work: dict[int, Counter[str | None]] = defaultdict(Counter)
        for value in self.computed:
            work[self.path.places.get(value, 0)][value.kind] += 1
            if value.op == values.LOOKUP:
                leaves = sum(leaf.number is None for leaf in value.operands)
                work[self.path.places[value]]["plain"] += OF_A_KEYS_LEAF * leaves
        for guard in self.guards:
            work[guard.place]["branch"] += 1
        if self.lookup:
            work[self.path.places[self.lookup[1]]] += _DISPATCH + Counter(plain=len(self.stored))
        kept = {0, *self._accesses(general)}
        return tuple(
            general[number]
            if place in kept
            else Step(steps.WORK, 0, tuple(work[place][kind] for kind in KINDS))
            for place, number in enumerate(self.path.trace)
        )

    def _accesses(self, general: Sequence[Step]) -> Iterator[int]:
        """Their places. A record's fields come in one read."""
        unread = {_address(value) for value in self.computed}
        for place, value in self.path.accesses.items():
            kind = general[self.path.trace[place]].kind
            if steps.ADD <= kind <= steps.UPDATE or _address(value) in unread:
                unread.discard(_address(value))
                yield place


def specialise(
    footprint: Footprint, paths: Sequence[Straight], *, precomputes: bool
) -> Specialised:
    times = BindingTimes(footprint, paths) if precomputes else None
    residuals = [Residual(path, times) for path in paths]
    left = {each.path.trace: each.steps(footprint.steps) for each in residuals}
    code = {}
    for family in dict.fromkeys(path.family for path in paths):
        own = [left[path.trace] for path in paths if path.family == family]
        code[family] = total_of(own[0][0].work, *(step.work for each in own for step in each[1:]))
    strides = {
        number: stride
        for number, item in enumerate(footprint.items)
        if item.is_filled and (stride := _stride(item.state, residuals))
    }
    at_install = {value for each in residuals for value in each.at_install if value.kind}
    return Specialised(left, precomputes, code, strides, len(at_install))


def _address(value: Value) -> Hashable:
    return (value.detail[0], value.operands) if value.op == values.REGISTER else value


def _stride(table: object, residuals: list[Residual]) -> int:
    """The bytes of one entry on the NIC, or 0 if no path looks one up."""
    keys: dict[tuple[int, int], list[Value]] = defaultdict(list)
    parts: dict[Hashable, int] = {}
    used = [
        value
        for each in residuals
        for value in each.computed
        if value.op in (values.LOOKUP, *_OF_AN_ENTRY) and value.detail[0] is table
    ]
    for lookup in (value for value in used if value.op == values.LOOKUP):
        for number, leaf in enumerate(lookup.operands):
            keys[lookup.detail[1], number].append(leaf)
    own = [each for each in residuals if each.lookup and each.lookup[1].detail[0] is table]
    # An entry's two keys give the same computation two results.
    stored = [(value, each.lookup) for each in own for value in each.stored]
    for value, found in (*((value, None) for value in used), *stored):
        if value.op == values.KEY and value.detail[0] is table and (value.detail[1], 0) in keys:
            continue
        if value.op in _OF_AN_ENTRY and value.detail[0] is table:
            parts[value.detail] = value.detail[-1].width
        elif found:
            parts[value, found[1]] = _bits_for_any([value])
    sizes = [*parts.values(), *map(_bits_for_any, keys.values()), len(own)]
    return round_up(sum(-(-bits // 8) for bits in sizes) + ENTRY_OVERHEAD, 8) if keys else 0


def _bits_for_any(leaves: list[Value]) -> int:
    """What is the same in all of them, such as the prefix of a mapped IPv4 address, takes none."""
    anything = ir.Bounds(0, ir.WORD)
    low, high = reduce(ir.Bounds.hull, (leaf.bounds or anything for leaf in leaves))
    return min((high - low).bit_length(), 64)
