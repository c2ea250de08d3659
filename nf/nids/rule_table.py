"""The rules in force, which live in the NF's registers."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lateen import SECOND, Register
from nf.nids.nids import RULES_ON_A_PAGE, Nids, Rule
from nf.nids.rules import ending
from nf.nids.summaries import Keys

#: A rule that drops so many in a window is still needed. A blocked user's retries are fewer.
_BUSY = 20
#: More would fill the bits, and spare a part of any flood.
MOST_KNOWN_PEERS = 1 << 15


@dataclass
class SavedRules:
    """For an update, which carries only the registers that packets change."""

    registers: list[NDArray[Any]]
    earlier_hits: dict[int, int]


class RuleTable:
    def __init__(self, nids: Nids, former: SavedRules | None = None) -> None:
        self._nids, self._lifetime = nids, round(nids.config.rule_time * SECOND)
        self._registers: list[Register[Any]] = [nids.rules, nids.known_peers, nids.page_sizes]
        #: Of each place, before it had its rule.
        self._earlier_hits = former.earlier_hits if former else {}
        saved = former.registers if former else []
        for register, values in zip(self._registers, saved, strict=False):
            register.assign(values)
        self._counted = {place: self.dropped(place) for place in self.in_force(0)}
        #: The places that have been written, and the latest rules to have lost theirs.
        self._added: dict[int, Rule] = {}
        self._replaced: deque[tuple[Rule, int]] = deque(maxlen=len(nids.rules))

    def in_force(self, now: int) -> dict[int, Rule]:
        """By their places."""
        sizes = self._nids.page_sizes.array().clip(0, RULES_ON_A_PAGE)
        used = np.flatnonzero(np.arange(RULES_ON_A_PAGE) < sizes[:, None]).tolist()
        return {place: rule for place in used if (rule := self._nids.rules[place]).until > now}

    def dropped(self, place: int) -> int:
        return self._nids.hits[place].packets - self._earlier_hits.get(place, 0)

    def save(self) -> SavedRules:
        return SavedRules([each.array().copy() for each in self._registers], self._earlier_hits)

    def history(self) -> list[tuple[Rule, int]]:
        """The rules that it has added, and what each has dropped."""
        return [*self._replaced, *((rule, self.dropped(p)) for p, rule in self._added.items())]

    def add(self, rule: Rule, now: int) -> bool:
        """Whether its page had room."""
        nids, page = self._nids, 0 if rule.host_mask else self._nids.page_of(rule.dst)
        for number, place in enumerate(range(page * RULES_ON_A_PAGE, (page + 1) * RULES_ON_A_PAGE)):
            if nids.rules[place].until <= now:
                if place in self._added:
                    self._replaced.append((self._added.pop(place), self.dropped(place)))
                self._added[place] = rule
                self._earlier_hits[place], self._counted[place] = nids.hits[place].packets, 0
                nids.rules[place] = ending(rule, now + self._lifetime)
                nids.page_sizes[page] = max(nids.page_sizes[page], number + 1)
                return True
        return False

    def lift(self, places: Iterable[int]) -> None:
        for place in places:
            self._nids.rules[place] = ending(self._nids.rules[place], 0)

    def review(self, now: int) -> list[tuple[Rule, int]]:
        """Once a window. Return the rules, and what each has dropped since the last time."""
        rules, work = self.in_force(now - SECOND), []
        for place, rule in rules.items():
            count = self.dropped(place)
            work.append((rule, count - self._counted.get(place, 0)))
            self._counted[place] = count
            if work[-1][1] >= _BUSY:
                self._nids.rules[place] = ending(rule, now + self._lifetime)
        if not rules:
            self._clear()
        return work

    def spare(self, peers: Keys, hosts: Keys) -> None:
        """Each peer, when it sends to the host beside it."""
        bits = self._nids.known_peer_bit(peers[:MOST_KNOWN_PEERS], hosts[:MOST_KNOWN_PEERS])  # type: ignore[arg-type]
        bitmap = self._nids.known_peers.array().copy()
        np.bitwise_or.at(bitmap, bits >> 3, np.uint8(1 << (bits & 7)))
        self._nids.known_peers.assign(bitmap)

    def _clear(self) -> None:
        for register in (self._nids.page_sizes, self._nids.known_peers):
            if register.array().any():
                register.assign(0)
