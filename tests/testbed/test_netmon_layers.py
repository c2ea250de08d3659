"""Faults in the pod network, Services and DNS, in clusters made with the real CNI plugins."""

import random

import pytest

from controlplane.netmon import COLLECTOR_PORT
from controlplane.netmon.collector.failures import LAYERS
from testbed.cluster import faults, trials
from testbed.cluster.cluster import Cluster
from testbed.cluster.faults import Fault
from testbed.cluster.network import CONTROL, OVERLAY, ROUTED
from tests.support.clusters import new_cluster
from tests.support.daemons import eventually
from tests.support.thorough import thorough

QUICK = {
    OVERLAY: [("overlay", "node"), ("route", "link"), ("dns", "service")],
    ROUTED: [("mtu", "node"), ("service", "node")],
}
OTHERS = [
    (network, kind, scope)
    for network, quick in QUICK.items()
    for kind in LAYERS
    for scope in faults.SCOPES[kind]
    if (kind, scope) not in quick and (kind, network) != ("overlay", ROUTED)
]


def assert_found(cluster, kind, scope):
    cluster.wait_until_learnt()
    result = trials.trial(cluster, (Fault(kind), scope, random.Random(1)), 60, 1)
    assert [(f["component"], f["kind"]) for f in result["findings"]] == [(result["injected"], kind)]
    return result["findings"][0]["evidence"]


def test_faults_of_an_overlay_are_named():
    with new_cluster((0, 0, 0), with_api_server=False) as cluster:
        overlay, route, _ = (assert_found(cluster, *fault) for fault in QUICK[OVERLAY])
    assert ("by overlay" in overlay, "IPv4 and IPv6" in overlay, "by eth0" in route) == (True,) * 3


@pytest.mark.thorough
def test_faults_of_a_routed_network_are_named_and_a_small_mtu_with_icmp_is_none():
    with new_cluster((0, 0, 0), with_api_server=False, kind=ROUTED) as cluster:
        assert "1,500 bytes" in assert_found(cluster, *QUICK[ROUTED][0])
        node = cluster.network.nodes[1]
        for host, interface in ((node.host, "eth0"), (cluster.network.fabric, node.name)):
            host.set_link(interface, mtu=1400)
        assert_found(cluster, *QUICK[ROUTED][1])
        assert len(cluster.state()["findings"]) == 2


@pytest.mark.parametrize(("network", "kind", "scope"), thorough(*OTHERS))
def test_every_other_fault_is_named(network, kind, scope):
    with new_cluster((0, 0, 0, 0), with_api_server=False, kind=network) as cluster:
        assert_found(cluster, kind, scope)


def test_reports_go_round_the_pod_network(monkeypatch):
    """The agents' first address stops working, as a ClusterIP does without its overlay."""
    direct, start = "10.0.0.3", Cluster.start

    def start_with_a_host_port(cluster, name, host, command):
        if name == "collector":
            host.add_address("eth0", f"{direct}/24")
            command = [*command, f"--listen=0.0.0.0:{COLLECTOR_PORT}", f"--node-address={direct}"]
        return start(cluster, name, host, command)

    monkeypatch.setattr(Cluster, "start", start_with_a_host_port)
    with new_cluster((0, 0), with_api_server=False) as cluster:
        for node in cluster.agents:
            eventually(lambda node=node: f"Reporting to {direct}" in cluster.log_of(node))
        rule = f"type filter hook forward priority 0; ip daddr {CONTROL} drop;"
        cluster.network.fabric.run(["nft", f"table ip t {{ chain c {{ {rule} }}; }}"])
        assert_found(cluster, "overlay", "link")
        assert " mss:1012 " in cluster.network.nodes[0].host.run(["ss", "-ti", "dst", direct])
