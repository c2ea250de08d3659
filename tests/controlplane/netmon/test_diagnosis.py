"""The collector's verdicts on simulated clusters, in virtual time."""

import random

import pytest

from controlplane.api import netmon_pb2 as pb
from controlplane.kubernetes.inventory import Inventory, packed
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
    assert max(map(len, cluster.targets.values())) == 1 + schedule.STEADY + schedule.VISITED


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
