"""Choosing the fields of each key that decide which worker holds an entry."""

from collections.abc import Iterator
from itertools import combinations

from dataplane.compiler import ir
from dataplane.compiler.sharding.ownership import NoShardingKeyError, name_of
from dataplane.compiler.sharding.terms import Term, Terms
from dataplane.compiler.sharding.touches import POOL_PORT, Index, KeyLeaf, Touch
from dataplane.language.layout import layout_of
from dataplane.language.state.table import ExactTable

#: For each index, places among its key's leaves. With none, the first worker holds it all.
Fields = dict[Index, tuple[int, ...]]
#: Two touches that must come to one worker.
Pair = tuple[Touch, Touch]

_MOST_FIELDS = 6
_MAX_TRIALS = 20_000
# A narrower field, such as the protocol, has too few values to spread traffic.
_WIDE = 16


def holder(touch: Touch, fields: Fields) -> tuple[Term, ...]:
    """Terms whose sum picks the worker. Touches with the same terms come to the same one."""
    return _traced(tuple(touch.key[place] for place in fields[touch.index]), fields)


def _traced(terms: tuple[Term, ...], fields: Fields) -> tuple[Term, ...]:
    """An entry's own key leads to the worker that holds it, and a pool's port to its pool."""
    sources: set[tuple[Term, ...]] = set()
    if len(terms) == 1 and terms[0].op == "select":
        sources = {_traced((way,), fields) for way in terms[0].operands[1:]}
    elif len(terms) == 1 and _is_pool_port(terms[0]):
        sources = {_traced(terms[0].operands, fields)}
    elif terms and isinstance(leaf := terms[0].detail, KeyLeaf):
        entry = terms[0].operands
        whole = {(KeyLeaf(leaf.index_, place), entry) for place in fields[leaf.index_]}
        if len(terms) == len(whole) and {(term.detail, term.operands) for term in terms} == whole:
            sources = {holder(touch, fields) if touch else terms for touch in _origins(*entry)}
    return sources.pop() if len(sources) == 1 else tuple(sorted(terms, key=lambda t: t.number))


def _is_pool_port(term: Term) -> bool:
    return type(term.detail) is tuple and term.detail[0] is POOL_PORT


def _origins(entry: Term) -> set[Touch | None]:
    if entry.op == "select":
        return _origins(entry.operands[1]) | _origins(entry.operands[2])
    return (
        set() if entry.value == 0 else {entry.detail if isinstance(entry.detail, Touch) else None}
    )


def ordinary_pairs(touches: list[Touch]) -> Iterator[Pair]:
    """All that one ordinary packet may touch, unless it comes round again as a hairpin."""
    for touch in touches:
        yield touch, touch
        first_round = set().union(*map(_first_round, (touch, *touch.earlier)))
        yield from ((other, touch) for other in touches if other in touch.earlier - first_round)


def _first_round(touch: Touch) -> set[Touch]:
    """What a packet touched before it was rewritten and came back here, as others come directly."""
    before = {other for other in touch.earlier if other.version is not touch.version}
    comes_back = any(other.index.state is touch.index.state for other in before)
    return before if comes_back and touch.may_be_first else set()


class Search:
    def __init__(self, program: ir.Program, terms: Terms, ordinary: list[Touch]) -> None:
        self._program = program
        self._terms = terms
        self._ordinary = {touch.index for touch in ordinary}
        self._trials = 0
        self._furthest: tuple[int, Pair] | None = None

    def choose(self, indexes: list[Index], pairs: list[Pair]) -> Fields:
        fields: Fields = {}
        for first in indexes:
            if first not in fields:
                group = _linked(first, indexes, pairs)
                self._furthest = None
                if not self._extend(fields, group, [p for p in pairs if p[0].index in group]):
                    raise NoShardingKeyError(self._conflict())
        return fields

    def _extend(self, fields: Fields, group: list[Index], pairs: list[Pair]) -> bool:
        if not group:
            return True
        for choice in self._choices(group[0]):
            self._trials += 1
            if self._trials > _MAX_TRIALS:
                break
            fields[group[0]] = choice
            left = self._undecided(fields, pairs)
            if left is not None and self._extend(fields, group[1:], left):
                return True
        fields.pop(group[0], None)
        return False

    def _choices(self, index: Index) -> Iterator[tuple[int, ...]]:
        """More fields spread better, so they come first."""
        if not isinstance(index.state, ExactTable):
            yield (0,)
            return
        if index not in self._ordinary:
            yield ()
        widths = [leaf.width for leaf in layout_of(index.state._key).leaves]
        least = min(_WIDE, max(widths))
        places = [place for place, width in enumerate(widths) if width >= least][:_MOST_FIELDS]
        for count in range(len(places), 0, -1):
            yield from combinations(places, count)

    def _undecided(self, fields: Fields, pairs: list[Pair]) -> list[Pair] | None:
        """The pairs that need more indexes' fields to be judged, or None if one is broken."""
        left = []
        for pair in pairs:
            try:
                holds = self._holds(*pair, fields)
            except KeyError:
                left.append(pair)
                continue
            if not holds:
                if self._furthest is None or len(fields) > self._furthest[0]:
                    self._furthest = len(fields), pair
                return None
        return left

    def _holds(self, first: Touch, second: Touch, fields: Fields) -> bool:
        terms = holder(first, fields)
        if first is not second:
            return terms == holder(second, fields)
        # Paired with itself, it must be known from the packet, and differ between packets.
        knowable = all(self._terms.doubt(term) is not self._terms.true for term in terms)
        return bool(first.earlier) or (knowable and any(term.value is None for term in terms))

    def _conflict(self) -> str:
        assert self._furthest is not None
        first, second = self._furthest[1]
        one, other = (name_of(self._program, touch.index.state) for touch in (first, second))
        if first is second:
            return f"{first.at}: the key of `{one}` does not come from the packet's own fields"
        if second.twin is first:
            return f"{first.at}: an entry's two keys in `{one}` have no field in common"
        return (
            f"`{one}` at {first.at} and `{other}` at {second.at} are used together, "
            "with keys that have no field in common"
        )


def _linked(first: Index, indexes: list[Index], pairs: list[Pair]) -> list[Index]:
    """The indexes whose choices bear on this one's, the nearest first."""
    links = {(a.index, b.index) for pair in pairs for a, b in (pair, pair[::-1])}
    group = [first]
    for index in group:
        group += [
            other
            for other in indexes
            if other not in group and ((index, other) in links or other.state is index.state)
        ]
    return group
