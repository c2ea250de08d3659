"""Sorting ternary rules into few groups, each of which one hash can narrow down."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import and_
from typing import NamedTuple

#: The most rules of a group that may agree on all of the group's bits.
MAX_CHAIN = 16
_SAMPLE = 512

Mask = tuple[int, ...]


class Pattern(NamedTuple):
    """What a rule asks of one field. For a range, the mask is the prefix its ends share."""

    mask: int
    value: int
    low: int
    high: int
    is_range: bool


def group_by_mask(rules: Sequence[tuple[Pattern, ...]]) -> list[tuple[Mask, list[int]]]:
    """Each group's mask and its rules' numbers, in order of each group's first rule.

    A rule can join a group whose mask asks for no bit that the rule leaves open. Greedily take
    the mask that gathers the most rules into short chains.
    """
    masks = [tuple(pattern.mask for pattern in rule) for rule in rules]
    values = [tuple(pattern.value for pattern in rule) for rule in rules]
    # A repeated rule can never win.
    left = sorted({rule: number for number, rule in reversed(list(enumerate(rules)))}.values())
    groups = []
    while left:
        sample = left[:: -(-len(left) // _SAMPLE)]
        best = max(
            _candidates([masks[number] for number in sample]),
            key=lambda mask: _worth(mask, sample, len(left) / len(sample), masks, values),
        )
        chains: Counter[Mask] = Counter()
        joined, rest = [], []
        for number in left:
            chain = _meet(values[number], best)
            if _meet(masks[number], best) == best and chains[chain] < MAX_CHAIN:
                chains[chain] += 1
                joined.append(number)
            else:
                rest.append(number)
        groups.append((best, joined))
        left = rest
    return sorted(groups, key=lambda group: group[1][0])


def _candidates(masks: list[Mask]) -> Iterator[Mask]:
    """The commonest masks, what ever more of them share, and those with one field left."""
    common = [mask for mask, _ in Counter(masks).most_common()]
    found = dict.fromkeys(common[:8])
    shared = common[0]
    for mask in common:
        shared = _meet(shared, mask)
        found[shared] = None
    for column in range(len(shared)):
        ordered = sorted((mask[column] for mask in masks if mask[column]), key=int.bit_count)
        for bits in ordered[:: len(ordered) // 4 + 1]:
            alone = tuple(bits if index == column else 0 for index in range(len(shared)))
            found[alone] = None
            fitting = [mask for mask in common if _meet(mask, alone) == alone]
            found[tuple(_shared_bits(field) for field in zip(*fitting, strict=True))] = None
    return iter(found)


def _worth(
    mask: Mask, sample: list[int], scale: float, masks: list[Mask], values: list[Mask]
) -> tuple[float, int]:
    """Roughly how many rules the mask would gather, less a price for long chains."""
    chains = Counter(_meet(values[n], mask) for n in sample if _meet(masks[n], mask) == mask)
    gathered = sum(chains.values())
    if not gathered:
        return 0, 0
    collisions = sum(count * (count - 1) for count in chains.values())
    chain_length = 1 + scale * collisions / gathered
    bits = sum(field.bit_count() for field in mask)
    return gathered * min(1, 4 / chain_length), bits


def _meet(left: Mask, right: Mask) -> Mask:
    return tuple(map(and_, left, right))


def _shared_bits(fields: Sequence[int]) -> int:
    shared = fields[0]
    for field in fields:
        shared &= field
    return shared
