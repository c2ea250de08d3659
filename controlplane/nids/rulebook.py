"""The rules in force, which live in the NF's registers."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from controlplane.nids.rules import ending
from controlplane.nids.sightings import Keys
from dataplane import SECOND, Register
from nf.nids import RULES_ON_A_PAGE, Nids, Rule

#: A rule that drops so many in a window is still needed. A blocked user's retries are fewer.
_BUSY = 20
#: More would fill the bits, and spare a part of any flood.
MOST_REGULARS = 1 << 15


@dataclass
class Transcript:
    """For an update, which carries only the registers that packets change."""

    registers: list[bytes]
    earlier_hits: dict[int, int]


class Rulebook:
    def __init__(self, nids: Nids, former: Transcript | None = None) -> None:
        self._nids, self._lifetime = nids, round(nids.config.rule_time * SECOND)
        self._registers: tuple[Register[Any], ...] = nids.rules, nids.regulars, nids.page_sizes
        #: Of each place, before it had its rule. Only packets may change a counter.
        self._earlier_hits = former.earlier_hits if former else {}
        for number, content in enumerate(former.registers if former else ()):
            register = self._registers[number]
            register._memory[:], register._written = content, True
        self._counted = {place: self.dropped(place) for place in self.in_force(0)}
        #: The places that have been written, and the latest rules to have lost theirs.
        self._added: dict[int, Rule] = {}
        self._replaced: deque[tuple[Rule, int]] = deque(maxlen=len(nids.rules))
        self._regulars = np.frombuffer(nids.regulars._memory, np.uint8)

    def in_force(self, now: int) -> dict[int, Rule]:
        """By their places."""
        sizes = np.frombuffer(self._nids.page_sizes._memory, np.uint8).clip(0, RULES_ON_A_PAGE)
        used = np.flatnonzero(np.arange(RULES_ON_A_PAGE) < sizes[:, None]).tolist()
        return {place: rule for place in used if (rule := self._nids.rules[place]).until > now}

    def dropped(self, place: int) -> int:
        return self._nids.hits[place].packets - self._earlier_hits.get(place, 0)

    def transcript(self) -> Transcript:
        return Transcript([bytes(each._memory) for each in self._registers], self._earlier_hits)

    def history(self) -> list[tuple[Rule, int]]:
        """The rules that it has added, and what each has dropped."""
        return [*self._replaced, *((rule, self.dropped(p)) for p, rule in self._added.items())]

    def add(self, rule: Rule, now: int) -> bool:
        """Whether its page had room."""
        nids, page = self._nids, self._nids.page_of(rule.dst)
        for number, place in enumerate(range(page * RULES_ON_A_PAGE, (page + 1) * RULES_ON_A_PAGE)):
            if nids.rules[place].until <= now:
                if place in self._added:
                    self._replaced.append((self._added.pop(place), self.dropped(place)))
                self._added[place] = rule
                self._earlier_hits[place], self._counted[place] = nids.hits[place].packets, 0
                # Packets may be passing, and must not meet half of a rule.
                nids.rules[place] = ending(rule, 0)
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

    def spare(self, victim_key: int, regulars: Keys) -> None:
        bits = self._nids.regular_bit(regulars[:MOST_REGULARS], victim_key)  # type: ignore[arg-type]
        np.bitwise_or.at(self._regulars, bits >> 3, np.uint8(1 << (bits & 7)))
        self._nids.regulars._written = True

    def _clear(self) -> None:
        for register in (self._nids.page_sizes, self._nids.regulars):
            if (content := np.frombuffer(register._memory, np.uint8)).any():
                content[:], register._written = 0, True
