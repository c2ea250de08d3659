"""The controller of `nids`: it samples the meter, asks a detector, and has rules made."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from ipaddress import ip_network
from typing import Any

# `np.unique` would import this during the first attack, when the cores are busiest.
import numpy.ma  # noqa: F401

from lateen import SECOND, LateenError, Metric, NotFoundError, Report, command
from nf.nids import eve
from nf.nids.detectors import Supervised, detector_for
from nf.nids.mitigator import Memory, Mitigator
from nf.nids.model import Finding
from nf.nids.nids import Nids, Rule
from nf.nids.rules import KINDS, match_of, victim_of
from nf.nids.sampler import Snapshot
from nf.nids.schedule import Sampling

#: With live packets: the seconds between ticks, and for which one waits for the detector.
_MOMENT = 0.02


class NidsController(Sampling):
    def __init__(self, nf: Nids) -> None:
        super().__init__(nf)
        self._detector = Supervised(detector_for(nf.config), self._warn)
        if nf.config.eve:
            eve.append(nf.config.eve, [])
        self._asker = ThreadPoolExecutor(1)
        self._asked: tuple[Snapshot, Future[list[Finding]]] | None = None

    def start(self, state: Memory | None) -> None:
        self._mitigator = Mitigator(self.nf, self.runtime, state)
        self.begin(self._mitigator.sampler)
        if self.runtime.is_live:
            self.interval = _MOMENT

    def tick(self, now: int) -> None:
        if self._asked is None:
            super().tick(now)
        self._act()

    def see(self, snapshot: Snapshot) -> None:
        self._asked = snapshot, self._asker.submit(self._detector.detect, snapshot.window)

    def stop(self) -> Memory:
        super().stop()
        self._act()
        memory = self._mitigator.memory
        if not self.runtime.is_deployed and (count := memory.counts.total()) > len(memory.alerts):
            self._warn(
                "alert_lost", f"the report has the last {len(memory.alerts):,} of {count:,} alerts"
            )
        return replace(memory, rules=self._mitigator.rule_table.save())

    def status(self) -> dict[str, Any]:
        memory = self._mitigator.memory
        summary = {
            "detector_problem": self._detector.problem,
            "attacks_under_way": len(memory.attacks),
            "rules_in_force": len(self._rules()),
            "alert_counts": memory.counts,
        }
        return {"defence": summary}

    def metrics(self) -> Iterator[Metric]:
        memory = self._mitigator.memory
        for kind, count in sorted(memory.counts.items()):
            yield Metric(
                "nids_alerts_total", "Attacks that have been found.", count, {"kind": kind}
            )
        yield Metric("nids_attacks", "Attacks under way.", len(memory.attacks))
        yield Metric("nids_rules", "Rules in force.", len(self._rules()))
        yield Metric(
            "nids_detector_up", "Whether the detector answers.", not self._detector.problem
        )

    def report(self) -> Report:
        history = self._mitigator.rule_table.history()
        return {
            "alerts": [alert.row() for alert in self._mitigator.memory.alerts],
            "rules": [_described(rule, dropped) for rule, dropped in history],
        }

    @command
    def get_defence(self) -> dict[str, Any]:
        """The alerts, and the rules in force."""
        alerts = [alert.document() for alert in self._mitigator.memory.alerts]
        return {**self.status()["defence"], "alerts": alerts, "rules": self._listed(self._rules())}

    @command
    def lift_rules(
        self, ids: tuple[int, ...] = (), victims: tuple[str, ...] = (), all: bool = False
    ) -> dict[str, Any]:
        rules = self._rules()
        try:
            hosts = set(map(_victim_named, victims))
        except ValueError as error:
            raise LateenError(
                f"a rule is a number, and a victim an address or a prefix: {error}"
            ) from None
        missing = [f"rule {number}" for number in ids if number - 1 not in rules]
        missing += (f"rule for {v}" for v in hosts - set(map(victim_of, rules.values())))
        if missing:
            raise NotFoundError(f"there is no {missing[0]}")
        chosen = {
            place: rule
            for place, rule in rules.items()
            if all or place + 1 in ids or victim_of(rule) in hosts
        }
        self._mitigator.lift(chosen)
        return {"lifted": self._listed(chosen)}

    def _act(self) -> None:
        if self._asked and wait([self._asked[1]], _MOMENT if self.runtime.is_live else None).done:
            (snapshot, findings), self._asked = self._asked, None
            self._mitigator.act(snapshot, findings.result())

    def _rules(self) -> dict[int, Rule]:
        return self._mitigator.rule_table.in_force(self.runtime.now)

    def _listed(self, rules: dict[int, Rule]) -> list[dict[str, Any]]:
        return [
            _described(rule, self._mitigator.rule_table.dropped(place))
            | {"id": place + 1, "seconds_left": round((rule.until - self.runtime.now) / SECOND, 1)}
            for place, rule in rules.items()
        ]

    def _warn(self, kind: str, message: str, is_warning: bool = True) -> None:
        self.runtime.emit(kind, message, is_warning)


def _victim_named(text: str) -> str:
    prefix = ip_network(text.strip(), strict=False)
    return str(prefix if prefix.num_addresses > 1 else prefix.network_address)


def _described(rule: Rule, dropped: int) -> dict[str, Any]:
    kind, victim = KINDS.get(rule.kind, ""), victim_of(rule)
    return {"kind": kind, "victim": victim, "match": match_of(rule), "dropped": dropped}
