"""The cluster's own Services: the monitor's responders, and DNS. nftables is their proxy."""

import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator
from ipaddress import ip_address
from pathlib import Path

from controlplane.kubernetes.api import Object
from controlplane.kubernetes.inventory import NAME, PROBE_LABEL, RESPONDER
from controlplane.netmon import RESPONDER_PORT
from testbed.cluster import objects
from testbed.cluster.network import Network, Node

RANGES, API_ADDRESS = "10.96.0.0/16,fd96::/108", "10.96.0.1"
DNS, DNS_ADDRESS = "kube-dns", "10.96.0.10"
_DNSMASQ = "dnsmasq", "--no-daemon", "--no-resolv", "--no-hosts", "--conf-file="
_RULES = """table inet proxy
delete table inet proxy
table inet proxy {{
    chain services {{ {} }}
    chain output {{ type nat hook output priority -100; jump services; }}
    chain prerouting {{ type nat hook prerouting priority -100; jump services; }}
    chain postrouting {{ type nat hook postrouting priority 100; ct status dnat masquerade; }}
}}
"""


class Services:
    """Without dnsmasq there is no DNS, and the agents check none."""

    def __init__(self, network: Network, folder: Path) -> None:
        self._network, self.resolv_conf = network, folder / "resolv.conf"
        addresses = "10.96.0.96", "fd96::96"
        own = objects.service("lateen", RESPONDER, "TCP", RESPONDER_PORT, *addresses)
        own["metadata"]["labels"] = {PROBE_LABEL: "true"}
        #: By name.
        self.items: dict[str, Object] = {RESPONDER: own}
        for node in network.nodes:
            pod = network.add_system_pod(node, "lateen", RESPONDER)
            pod.host.start([sys.executable, "-Pm", "controlplane.netmon.responder"])
        if shutil.which("dnsmasq"):
            self.items[DNS] = objects.service("kube-system", DNS, "UDP", 53, DNS_ADDRESS)
            pod = network.add_system_pod(network.nodes[0], "kube-system", DNS)
            command = *_DNSMASQ, f"--address=/cluster.local/{API_ADDRESS}"
            self.dns_server = pod.host.start(command, stderr=subprocess.DEVNULL)
            search = "lateen.svc.cluster.local svc.cluster.local cluster.local"
            self.resolv_conf.write_text(f"search {search}\nnameserver {DNS_ADDRESS}\n")

    def component(self, name: str) -> str:
        return f"service/{self.items[name]['metadata']['namespace']}/{name}"

    def proxy(self, node: Node, without: Collection[str] = ()) -> None:
        rules = (rule for name in self.items if name not in without for rule in self._rules(name))
        node.host.run(["nft", "-f", "-"], stdin=_RULES.format("".join(rules)))

    def _rules(self, name: str) -> Iterator[str]:
        spec, every = self.items[name]["spec"], (n.system_pods for n in self._network.nodes)
        pods = [p for own in every for p in own if p.item["metadata"]["labels"][NAME] == name]
        protocol, port = spec["ports"][0]["protocol"].lower(), spec["ports"][0]["port"]
        for address in map(ip_address, spec["clusterIPs"]):
            family = "ip6" if (is_ipv6 := address.version == 6) else "ip"
            choice = ", ".join(f"{n}: {pod.addresses[is_ipv6]}" for n, pod in enumerate(pods))
            yield (
                f"{family} daddr {address} {protocol} dport {port} "
                f"dnat {family} to numgen random mod {len(pods)} map {{ {choice} }};"
            )
