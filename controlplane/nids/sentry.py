"""Acting on what a detector finds: alerts begin and end, and rules are made."""

from collections import Counter, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np

from controlplane.nids import eve
from controlplane.nids.acquaintances import Acquaintances
from controlplane.nids.alerts import Alert
from controlplane.nids.features import HORIZON, WINDOW
from controlplane.nids.lookout import Look, Lookout
from controlplane.nids.mitigation import Case, Circle, rules_for
from controlplane.nids.model import Finding
from controlplane.nids.networks import Networks
from controlplane.nids.records import show
from controlplane.nids.rulebook import Rulebook, Transcript
from controlplane.nids.rules import is_against_answers, match_of, victim_of
from controlplane.nids.sightings import Sightings, address_of, some
from dataplane import SECOND, Address, LateenError, PrefixSet
from nf.nids import SOURCE, Nids, Rule, host_key

#: Takes an event's kind and message.
Tell = Callable[[str, str], None]

MOST_ALERTS = 1024
_QUIET = 5 * WINDOW
_VICTIMS_A_LOOK = 32


@dataclass
class Attack:
    alert: Alert
    circle: Circle
    #: On the NF's clock: the latest sign of it, and the latest change to its rules.
    last: int
    changed: int = 0
    alarmed_windows: int = 0
    #: Someone has lifted one of its rules, and so it gets no more.
    is_pardoned: bool = False


@dataclass
class Memory:
    """What an update hands on."""

    acquaintances: Acquaintances = field(default_factory=Acquaintances)
    #: By the victim's key.
    attacks: dict[int, Attack] = field(default_factory=dict)
    #: The latest, and how many there have been of each kind.
    alerts: deque[Alert] = field(default_factory=lambda: deque(maxlen=MOST_ALERTS))
    counts: Counter[str] = field(default_factory=Counter)
    rules: Transcript | None = None


class Sentry:
    """`date_of` turns a time on the NF's clock into one since 1970."""

    def __init__(
        self,
        nids: Nids,
        tell: Tell,
        memory: Memory | None = None,
        date_of: Callable[[int], int] = int,
    ) -> None:
        self._nids, self._tell, self._date_of = nids, tell, date_of
        self.memory = memory or Memory()
        self.lookout = Lookout(nids, self.memory.acquaintances)
        self.rulebook = Rulebook(nids, self.memory.rules)
        self._allowed = Networks(nids.allowed)
        self._protected = Networks(PrefixSet(Address, nids.config.protect))
        if nids.config.alert_only:
            self.rulebook.lift(self.rulebook.in_force(0))

    def act(self, look: Look, findings: list[Finding]) -> None:
        attacks, now = self.memory.attacks, look.time
        if look.is_final:
            self._review(now)
        rules = self.rulebook.in_force(now).values() if findings else ()
        culprits = {host_key(rule.dst) for rule in rules if is_against_answers(rule)}
        by_host = {int(look.hosts[finding.row]): finding for finding in findings}
        if by_host and self._nids.config.protect:
            protected = look.seen["dst"][self._protected.hold(look.seen, "dst")]
            by_host = {key: by_host[key] for key in by_host.keys() & np.unique(protected).tolist()}
        for key in by_host.keys() & attacks.keys():
            self._note_sign(attacks[key], now)
            attacks[key].alarmed_windows += look.is_final
        urgency = sorted(by_host.keys() - culprits, key=lambda k: (k in attacks, -by_host[k].score))
        for key in urgency[:_VICTIMS_A_LOOK]:
            self._defend(key, by_host[key], some(look.seen, look.seen["dst"] == key), now)
        if look.is_final:
            self.lookout.learn(look, attacks)

    def lift(self, rules: dict[int, Rule]) -> None:
        self.rulebook.lift(rules)
        for rule in rules.values():
            victim = victim_of(rule)
            self._tell("rule_lifted", f"for {show(victim)}, no longer dropping: {match_of(rule)}")
            if attack := self.memory.attacks.get(host_key(victim)):
                attack.is_pardoned = True

    def _defend(self, key: int, finding: Finding, seen: Sightings, now: int) -> None:
        attack, is_new = self.memory.attacks.get(key), key not in self.memory.attacks
        if attack is None:
            if len(self.memory.attacks) == MOST_ALERTS:
                return
            attack = self._begin(key, finding, seen, now)
        was_blocked = attack.alert.is_blocked
        if not (self._nids.config.alert_only or attack.is_pardoned):
            self._mitigate(attack, seen, now)
        if self._nids.config.eve and (is_new or attack.alert.is_blocked != was_blocked):
            try:
                eve.append(self._nids.config.eve, [attack.alert])
            except LateenError as error:
                self._tell("alert_lost", str(error))

    def _begin(self, key: int, finding: Finding, seen: Sightings, now: int) -> Attack:
        alert, known = Alert.of(finding, seen, now, self._date_of(now)), self.memory.acquaintances
        # Whoever came as such an attack began may be a part of it.
        before = now - 2 * WINDOW * alert.is_of_answered_flows
        callers, traits, firsts = known.callers(key, before)
        span = np.clip(before - firsts.min(initial=before), SECOND, 6 * HORIZON)
        rate = np.sum(firsts >= before - span) * SECOND / span
        circle = Circle(np.concatenate([callers, known.called(key, before)]), traits, float(rate))
        self.memory.attacks[key] = attack = Attack(alert, circle, now)
        self.memory.alerts.append(alert)
        self.memory.counts[alert.kind] += 1
        self._tell("attack", alert.summary)
        return attack

    def _mitigate(self, attack: Attack, seen: Sightings, now: int) -> None:
        victim = address_of(seen[0], "dst")
        own = [rule for rule in self.rulebook.in_force(now).values() if victim_of(rule) == victim]
        case = Case(victim, seen, attack.circle, own, attack.changed, attack.alarmed_windows)
        rules = [
            rule
            for rule in rules_for(case, self._allowed, now)
            if not _silences_a_victim(rule, self.memory.attacks)
        ]
        if rules:
            self.rulebook.spare(host_key(victim), attack.circle.keys)
        for rule in rules:
            if self.rulebook.add(rule, now):
                attack.changed, attack.alert.is_blocked = now + 1, True
                self._tell("rule", f"for {show(victim)}, dropping: {match_of(rule)}")
                self.lookout.stay_alert()

    def _review(self, now: int) -> None:
        attacks = self.memory.attacks
        for rule, dropped in self.rulebook.review(now):
            if dropped and (attack := attacks.get(host_key(victim_of(rule)))):
                attack.alert.dropped += dropped
                self._note_sign(attack, now)
        for key in [key for key, attack in attacks.items() if now - attack.last >= _QUIET]:
            alert = attacks.pop(key).alert
            alert.is_over = True
            outcome = f"{(alert.last - alert.start) / SECOND:.0f} s, {alert.dropped:,} dropped"
            self._tell("attack_ended", f"{alert.kind} against {alert.victim} is over: {outcome}")

    def _note_sign(self, attack: Attack, now: int) -> None:
        attack.last, attack.alert.last = now, self._date_of(now)


def _silences_a_victim(rule: Rule, victims: Collection[int]) -> bool:
    return rule.kind == SOURCE and host_key(rule.src) in victims and not is_against_answers(rule)
