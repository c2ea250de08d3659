"""The control plane of `nids`, in a replay."""

from collections.abc import Callable

from controlplane.nids import eve
from controlplane.nids.judges import Forgiving, judge_for
from controlplane.nids.lookout import Look
from controlplane.nids.patrol import Patrol
from controlplane.nids.records import show
from controlplane.nids.rules import KINDS, match_of, victim_of
from controlplane.nids.sentry import Sentry
from dataplane import Report
from dataplane.ports.batch import Batch
from nf.nids import Nids


class Defence:
    """The settings are checked at once, and `start` follows the engine's."""

    def __init__(self, nids: Nids) -> None:
        self._nids, self._judge = nids, Forgiving(judge_for(nids.config), self._hear)
        self.warnings: list[str] = []
        if nids.config.eve:
            eve.append(nids.config.eve, [])

    def start(self, process: Callable[[Batch], None]) -> None:
        self._process, self._sentry = process, Sentry(self._nids, self._hear)
        self._patrol = Patrol(self._sentry.lookout, self._see)

    def process(self, batch: Batch) -> None:
        self._patrol.lead(self._process, batch)

    def finish(self) -> Report:
        self._patrol.finish()
        memory = self._sentry.memory
        if (count := memory.counts.total()) > len(memory.alerts):
            self.warnings.append(
                f"the report has the last {len(memory.alerts):,} of {count:,} alerts"
            )
        return {
            "alerts": [alert.row() for alert in memory.alerts],
            "rules": [
                {"kind": KINDS[rule.kind], "victim": show(victim_of(rule)), "match": match_of(rule)}
                | {"dropped": dropped}
                for rule, dropped in self._sentry.rulebook.history()
            ],
        }

    def _see(self, look: Look) -> None:
        self._sentry.act(look, self._judge.judge(look.window))

    def _hear(self, kind: str, message: str) -> None:
        if kind in ("detector_down", "alert_lost") and message not in self.warnings:
            self.warnings.append(message)
