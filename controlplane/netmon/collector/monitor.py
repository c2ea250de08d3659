"""All that the collector knows. It does no input or output, and is told the time."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from controlplane.api import netmon_pb2 as pb
from controlplane.kubernetes.inventory import Inventory
from controlplane.netmon.collector import schedule
from controlplane.netmon.collector.assignments import Assignment
from controlplane.netmon.collector.diagnosis import Cause, Diagnosis, Group, groups_of
from controlplane.netmon.collector.findings import SILENT, Finding, Findings, evidence_of
from controlplane.netmon.collector.layers import Layers
from controlplane.netmon.collector.paths import KINDS, LOSS, Delay, Path
from controlplane.netmon.collector.workloads import Workloads, link_between

#: Seconds without a report that make an agent silent: once it has reported, and before. A new
#: one waits for its image, and for the kubelet to refresh its secret.
SILENCE, FIRST_SILENCE = 5, 300
#: Seconds after which a report is too old to judge by, and a path is no longer being probed.
_STALE, _IDLE = 3, 5
#: The links whose baselines are kept between visits.
MOST_RESTING = 100_000
_TIDYING, _ACKNOWLEDGING, _CHECKING = 5, 5, 0.5


@dataclass
class Agent:
    #: When its next report is overdue.
    deadline: float
    heard: float = 0
    #: Since when its reports have come without a gap.
    steady_since: float = 0
    run: int = 0
    number: int = 0
    dropped_reports: int = 0
    assignment: Assignment = field(default_factory=lambda: Assignment({}, {}))
    #: By whether they were to a node, and whether they were lost.
    probes: Counter[tuple[bool, bool]] = field(default_factory=Counter)


class Monitor:
    def __init__(self, inventory: Inventory, tell: Callable[[Finding], None]) -> None:
        self.inventory, self.workloads = inventory, Workloads(inventory)
        self.findings = Findings(tell)
        self.agents: dict[str, Agent] = {}
        #: By a pod's uid, or a link's component.
        self.paths: dict[str, Path] = {}
        self._resting: dict[str, Path] = {}
        self._groups: defaultdict[Group, set[Path]] = defaultdict(set)
        self.suspects: set[Path] = set()
        self._diagnosis = Diagnosis(self._groups.__getitem__)
        self._layers, self._of_checks, self._checked = Layers(inventory), dict[str, Finding](), 0.0
        self._epoch, self._ring, self._places = -1, list[str](), dict[str, int]()
        self._reviewed = self._tidied = self._awake_since = 0.0

    def hear(self, report: pb.Report, now: float, *, is_first: bool) -> pb.Plan | None:
        """`is_first` is of its stream. Most reports need no answer."""
        node = report.node
        agent = self.agents.setdefault(node, Agent(now))
        if report.run != agent.run or now - agent.heard > 1.5:
            agent.steady_since = now
        agent.heard, agent.deadline = now, now + SILENCE
        if report.run != agent.run or report.number > agent.number:
            agent.run, agent.number = report.run, report.number
            agent.dropped_reports, is_fresh = report.dropped_reports, report.age_seconds < _STALE
            for row in report.traffic:
                self.workloads.see(node, row, now)
            for probes in report.probes:
                self._see(agent, node, probes, now, is_fresh=is_fresh)
            if is_fresh:
                self._layers.hear(node, report.failures, now)
        if is_first or report.number % 2:
            assignment = self._assignment_of(node, now)
            if is_first or assignment != agent.assignment:
                agent.assignment, targets = assignment, assignment.message(self.inventory, node)
                return pb.Plan(received=agent.number, targets=targets)
        return None if report.number % _ACKNOWLEDGING else pb.Plan(received=agent.number)

    def review(self, now: float) -> None:
        """Several times a second."""
        if now - self._reviewed > 2:
            # It is the collector that has been away.
            self._awake_since = now
        self._reviewed = now
        self._follow_nodes(now)
        if now - self._tidied >= _TIDYING:
            self._tidy(now)
        self.suspects = {p for p in self.suspects if p.is_suspect and self._exists(p)}
        known = {c: f.kind for c, f in self.findings.active.items() if f.kind in KINDS}
        causes = self._diagnosis.causes(self.suspects, known, now)
        present = {each: self._finding(each, cause, now) for each, cause in causes.items()}
        if now - self._checked >= _CHECKING:
            self._checked, self._of_checks = now, self._findings_of_checks(causes, now)
        present = self._of_checks | present
        for node, agent in self.agents.items():
            if now > agent.deadline and now > self._awake_since + SILENCE:
                component = f"node/{node}"
                if component in causes and causes[component].kind == LOSS:
                    # Its reports are being lost too, and may be slow to resume.
                    agent.deadline = now + SILENCE
                elif component not in present:
                    since = f"for {now - agent.heard:.0f} s" if agent.heard else "at all"
                    evidence = f"its agent has not reported {since}"
                    present[component] = Finding(component, SILENT, evidence, time.time())
        self.findings.uphold(present, now)

    def _findings_of_checks(self, causes: dict[str, Cause], now: float) -> dict[str, Finding]:
        if not self._layers.failing:
            return {}

        def is_joined(node: str, other: str) -> bool:
            path = self.paths.get(link_between(node, other))
            return path is not None and any(now - d.heard < _STALE for d in path.delays.values())

        reporting = ((n, a) for n, a in self.agents.items() if now - a.heard < SILENCE)
        plans = {node: agent.assignment.checks for node, agent in reporting}
        lossy = {component for component, cause in causes.items() if cause.kind == LOSS}
        lossy |= {path.component for path in self.suspects if path.loss.is_bad}
        known = {component: each.kind for component, each in self.findings.active.items()}
        return {
            component: Finding(component, fault.kind, fault.evidence, time.time(), uid=fault.uid)
            for component, fault in self._layers.faults(plans, lossy, is_joined, known, now).items()
        }

    def _see(
        self, agent: Agent, node: str, probes: pb.Probes, now: float, *, is_fresh: bool
    ) -> None:
        target = self.inventory.members.get(probes.target)
        if (
            target is None
            or target.kind == "service"
            or (target.kind == "pod") != (target.node == node)
        ):
            return
        is_node, lost, bursts = target.kind == "node", probes.lost, probes.bursts
        if probes.unanswered and self._would_answer(target.name, now):
            lost, bursts = lost + probes.unanswered, bursts + 1
        agent.probes[is_node, False] += probes.answered
        if lost:
            agent.probes[is_node, True] += lost
        if not is_fresh or not (is_node or target.is_running) or not probes.answered + lost:
            return
        key = link_between(node, target.name) if is_node else target.uid
        if (path := self.paths.get(key)) is None:
            new = (
                Path(key, (node, target.name)) if is_node else Path(target.component, (node,), key)
            )
            path = self.paths[key] = self._resting.pop(key, new)
            for group in groups_of(path):
                self._groups[group].add(path)
        path.heard = now
        path.loss.see(probes.answered + lost, lost, bursts, now)
        if probes.least_seconds > 0:
            if (delay := path.delays.get(series := (node, probes.is_udp))) is None:
                delay = path.delays[series] = Delay()
            delay.see(probes.least_seconds, now)
            if delay.onset:
                self.suspects.add(path)
        if path.loss.onset:
            self.suspects.add(path)

    def _would_answer(self, node: str, now: float) -> bool:
        agent = self.agents.get(node)
        return bool(agent and now - agent.heard < 1.5 and now - agent.steady_since > SILENCE)

    def _assignment_of(self, node: str, now: float) -> Assignment:
        self._follow_nodes(now)
        if (place := self._places.get(node)) is None:
            return Assignment.of(self.inventory, node, (), with_servers=False)
        failing = {key[:2] for key in self._layers.failing.get(node, ())}
        suspects = {n for link in self._groups[node, True] & self.suspects for n in link.nodes}
        suspects |= {target for kind, target in failing if kind == pb.Check.POD}
        others = sorted(each for each in suspects if each != node and each in self._places)
        is_due = schedule.checks_servers(place, len(self._ring), now)
        is_due |= any(kind != pb.Check.POD for kind, _ in failing)
        peers = schedule.peers_of(place, self._ring, now, others)
        return Assignment.of(self.inventory, node, peers, with_servers=is_due)

    def _follow_nodes(self, now: float) -> None:
        if self._epoch != self.inventory.epoch:
            nodes, self._epoch = self.inventory.nodes, self.inventory.epoch
            self.agents = {
                name: self.agents.get(name) or Agent(now + FIRST_SILENCE)
                for name in nodes
                if nodes[name].is_running
            }
            self._ring = sorted(name for name, node in nodes.items() if node.addresses)
            self._places = {name: place for place, name in enumerate(self._ring)}

    def _exists(self, path: Path) -> bool:
        if path.uid:
            pod = self.inventory.members.get(path.uid)
            return bool(pod and pod.is_running)
        return all(node in self.inventory.nodes for node in path.nodes)

    def _tidy(self, now: float) -> None:
        self._tidied = now
        self.workloads.tidy(now)
        for key, path in [(key, p) for key, p in self.paths.items() if now - p.heard > _IDLE]:
            del self.paths[key]
            self.suspects.discard(path)
            for group in groups_of(path):
                self._groups[group].discard(path)
            if self._exists(path):
                path.rest()
                self._resting[key] = path
        for key in list(self._resting)[: max(len(self._resting) - MOST_RESTING, 0)]:
            del self._resting[key]
        for path in self.suspects:
            path.rest(before=now - _IDLE)

    def _finding(self, component: str, cause: Cause, now: float) -> Finding:
        evidence, first = evidence_of(cause), cause.paths[0]
        if repeats := self.workloads.retransmissions(component, now):
            evidence += f"; its traffic has needed {repeats:,} retransmissions"
        if component != first.component or not first.uid:
            return Finding(component, cause.kind, evidence, time.time())
        pod = self.inventory.members[first.uid]
        services = "".join(f", service {name}" for name in self.inventory.services_of(pod))
        evidence += f"; workload {pod.workload}{services}, node {pod.node}"
        return Finding(component, cause.kind, evidence, time.time(), uid=pod.uid)
