"""From the flows that a victim did not want, to the narrowest rules that cover them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lateen import SECOND, Protocol
from nf.nids.features import HORIZON
from nf.nids.networks import Networks
from nf.nids.nids import LIMIT, SIGNATURE, SOURCE, Rule
from nf.nids.rules import against_answers, covers, ending
from nf.nids.summaries import (
    MASKS,
    Keys,
    Summaries,
    address_of,
    is_unanswered,
    packets_since,
    some,
    trait,
)

Weights = NDArray[np.float64]

MOST_SOURCES, MOST_SIGNATURES = 16, 8
#: It takes so many packets to make a rule: whose answer is overdue, or else of any kind.
_OVERDUE, _PLENTY = 8, 48
#: Flows that were answered make a rule only in such numbers, or after so many windows of alarm.
_ANSWERED, _ALARMED_WINDOWS = 256, 3
#: A source that the victim knew before is blamed only for so many.
_FROM_KNOWN_PEER = 128
#: A signature begins with a trait that has the first share, and adds those that keep the second.
_NOTABLE, _NEARLY_ALL = 0.2, 0.9
_LOWEST_LIMIT = 5
_MOST_SUSPECTS = 4096


@dataclass
class Peers:
    """Those whom a victim knew before it was attacked, and which of its hosts knew each."""

    keys: Keys
    hosts: Keys
    #: Of the flows that they opened to it.
    traits: Keys
    newcomers_a_second: float


@dataclass
class Case:
    victim: int
    #: The flows to it.
    seen: Summaries
    peers: Peers
    #: Those in force for it, and when they last changed.
    rules: list[Rule]
    since: int
    alarmed_windows: int
    #: Of a victim that is a prefix.
    host_mask: int


def rules_for(case: Case, allowed: Networks, now: int) -> list[Rule]:
    """None, until there is evidence enough. Their ends are left to the rule table."""
    seen = some(case.seen, ~allowed.hold(case.seen, "src"))
    seen = some(seen, np.argsort(-seen["last"], kind="stable")[:_MOST_SUSPECTS])
    weights, were_answered = _evidence(case, seen, now)
    seen, weights = some(seen, weights > 0), weights[weights > 0]
    if not len(seen):
        return []
    rules = _by_source(case, seen, weights)
    if not rules:
        weights = weights * ~np.isin(seen["src"], case.peers.keys)
        rules = list(_by_signature(case, seen, weights, must_limit=were_answered))
    known = [ending(rule, 0) for rule in case.rules]
    return [rule for rule in rules if rule not in known]


def _evidence(case: Case, seen: Summaries, now: int) -> tuple[Weights, bool]:
    """Each flow's weight, over the shortest past that is enough; and if they were answered."""
    is_open, is_known_peer = np.ones(len(seen), bool), np.isin(seen["src"], case.peers.keys)
    for rule in case.rules:
        is_open &= ~covers(rule, seen) | (is_known_peer & bool(rule.spares_regulars))
    pasts = [max(now - past, case.since) for past in (2 * SECOND, HORIZON)]
    for since in pasts:
        weights = packets_since(seen, since) * (is_open & ~seen["is_wanted"])
        overdue = weights * is_unanswered(seen, now)
        if weights.sum() >= _PLENTY:
            return weights, False
        if overdue.sum() >= _OVERDUE:
            return overdue, False
    weights = seen["weight"] * (is_open & seen["is_new"] & (seen["start"] >= pasts[0]))
    needed = _PLENTY if case.alarmed_windows >= _ALARMED_WINDOWS else _ANSWERED
    # A prefix's alert is of unanswered flows alone, and its answered ones are its users'.
    return weights * (weights.sum() >= needed and not case.host_mask), True


def _by_source(case: Case, seen: Summaries, weights: Weights) -> list[Rule]:
    keys, sources = np.unique(seen["src"], return_inverse=True)
    amounts, is_known_peer = np.bincount(sources, weights), np.isin(keys, case.peers.keys)
    is_heavy = amounts >= np.where(is_known_peer, _FROM_KNOWN_PEER, _OVERDUE / 2)
    room = MOST_SOURCES - sum(rule.kind == SOURCE for rule in case.rules)
    heaviest = [n for n in np.argsort(-amounts)[: max(room, 0)] if is_heavy[n]]
    if amounts[heaviest].sum() < _NEARLY_ALL * amounts[is_heavy | ~is_known_peer].sum():
        return []
    rules = []
    for number in heaviest:
        own = some(seen, sources == number)
        # Its address may be forged, so the rest of what a known peer sends goes on.
        mask, value = (
            _signature(own, weights[sources == number]) if is_known_peer[number] else (0, 0)
        )
        rules.append(
            rule := Rule(
                SOURCE,
                case.victim,
                address_of(own[0], "src"),
                mask,
                value,
                host_mask=case.host_mask,
            )
        )
        if not (is_known_peer[number] or case.host_mask) and own["has_replies"].any():
            rules.append(against_answers(rule))
    return rules


def _by_signature(
    case: Case, seen: Summaries, weights: Weights, *, must_limit: bool
) -> Iterator[Rule]:
    room, whole = MOST_SIGNATURES - sum(r.kind != SOURCE for r in case.rules), weights.sum()
    rate = max(_LOWEST_LIMIT, 2 * case.peers.newcomers_a_second)
    while weights.sum() >= max(_OVERDUE, (1 - _NEARLY_ALL) * whole):
        mask, value = _signature(seen, weights)
        if room <= 0:
            # The attack keeps changing its signature.
            mask, value = MASKS["protocol"], value & MASKS["protocol"]
        has_lookalikes = mask == MASKS["protocol"] or (case.peers.traits & mask == value).any()
        kind = LIMIT if must_limit or has_lookalikes else SIGNATURE
        interval = round(SECOND / rate) if kind == LIMIT else 0
        yield (rule := Rule(kind, case.victim, 0, mask, value, interval, True, 0, case.host_mask))
        weights, room = weights * ~covers(rule, seen), room - 1


def _signature(seen: Summaries, weights: Weights) -> tuple[int, int]:
    """A mask and a value: of the commonest protocol, and the traits that most of it shares."""

    def commonest(name: str) -> tuple[float, int, Any]:
        values, owners = np.unique(seen["traits"] & MASKS[name], return_inverse=True)
        steady = weights * (seen["steady"] & MASKS[name] > 0)
        best = np.bincount(owners, steady).argmax()
        kept = steady * (owners == best)
        return kept.sum() / weights.sum(), int(values[best]), kept

    mask, (_, value, weights), needed = MASKS["protocol"], commonest("protocol"), _NOTABLE
    names = ["src_port", "dst_port", "length"] + ["flags"] * (
        trait(value, "protocol") == Protocol.TCP
    )
    while names:
        found = {name: commonest(name) for name in names}
        name = max(found, key=lambda name: found[name][0])
        if found[name][0] < needed:
            break
        mask, value, weights = mask | MASKS[name], value | found[name][1], found[name][2]
        names.remove(name)
        needed = _NEARLY_ALL
    return mask, value
