"""The firewall's rules as data. A rule keeps its number, and so its count, while others change."""

from itertools import chain, filterfalse
from typing import Any, NamedTuple

from lateen import (
    Counter,
    Flow,
    Flow4,
    NoRoomError,
    Record,
    Report,
    TernaryRule,
    TernaryTable,
    room_for,
    u32,
)
from nf.firewall.settings import FirewallSettings, Rule

_RANGES = ("src_port", "dst_port")


class Ruling(Record):
    number: u32
    allows: bool


class Numbered(NamedTuple):
    number: int
    ipv4: list[TernaryRule]
    ipv6: list[TernaryRule]


_NO_RULE = Numbered(0, [], [])


class Rules:
    def __init__(self, config: FirewallSettings) -> None:
        room = room_for(config.match_count, 1024)
        self.ipv4 = TernaryTable(Flow4, Ruling, ranges=_RANGES, room=room)
        self.ipv6 = TernaryTable(Flow, Ruling, ranges=_RANGES, room=room)
        self.hits = Counter(room_for(len(config.rules) + 1, 1024))
        # At first, a rule's number is its place. The default follows.
        self._default = len(config.rules)
        self._known: dict[str, Numbered] = {}
        self._free = [*range(len(self.hits) - 1, self._default, -1), *range(self._default)[::-1]]
        self._used: set[int] = set()
        self.default = Ruling(self._default, config.default == "allow")
        self.configure(config)
        # A version that exported nothing counted each rule at its place.
        places = [*(self._known[rule.identity].number for rule in config.rules), self._default]
        self.hits.renumber(dict(reversed([*enumerate(places)])))

    def configure(self, config: FirewallSettings) -> None:
        identities = [rule.identity for rule in config.rules]
        listed = dict(zip(identities, config.rules, strict=True))
        if len(listed) >= len(self.hits):
            raise NoRoomError(f"it has room for {len(self.hits) - 1:,} rules")
        self._free += [self._known.pop(gone).number for gone in self._known.keys() - listed.keys()]
        for identity in filterfalse(self._known.__contains__, listed):
            self._known[identity] = self._number(listed[identity])
        _, ipv4, ipv6 = zip(_NO_RULE, *map(self._known.__getitem__, listed), strict=True)
        self.ipv4.replace(chain.from_iterable(ipv4))
        self.ipv6.replace(chain.from_iterable(ipv6))
        self._config = config

    def export_state(self) -> dict[str, int]:
        return {identity: each.number for identity, each in self._known.items()} | {
            "default": self._default
        }

    def import_state(self, former: dict[str, int]) -> None:
        now = self.export_state()
        self.hits.renumber({former[each]: now[each] for each in former.keys() & now.keys()})

    def report(self) -> Report:
        firsts: dict[int, tuple[str, str]] = {}
        for place, rule in enumerate(self._config.rules):
            number = self._known[rule.identity].number
            firsts.setdefault(number, (rule.name or f"rules[{place}]", rule.action))
        firsts[self._default] = "default", self._config.default
        rows: list[dict[str, Any]] = [
            {"rule": name, "action": action, "packets": packets}
            for number, (name, action) in firsts.items()
            if (packets := self.hits[number].packets)
        ]
        return {"rules that matched": rows}

    def _number(self, rule: Rule) -> Numbered:
        number = self._free.pop()
        if number in self._used:
            self.hits.reset(number)
        self._used.add(number)
        ruling = Ruling(number, rule.action == "allow")
        return Numbered(
            number,
            [self.ipv4.rule(ruling, **match) for match in rule.matches(4)],
            [self.ipv6.rule(ruling, **match) for match in rule.matches(6)],
        )
