"""The cluster's wiring, in both IP families. A router joins the nodes.

Their pods are joined by bridges and VXLAN, as with flannel; or by that router's own routes, as in
a cloud.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path

from controlplane.kubernetes.api import Object
from testbed.cluster import cni, objects
from testbed.lab.namespaces import Host, Lab

CONTROL = "10.0.0.2"
KINDS = OVERLAY, ROUTED = "overlay", "routed"
VXLAN_PORT = 8472
#: A 5G core's functions.
_WORKLOADS = ("amf", "smf", "upf", "nrf", "ausf", "udm", "udr", "pcf", "nssf", "bsf")
_PLUGINS_AND_MTUS = {OVERLAY: ("bridge", 1450), ROUTED: ("ptp", 1500)}


@dataclass
class Pod:
    host: Host
    #: IPv4's, and IPv6's.
    addresses: tuple[str, ...]
    item: Object

    @property
    def address(self) -> str:
        return self.addresses[0]

    @property
    def component(self) -> str:
        return f"pod/{self.item['metadata']['namespace']}/{self.host.name}"


@dataclass
class Node:
    host: Host
    number: int
    #: Those of the workloads, and those of the cluster's own services.
    pods: list[Pod] = field(default_factory=list)
    system_pods: list[Pod] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.host.name

    @property
    def address(self) -> str:
        return _link_addresses(self.number, 2)[0]

    @property
    def pod_ranges(self) -> tuple[IPv4Network | IPv6Network, ...]:
        return IPv4Network(f"10.244.{self.number}.0/24"), IPv6Network(f"fd44:{self.number}::/64")

    @property
    def overlay_mac(self) -> str:
        return f"02:00:00:00:01:{self.number:02x}"


class Network:
    def __init__(self, lab: Lab, kind: str = OVERLAY) -> None:
        self._lab, self.kind, self.nodes = lab, kind, list[Node]()
        #: The pods' namespaces, as a container runtime keeps them.
        self.namespaces = Path(
            lab.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lateen-"))
        )
        #: Its interfaces have the names of the hosts that they lead to.
        self.fabric = self._router("the fabric")
        self.control = self.plug_in(lab.host("control"), 0)

    @property
    def pods(self) -> list[Pod]:
        return [pod for node in self.nodes for pod in node.pods]

    def items(self) -> Iterator[Object]:
        for node in self.nodes:
            yield objects.node(node.name, *_link_addresses(node.number, 2))
            yield from (pod.item for pod in (*node.pods, *node.system_pods))

    def add_node(self, pods: int) -> Node:
        number = len(self.nodes) + 1
        node = Node(self.plug_in(self._router(f"node-{number}"), number), number)
        if self.kind == OVERLAY:
            self._join_overlay(node)
        else:
            self.route_to(node, self.fabric)
        self.nodes.append(node)
        for _ in range(pods):
            self.add_pod(node)
        return node

    def add_pod(self, node: Node) -> Pod:
        number = len(node.pods)
        node.pods.append(
            self._new_pod(node, "default", _WORKLOADS[number % len(_WORKLOADS)], 10 + number)
        )
        return node.pods[-1]

    def add_system_pod(self, node: Node, namespace: str, workload: str) -> Pod:
        node.system_pods.append(self._new_pod(node, namespace, workload, 2 + len(node.system_pods)))
        return node.system_pods[-1]

    def route_to(self, node: Node, host: Host) -> None:
        """To a node's pods: from another node in an overlay, and otherwise from the fabric."""
        for pods, address in zip(node.pod_ranges, _link_addresses(node.number, 2), strict=True):
            if self.kind == OVERLAY:
                host.add_route(str(pods), OVERLAY, via=str(pods[0]), onlink=True)
            else:
                host.add_route(str(pods), node.name, via=address)

    def plug_in(self, host: Host, number: int) -> Host:
        self._lab.connect(self.fabric, host.name, host, "eth0")
        gateways, addresses = _link_addresses(number, 1), _link_addresses(number, 2)
        for gateway, own in zip(gateways, addresses, strict=True):
            length, everywhere = (64, "::/0") if ":" in own else (24, "0.0.0.0/0")
            self.fabric.add_address(host.name, f"{gateway}/{length}")
            host.add_address("eth0", f"{own}/{length}")
            host.add_route(everywhere, "eth0", via=gateway)
        return host

    def _new_pod(self, node: Node, namespace: str, workload: str, number: int) -> Pod:
        addresses = tuple(str(pods[number]) for pods in node.pod_ranges)
        item = objects.pod(workload, f"{node.number}x{number}", node.name, *addresses)
        item["metadata"]["namespace"] = namespace
        host = self._host(item["metadata"]["name"])
        (self.namespaces / host.name).symlink_to(host.path)
        gateways = {f"{pods[number]}/{pods.prefixlen}": str(pods[1]) for pods in node.pod_ranges}
        plugin, mtu = _PLUGINS_AND_MTUS[self.kind]
        cni.add(self._lab, plugin, node.host, host, gateways, mtu)
        return Pod(host, addresses, item)

    def _join_overlay(self, node: Node) -> None:
        tunnel = {"vxlan_id": 1, "vxlan_port": VXLAN_PORT, "vxlan_local": node.address}
        with node.host.netlink() as netlink:
            netlink.link("add", ifname=OVERLAY, kind="vxlan", vxlan_learning=0, **tunnel)
        mtu = _PLUGINS_AND_MTUS[OVERLAY][1]
        node.host.set_link(OVERLAY, address=node.overlay_mac, mtu=mtu, state="up")
        for pods in node.pod_ranges:
            node.host.add_address(OVERLAY, str(pods[0]))
        for near, far in (pair for other in self.nodes for pair in ((node, other), (other, node))):
            mac = bytes.fromhex(far.overlay_mac.replace(":", ""))
            for pods in far.pod_ranges:
                near.host.add_neighbour(OVERLAY, str(pods[0]), mac)
            self.route_to(far, near.host)
            index = near.host.link(OVERLAY)["index"]
            with near.host.netlink() as netlink:
                netlink.fdb("append", ifindex=index, lladdr=far.overlay_mac, dst=far.address)

    def _host(self, name: str) -> Host:
        host = self._lab.host(name)
        # The plugins would wait for it.
        host.sysctl("ipv6/conf/default/accept_dad", 0)
        return host

    def _router(self, name: str) -> Host:
        host = self._host(name)
        for family in ("ipv4", "ipv6"):
            host.sysctl(f"{family}/conf/all/forwarding", 1)
        return host


def _link_addresses(link: int, end: int) -> tuple[str, str]:
    return f"10.0.{link}.{end}", f"fd00:{link}::{end}"
