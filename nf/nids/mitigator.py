"""Acting on what a detector finds: alerts begin and end, and rules are made."""

from collections import Counter, deque
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from lateen import SECOND, Address, LateenError, PrefixSet, Runtime
from nf.nids import eve, prefixes
from nf.nids.alerts import Alert
from nf.nids.features import HORIZON, WINDOW
from nf.nids.known_peers import KnownPeers
from nf.nids.model import Finding
from nf.nids.networks import Networks
from nf.nids.nids import SOURCE, Nids, Rule, host_key
from nf.nids.rule_search import Case, Peers, rules_for
from nf.nids.rule_table import RuleTable, SavedRules
from nf.nids.rules import is_against_answers, key_of, match_of, name_of, victim_of
from nf.nids.sampler import FlowSampler, Snapshot
from nf.nids.summaries import Summaries, address_of, some

MOST_ALERTS = 1024
_QUIET = 5 * WINDOW
_VICTIMS_A_LOOK = 32


@dataclass
class Attack:
    alert: Alert
    peers: Peers
    #: On the NF's clock: the latest sign of it, and the latest change to its rules.
    last: int
    changed: int = 0
    alarmed_windows: int = 0
    #: Someone has lifted one of its rules, and so it gets no more.
    is_lifted: bool = False
    #: Of an attack on a prefix: its address and its host mask.
    prefix: tuple[int, int] | None = None


@dataclass
class Memory:
    """What an update hands on."""

    known_peers: KnownPeers = field(default_factory=KnownPeers)
    #: By the key of the victim, or of its block.
    attacks: dict[int, Attack] = field(default_factory=dict)
    #: The latest, and how many there have been of each kind.
    alerts: deque[Alert] = field(default_factory=lambda: deque(maxlen=MOST_ALERTS))
    counts: Counter[str] = field(default_factory=Counter)
    rules: SavedRules | None = None


