"""The collector's verdicts on simulated clusters, in virtual time."""

import random
from collections import Counter

import pytest

from controlplane.api import netmon_pb2 as pb
from controlplane.kubernetes.inventory import PROBE_LABEL, RESPONDER, Inventory, packed
from controlplane.netmon.collector import metrics, schedule, workloads
from controlplane.netmon.collector.monitor import Monitor
from controlplane.netmon.collector.workloads import link_between
from testbed.cluster import objects


class Simulation:
    def __init__(self, nodes=4, pods=3, seed=0):
        self.inventory, self.chance, self.now = Inventory(), random.Random(seed), 1000.0
        self.monitor, self.names = Monitor(self.inventory, lambda _: None), []
        for node in range(nodes):
            self.names.append(f"n{node}")
            self.add(objects.node(f"n{node}", f"10.0.{node}.1"))
            for pod in range(pods):
                self.add(objects.pod("web", f"{node}x{pod}", f"n{node}", f"10.244.{node}.{pod}"))
            self.add(objects.pod(RESPONDER, str(node), f"n{node}", f"10.245.{node}.2"))
        service = objects.service("default", RESPONDER, "TCP", 9646, "10.96.0.96", "fd96::96")
        service["metadata"]["labels"] = {PROBE_LABEL: "true"}
        self.add(service)
        #: Whether a node's check fails, and how: a `Failure`'s further fields, or None.
        self.fails, self.checks, self.streaks = lambda node, check, size: None, {}, Counter()
        self.faults, self.silent, self.targets, self.number = {}, set(), {}, 0
        self.run(8)

    def add(self, item):
        self.inventory.change(item["kind"].lower(), item["metadata"]["uid"], item)

    def run(self, seconds):
        for _ in range(seconds):
            self.number += 1
            for node in self.names:
                self.now += 1 / len(self.names)
                if node not in self.silent:
                    plan = self.monitor.hear(self.report(node), self.now, is_first=self.number == 1)
                    if plan and plan.HasField("targets"):
                        self.targets[node] = [each.id for each in plan.targets.targets]
                        self.checks[node] = plan.targets.checks
                self.monitor.review(self.now)

    def report(self, node):
        report = pb.Report(node=node, run=1, number=self.number)
        for target in filter(None, map(self.inventory.members.get, self.targets.get(node, ()))):
            crossed = [target.component]
            if target.kind == "node":
                crossed += [f"node/{node}", link_between(node, target.name)]
            faults = [self.faults[each] for each in crossed if each in self.faults]
            loss, delay = (sum(f.get(kind, 0) for f in faults) for kind in ("loss", "delay"))
            lost, least = (
                sum(self.chance.random() < loss for _ in range(30)),
                self.chance.uniform(1e-4, 3e-4),
            )
            report.probes.add(
                target=target.uid,
                answered=30 - lost,
                lost=lost,
                bursts=min(lost, 10),
                least_seconds=(least + delay) * (lost < 30),
            )
        for check in self.checks.get(node, ()):
            for size in (0, 1450)[: 1 + (check.kind == pb.Check.POD)]:
                how, key = self.fails(node, check, size), (node, check.kind, check.target, size)
                self.streaks[key] = streak = 0 if how is None else self.streaks[key] + 1
                if streak > 1:
                    address = next(iter(check.addresses), "169.254.20.10")
                    named = {"kind": check.kind, "target": check.target, "address": address}
                    counts = {"sent": streak, "failed": streak, "is_down": streak > 2}
                    report.failures.add(**named, **counts, full_size=size, **how)
        return report

    def found(self):
        findings = self.monitor.findings
        return sorted((f.component, f.kind) for f in [*findings.ended, *findings.active.values()])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kind", "amount"), [("delay", 0.002), ("loss", 0.05), ("loss", 1)])
@pytest.mark.parametrize("component", ["pod/default/web-1x2", "node/n2", "link/n0/n3"])
def test_one_fault_makes_one_finding_which_clears(component, kind, amount, seed):
    cluster = Simulation(seed=seed)
    cluster.faults[component] = {kind: amount}
    cluster.run(40)
    assert list(cluster.monitor.findings.active) == [component]
    cluster.faults.clear()
    cluster.run(30)
    assert (cluster.found(), cluster.monitor.findings.active) == ([(component, kind)], {})


def test_two_faults_are_told_apart():
    cluster = Simulation(nodes=6)
    cluster.faults = {"node/n1": {"delay": 0.01}, "pod/default/web-1x0": {"loss": 0.1}}
    cluster.run(20)
    assert cluster.found() == [("node/n1", "delay"), ("pod/default/web-1x0", "loss")]


@pytest.mark.parametrize("component", ["node/n17", "link/n10/n29"])
def test_faults_are_found_in_a_cluster_too_large_for_a_mesh(component):
    cluster = Simulation(nodes=30, pods=1)
    cluster.faults[component] = {"loss": 0.1}
    cluster.run(100)
    assert cluster.found() == [(component, "loss")]
    assert max(map(len, cluster.targets.values())) == 2 + schedule.STEADY + schedule.VISITED


