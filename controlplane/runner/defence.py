"""A deployment's `nids`: its looks, and the API's requests about its alerts and rules."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

# `np.unique` would import this during the first attack, when the cores are busiest.
import numpy.ma  # noqa: F401
from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.errors import ControlError
from controlplane.nids import eve
from controlplane.nids.judges import Forgiving, judge_for
from controlplane.nids.lookout import Look
from controlplane.nids.model import Finding
from controlplane.nids.patrol import Patrol
from controlplane.nids.records import show
from controlplane.nids.rules import KINDS, match_of, victim_of
from controlplane.nids.sentry import Memory, Sentry, Tell
from controlplane.runner.nic import Nic
from dataplane import SECOND, LateenError
from dataplane.ports.batch import Batch
from dataplane.ports.columns import descriptor_array
from dataplane.targets.engine import Engine
from nf.nids import Nids, Rule

#: Seconds for which the runner waits for a detector before it turns to other chores.
_MOMENT = 0.02
_ALERT_FIELDS = "kind victim is_over score threshold sources source is_blocked dropped".split()


class Defence:
    def __init__(self, nids: Nids, spec: pb.Spec, tell: Tell) -> None:
        self._nids, self._tell, config = nids, tell, nids.config
        for key in ("model", "eve", "tls_cert", "tls_key", "tls_ca"):
            if (file := getattr(config, key)) and not (
                Path(file).is_absolute() or file in spec.data
            ):
                raise LateenError(f"the daemon opens `{key}` itself, so give it an absolute path")
        self._judge = Forgiving(judge_for(config, spec.data), tell)
        if config.eve:
            eve.append(config.eve, [])
        self._asker = ThreadPoolExecutor(1)
        self._asked: tuple[Look, Future[list[Finding]]] | None = None

    def start(self, engine: Engine, nic: Nic | None, memory: Memory | None) -> None:
        self._engine, self._nic = engine, nic
        self.sentry = Sentry(
            self._nids, self._tell, memory, lambda then: time.time_ns() + then - engine.now
        )
        self.sentry.lookout.begin(engine.now)
        self._patrol = Patrol(self.sentry.lookout, self._see)
        self._mirror()

    def memory(self) -> Memory:
        return replace(self.sentry.memory, rules=self.sentry.rulebook.transcript())

    def do_chores(self) -> None:
        lookout, now = self.sentry.lookout, self._engine.now
        if self._asked is None and (now >= lookout.end or lookout.has_surge()):
            self._write_back()
            look = lookout.look(now)
            self._asked = look, self._asker.submit(self._judge.judge, look.window)
        if self._asked and wait([self._asked[1]], _MOMENT).done:
            self._hear()

    def escort(self, process: Callable[[Batch], None], batch: Batch) -> None:
        """For injected packets whose times are the NF's clock."""
        times = descriptor_array(batch)["time"]
        times[:] = times.clip(self._engine.now)
        self._patrol.lead(process, batch)

    def describe(self, *, detailed: bool) -> pb.Defence:
        if detailed:
            self._write_back()
        memory, rules = self.sentry.memory, self.sentry.rulebook.in_force(self._engine.now)
        described = pb.Defence(
            detector_problem=self._judge.problem,
            attacks_under_way=len(memory.attacks),
            rules_in_force=len(rules),
            alert_counts=memory.counts,
            rules=self._described(rules) if detailed else [],
        )
        for alert in memory.alerts if detailed else ():
            told = described.alerts.add(**{name: getattr(alert, name) for name in _ALERT_FIELDS})
            told.standouts.extend(told.Standout(**each._asdict()) for each in alert.standouts)
            told.start.FromNanoseconds(alert.start)
            told.last.FromNanoseconds(alert.last)
        return described

    def lift(self, request: pb.LiftRulesRequest) -> pb.LiftRulesResponse:
        rules = self.sentry.rulebook.in_force(self._engine.now)
        try:
            victims = {str(ip_address(victim.strip())) for victim in request.victims}
        except ValueError as error:
            raise LateenError(f"a rule is a number, and a victim an address: {error}") from None
        missing = [f"rule {number}" for number in request.ids if number - 1 not in rules]
        missing += (f"rule for {v}" for v in victims - {show(victim_of(r)) for r in rules.values()})
        if missing:
            raise ControlError(StatusCode.NOT_FOUND, f"there is no {missing[0]}")
        chosen = {
            place: rule
            for place, rule in rules.items()
            if request.all or place + 1 in request.ids or show(victim_of(rule)) in victims
        }
        self._write_back()
        self.sentry.lift(chosen)
        self._mirror()
        return pb.LiftRulesResponse(lifted=self._described(chosen))

    def _see(self, look: Look) -> None:
        self._hear()
        self.sentry.act(look, self._judge.judge(look.window))

    def _hear(self) -> None:
        if self._asked:
            (look, findings), self._asked = self._asked, None
            self.sentry.act(look, findings.result())
            self._mirror()

    def _described(self, rules: dict[int, Rule]) -> list[pb.Defence.Rule]:
        return [
            pb.Defence.Rule(
                id=place + 1,
                kind=KINDS.get(rule.kind, ""),
                victim=show(victim_of(rule)),
                match=match_of(rule),
                dropped=self.sentry.rulebook.dropped(place),
                seconds_left=round((rule.until - self._engine.now) / SECOND, 1),
            )
            for place, rule in rules.items()
        ]

    def _write_back(self) -> None:
        if self._nic:
            self._nic.tier.write_back()

    def _mirror(self) -> None:
        if self._nic:
            self._nic.mirror()