class Mitigator:
    def __init__(self, nids: Nids, runtime: Runtime, memory: Memory | None = None) -> None:
        self._nids, self._runtime = nids, runtime
        self.memory = memory or Memory()
        self.sampler = FlowSampler(nids, self.memory.known_peers)
        self.rule_table = RuleTable(nids, self.memory.rules)
        self._allowed = Networks(nids.allowed)
        self._protected = Networks(PrefixSet(Address, nids.config.protect))
        if nids.config.alert_only:
            self.rule_table.lift(self.rule_table.in_force(0))

    def act(self, snapshot: Snapshot, findings: list[Finding]) -> None:
        attacks, now = self.memory.attacks, snapshot.time
        if snapshot.is_final:
            self._review(now)
        rules = self.rule_table.in_force(now).values() if findings else ()
        attackers = {host_key(rule.dst) for rule in rules if is_against_answers(rule)}
        by_key = {int(snapshot.hosts[finding.row]): finding for finding in findings}
        seen, first_block = snapshot.seen, len(snapshot.window.destinations)
        if by_key and self._nids.config.protect:
            seen = some(seen, self._protected.hold(seen, "dst"))
            # A block's flood may be on its other hosts.
            blocks = prefixes.spread_packets(seen, now - HORIZON, snapshot.start)[0]
            protected = {*np.unique(seen["dst"]).tolist(), *blocks.tolist()}
            by_key = {key: by_key[key] for key in by_key.keys() & protected}
        for key in by_key.keys() & attacks.keys():
            self._note_sign(attacks[key], now)
            attacks[key].alarmed_windows += snapshot.is_final
        urgency = sorted(
            by_key.keys() - attackers,
            key=lambda k: (by_key[k].row < first_block, k in attacks, -by_key[k].score),
        )
        for key in urgency[:_VICTIMS_A_LOOK]:
            is_block = by_key[key].row >= first_block
            own = some(seen, (prefixes.blocks_of(seen) if is_block else seen["dst"]) == key)
            # A block's rules see to its hosts.
            if is_block or key in attacks or int(prefixes.blocks_of(own)[0]) not in by_key:
                self._defend(key, by_key[key], own, now, is_block=is_block)
        if snapshot.is_final:
            self.sampler.learn(snapshot, attacks)

    def lift(self, rules: dict[int, Rule]) -> None:
        self.rule_table.lift(rules)
        for rule in rules.values():
            self._runtime.emit(
                "rule_lifted", f"for {victim_of(rule)}, no longer dropping: {match_of(rule)}"
            )
            if attack := self.memory.attacks.get(key_of(rule)):
                attack.is_lifted = True

    def _defend(
        self, key: int, finding: Finding, seen: Summaries, now: int, *, is_block: bool
    ) -> None:
        attack, is_new = self.memory.attacks.get(key), key not in self.memory.attacks
        if attack is None:
            if len(self.memory.attacks) == MOST_ALERTS:
                return
            attack = self._begin(key, finding, seen, now)
        if is_block:
            self._widen(attack, seen)
        if is_new:
            # A replay's report has its alerts already.
            self._runtime.emit("attack", attack.alert.summary, self._runtime.is_deployed)
        was_blocked = attack.alert.is_blocked
        if not (self._nids.config.alert_only or attack.is_lifted):
            self._mitigate(attack, seen, now)
        if self._nids.config.eve and (is_new or attack.alert.is_blocked != was_blocked):
            try:
                eve.append(self._nids.config.eve, [attack.alert])
            except LateenError as error:
                self._runtime.emit("alert_lost", str(error), True)

    def _begin(self, key: int, finding: Finding, seen: Summaries, now: int) -> Attack:
        alert, known = (
            Alert.of(finding, seen, now, self._runtime.date_of(now)),
            self.memory.known_peers,
        )
        # Whoever came as such an attack began may be a part of it.
        before = now - 2 * WINDOW * alert.is_of_answered_flows
        callers, hosts, traits, firsts = known.callers(victims := np.unique(seen["dst"]), before)
        span = np.clip(before - firsts.min(initial=before), SECOND, 6 * HORIZON)
        rate = np.sum(firsts >= before - span) * SECOND / span
        called, calling = known.called(victims, before)
        peers = Peers(np.r_[callers, called], np.r_[hosts, calling], traits, float(rate))
        self.memory.attacks[key] = attack = Attack(alert, peers, now)
        self.memory.alerts.append(alert)
        self.memory.counts[alert.kind] += 1
        return attack

    def _widen(self, attack: Attack, seen: Summaries) -> None:
        """A flood that sweeps through its prefix shows only a part of it at first."""
        address, mask = prefixes.covering(seen)
        former, former_mask = attack.prefix or (address, mask)
        mask |= former_mask | (1 << (address ^ former).bit_length()) - 1
        if attack.prefix and mask != former_mask:
            rules = self.rule_table.in_force(0).items()
            self.rule_table.lift([p for p, r in rules if victim_of(r) == attack.alert.victim])
        attack.prefix = address & ~mask, mask
        attack.alert.victim = name_of(*attack.prefix)

    def _mitigate(self, attack: Attack, seen: Summaries, now: int) -> None:
        (victim, mask), name = attack.prefix or (address_of(seen[0], "dst"), 0), attack.alert.victim
        own = [rule for rule in self.rule_table.in_force(now).values() if victim_of(rule) == name]
        case = Case(victim, seen, attack.peers, own, attack.changed, attack.alarmed_windows, mask)
        rules = [
            rule
            for rule in rules_for(case, self._allowed, now)
            if not _silences_a_victim(rule, self.memory.attacks)
        ]
        if rules:
            self.rule_table.spare(attack.peers.keys, attack.peers.hosts)
        for rule in rules:
            if self.rule_table.add(rule, now):
                attack.changed, attack.alert.is_blocked = now + 1, True
                self._runtime.emit("rule", f"for {name}, dropping: {match_of(rule)}")
                self.sampler.stay_alert()

    def _review(self, now: int) -> None:
        attacks = self.memory.attacks
        for rule, dropped in self.rule_table.review(now):
            if dropped and (attack := attacks.get(key_of(rule))):
                attack.alert.dropped += dropped
                self._note_sign(attack, now)
        for key in [key for key, attack in attacks.items() if now - attack.last >= _QUIET]:
            alert = attacks.pop(key).alert
            alert.is_over = True
            outcome = f"{(alert.last - alert.start) / SECOND:.0f} s, {alert.dropped:,} dropped"
            self._runtime.emit(
                "attack_ended", f"{alert.kind} against {alert.victim} is over: {outcome}"
            )

    def _note_sign(self, attack: Attack, now: int) -> None:
        attack.last, attack.alert.last = now, self._runtime.date_of(now)


def _silences_a_victim(rule: Rule, victims: Collection[int]) -> bool:
    return rule.kind == SOURCE and host_key(rule.src) in victims and not is_against_answers(rule)