def test_a_moments_loss_clears():
    cluster = Simulation()
    cluster.faults["link/n0/n1"] = {"loss": 0.3}
    cluster.run(1)
    cluster.faults.clear()
    cluster.run(60)
    assert (cluster.found(), cluster.monitor.findings.active) == ([("link/n0/n1", "loss")], {})


def test_rare_loss_is_no_fault():
    cluster = Simulation()
    cluster.faults = {f"node/{name}": {"loss": 0.0001} for name in cluster.names}
    cluster.run(600)
    assert cluster.found() == []


def test_a_silent_agent_is_a_finding_but_an_absent_collector_is_not():
    cluster = Simulation()
    cluster.now += 100
    cluster.run(10)
    assert cluster.found() == []
    cluster.silent.add("n1")
    cluster.run(7)
    assert cluster.found() == [("node/n1", "silent")]
    cluster.silent.clear()
    cluster.run(4)
    assert not cluster.monitor.findings.active


def test_a_report_that_comes_twice_counts_once_and_labels_are_bounded():
    cluster = Simulation(nodes=1, pods=1)
    report = pb.Report(node="n0", run=1, number=99)
    for number in range(count := workloads.MOST_PAIRS + 50):
        cluster.add(objects.pod(f"app{number}", "a", "n1", address := f"2001:db8::{number:x}"))
        report.traffic.add(pod=packed("10.244.0.0"), peer=packed(address), sent_packets=1)
    for _ in range(2):
        cluster.monitor.hear(report, cluster.now, is_first=True)
    (sent,) = (f for f in metrics.families_of(cluster.monitor) if f.name.endswith("sent_packets"))
    assert len(sent.samples) == workloads.MOST_PAIRS + 1
    assert sum(sample.value for sample in sent.samples) == count


def test_only_a_node_that_should_have_an_agent_can_be_silent():
    cluster = Simulation(nodes=2, pods=0)
    labels = {"kubernetes.io/os": "windows"}, {"eks.amazonaws.com/compute-type": "fargate"}, {}
    for number, own in enumerate(labels):
        node = objects.node(f"new{number}", f"10.1.0.{number}")
        node["metadata"]["labels"] |= own
        cluster.add(node)
    cluster.run(150)
    assert cluster.found() == []
    cluster.run(160)
    assert cluster.found() == [("node/new2", "silent")]


def pod_network(is_cut, *, only_full_size=False, **how):
    """DNS is on n1, and the Service on every node."""

    def fails(node, check, size):
        if check.kind == pb.Check.POD:
            return how if is_cut(node, check.target) and (size or not only_full_size) else None
        needed = ["n1"] if check.kind == pb.Check.DNS else ["n0", "n1", "n2"]
        return {} if not only_full_size and all(is_cut(node, to) for to in needed) else None

    return fails


def servers(kinds, nodes=None):
    return lambda node, check, _: {} if check.kind in kinds and node in (nodes or [node]) else None


TUNNEL = {"interface": "flannel.1", "is_tunnelled": True}
LAYER_FAULTS = {
    ("node/n2", "overlay"): pod_network(lambda *ends: "n2" in ends, **TUNNEL),
    ("link/n0/n1", "overlay"): pod_network(lambda *ends: {*ends} == {"n0", "n1"}, **TUNNEL),
    ("cluster", "overlay"): pod_network(lambda *_: True, **TUNNEL),
    ("node/n2", "route"): pod_network(lambda _, to: to == "n2", interface="eth0"),
    ("node/n2", "mtu"): pod_network(lambda node, _: node == "n2", only_full_size=True),
    ("node/n2", "service"): servers([pb.Check.SERVICE, pb.Check.DNS], ["n2"]),
    ("service/default/lateen-responder", "service"): servers([pb.Check.SERVICE]),
    ("node/n2", "dns"): servers([pb.Check.DNS], ["n2"]),
    ("cluster", "dns"): servers([pb.Check.DNS]),
}


@pytest.mark.parametrize("nodes", [3, 60])
@pytest.mark.parametrize("expected", LAYER_FAULTS, ids="-".join)
def test_a_failing_check_is_put_down_to_the_lowest_layer(expected, nodes):
    cluster = Simulation(nodes=nodes, pods=0)
    well, cluster.fails = cluster.fails, LAYER_FAULTS[expected]
    cluster.run(9 if nodes < schedule.CHECKERS else 25)
    assert list(cluster.monitor.findings.active) == [expected[0]]
    cluster.fails = well
    cluster.run(8)
    assert (cluster.found(), cluster.monitor.findings.active) == ([expected], {})


def test_a_service_is_checked_only_in_the_families_that_pods_have():
    checks = Simulation().checks["n0"]
    assert [c.addresses for c in checks if c.kind == pb.Check.SERVICE] == [["10.96.0.96"]]


def test_a_node_that_is_cut_off_is_no_fault_of_the_pod_network():
    cluster = Simulation()
    cluster.faults["node/n2"], cluster.fails = {"loss": 1}, LAYER_FAULTS["node/n2", "overlay"]
    cluster.run(20)
    assert cluster.found() == [("node/n2", "loss")]
