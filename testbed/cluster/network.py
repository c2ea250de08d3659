"""The cluster's wiring. A router joins the nodes, and VXLAN joins their pods, as with flannel."""

from dataclasses import dataclass, field

from controlplane.kubernetes.api import Object
from testbed.cluster import objects
from testbed.lab.namespaces import Host, Lab

CONTROL = "10.0.0.2"
#: A 5G core's functions.
_WORKLOADS = ("amf", "smf", "upf", "nrf", "ausf", "udm", "udr", "pcf", "nssf", "bsf")
_OVERLAY, _VXLAN_PORT, _VXLAN_MTU = "overlay", 8472, 1450


@dataclass
class Pod:
    host: Host
    address: str
    item: Object

    @property
    def component(self) -> str:
        return f"pod/default/{self.host.name}"


@dataclass
class Node:
    host: Host
    number: int
    pods: list[Pod] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.host.name

    @property
    def address(self) -> str:
        return f"10.0.{self.number}.2"

    @property
    def overlay_mac(self) -> str:
        return f"02:00:00:00:01:{self.number:02x}"


class Network:
    def __init__(self, lab: Lab) -> None:
        self._lab, self.nodes = lab, list[Node]()
        #: Its interfaces have the names of the hosts that they lead to.
        self.fabric = self._router("the fabric")
        self.control = self.plug_in(lab.host("control"), 0)

    @property
    def pods(self) -> list[Pod]:
        return [pod for node in self.nodes for pod in node.pods]

    def items(self) -> list[Object]:
        nodes = [objects.node(node.name, node.address) for node in self.nodes]
        return nodes + [pod.item for pod in self.pods]

    def add_node(self, pods: int) -> Node:
        number = len(self.nodes) + 1
        node = Node(self.plug_in(self._router(f"node-{number}"), number), number)
        tunnel = {"vxlan_id": 1, "vxlan_port": _VXLAN_PORT, "vxlan_local": node.address}
        with node.host.netlink() as netlink:
            netlink.link("add", ifname=_OVERLAY, kind="vxlan", vxlan_learning=0, **tunnel)
        node.host.set_link(_OVERLAY, address=node.overlay_mac, mtu=_VXLAN_MTU, state="up")
        node.host.add_address(_OVERLAY, f"10.245.0.{number}/24")
        for other in self.nodes:
            _join(node, other)
            _join(other, node)
        self.nodes.append(node)
        for _ in range(pods):
            self.add_pod(node)
        return node

    def add_pod(self, node: Node) -> Pod:
        number = len(node.pods)
        address, gateway = f"10.244.{node.number}.{10 + number}", f"10.244.{node.number}.1"
        item = objects.pod(
            _WORKLOADS[number % len(_WORKLOADS)], f"{node.number}x{number}", node.name, address
        )
        host, interface = self._lab.host(item["metadata"]["name"]), f"pod{number}"
        self._lab.connect(node.host, interface, host, "eth0")
        node.host.add_address(interface, f"{gateway}/32")
        node.host.add_route(f"{address}/32", interface)
        host.set_link("eth0", mtu=_VXLAN_MTU)
        host.add_address("eth0", f"{address}/32")
        host.add_route(f"{gateway}/32", "eth0")
        host.add_route("0.0.0.0/0", "eth0", via=gateway)
        node.pods.append(Pod(host, address, item))
        return node.pods[-1]

    def _router(self, name: str) -> Host:
        host = self._lab.host(name)
        host.sysctl("ipv4/conf/all/forwarding", 1)
        return host

    def plug_in(self, host: Host, number: int) -> Host:
        self._lab.connect(self.fabric, host.name, host, "eth0")
        self.fabric.add_address(host.name, f"10.0.{number}.1/24")
        host.add_address("eth0", f"10.0.{number}.2/24")
        host.add_route("0.0.0.0/0", "eth0", via=f"10.0.{number}.1")
        return host


def _join(node: Node, other: Node) -> None:
    far_end, index = f"10.245.0.{other.number}", node.host.link(_OVERLAY)["index"]
    node.host.add_neighbour(_OVERLAY, far_end, bytes.fromhex(other.overlay_mac.replace(":", "")))
    node.host.add_route(f"10.244.{other.number}.0/24", _OVERLAY, via=far_end)
    with node.host.netlink() as netlink:
        netlink.fdb("append", ifindex=index, lladdr=other.overlay_mac, dst=other.address)
