"""Faults in the pod network, in Services and in DNS. The monitor is told nothing."""

import random
import signal
from collections.abc import Callable
from contextlib import ExitStack

from controlplane.kubernetes.inventory import RESPONDER
from controlplane.netmon.collector import failures
from controlplane.netmon.collector.workloads import link_between
from testbed.cluster import services
from testbed.cluster.cluster import Cluster
from testbed.cluster.network import OVERLAY, VXLAN_PORT, Node
from testbed.lab.namespaces import Host

_SMALL_MTU, _USUAL_MTU = 1300, 1500


def inject(cluster: Cluster, kind: str, scope: str, chance: random.Random, mend: ExitStack) -> str:
    """Return the component at fault. The fault lasts until `mend` is closed."""
    node, other = chance.sample(cluster.network.nodes, 2)
    _INJECTORS[kind](cluster, scope, node, other, mend)
    if scope == "service":
        return cluster.services.component(services.DNS if kind == failures.DNS else RESPONDER)
    return {"node": f"node/{node.name}", "link": link_between(node.name, other.name)}.get(
        scope, scope
    )


def _block_vxlan(cluster: Cluster, scope: str, node: Node, other: Node, mend: ExitStack) -> None:
    """As a security group would."""
    to_node = f"ip daddr {node.address}"
    between = {"node": to_node, "link": f"{to_node} ip saddr {other.address}", "cluster": ""}
    _drop(cluster.network.fabric, "forward", f"{between[scope]} udp dport {VXLAN_PORT}", mend)


def _remove_routes(cluster: Cluster, scope: str, node: Node, other: Node, mend: ExitStack) -> None:
    """Those to the node's pods."""
    network = cluster.network
    if network.kind != OVERLAY and scope == "link":
        # It has only its default route.
        _change_routes(other.host, "add", node, type="blackhole")
        mend.callback(_change_routes, other.host, "del", node, type="blackhole")
        return
    others = [other] if scope == "link" else [each for each in network.nodes if each is not node]
    for host in [each.host for each in others] if network.kind == OVERLAY else [network.fabric]:
        _change_routes(host, "del", node)
        mend.callback(network.route_to, node, host)


def _shrink_mtu(cluster: Cluster, scope: str, node: Node, other: Node, mend: ExitStack) -> None:
    """At the fabric's end alone, which then drops the node's larger frames without a word."""
    network = cluster.network
    for family in ("ipv4", "ipv6"):
        for each in network.nodes:
            # Or what ICMP has taught them would hide the next such fault.
            mend.callback(each.host.sysctl, f"{family}/route/flush", 1)
    for each in [node] if scope == "node" else network.nodes:
        network.fabric.set_link(each.name, mtu=_SMALL_MTU)
        mend.callback(network.fabric.set_link, each.name, mtu=_USUAL_MTU)


def _remove_rules(cluster: Cluster, scope: str, node: Node, other: Node, mend: ExitStack) -> None:
    """All of a node's, or one Service's on every node."""
    lost = [*cluster.services.items] if scope == "node" else [RESPONDER]
    for each in [node] if scope == "node" else cluster.network.nodes:
        cluster.services.proxy(each, without=lost)
        mend.callback(cluster.services.proxy, each)


def _stop_dns(cluster: Cluster, scope: str, node: Node, other: Node, mend: ExitStack) -> None:
    if scope == "node":
        _drop(node.host, "output", "udp dport 53", mend)
    else:
        cluster.services.dns_server.send_signal(signal.SIGSTOP)
        mend.callback(cluster.services.dns_server.send_signal, signal.SIGCONT)


def _drop(host: Host, hook: str, condition: str, mend: ExitStack) -> None:
    chain = f"chain c {{ type filter hook {hook} priority 0; {condition} drop; }}"
    host.run(["nft", f"table inet fault {{ {chain}; }}"])
    mend.callback(host.run, ["nft", "delete table inet fault"])


def _change_routes(host: Host, verb: str, node: Node, **properties: str) -> None:
    with host.netlink() as netlink:
        for pods in node.pod_ranges:
            netlink.route(verb, dst=str(pods), **properties)


_INJECTORS: dict[str, Callable[[Cluster, str, Node, Node, ExitStack], None]] = {
    failures.OVERLAY: _block_vxlan,
    failures.ROUTE: _remove_routes,
    failures.MTU: _shrink_mtu,
    failures.SERVICE: _remove_rules,
    failures.DNS: _stop_dns,
}
