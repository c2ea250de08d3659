"""Giving a pod its interface, by the reference CNI plugins."""

import json
import os
import shutil
from collections.abc import Mapping
from ipaddress import ip_interface
from pathlib import Path

from testbed.lab.namespaces import Host, Lab

_FOLDERS = "/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"
_DEFAULT_ROUTES = {4: "0.0.0.0/0", 6: "::/0"}


def plugins() -> Path | None:
    found = shutil.which("ptp", path=os.environ.get("CNI_PATH") or os.pathsep.join(_FOLDERS))
    return Path(found).parent if found else None


def add(
    lab: Lab, plugin: str, node: Host, pod: Host, gateways: Mapping[str, str], mtu: int
) -> None:
    """`plugin` is bridge or ptp. `gateways` are by the pod's addresses, with their prefixes."""
    if (folder := plugins()) is None:
        _add_without_plugins(lab, node, pod, gateways, mtu)
        return
    ipam = {
        "type": "static",
        "addresses": [{"address": own, "gateway": gateway} for own, gateway in gateways.items()],
        "routes": [{"dst": _DEFAULT_ROUTES[ip_interface(own).version]} for own in gateways],
    }
    config = {"cniVersion": "1.0.0", "name": "lab", "type": plugin, "mtu": mtu, "ipam": ipam}
    given = {"COMMAND": "ADD", "CONTAINERID": pod.name, "NETNS": pod.path, "IFNAME": "eth0"}
    environment = (f"CNI_{name}={value}" for name, value in (given | {"PATH": folder}).items())
    node.run(["env", *environment, folder / plugin], stdin=json.dumps(config | {"isGateway": True}))


def _add_without_plugins(
    lab: Lab, node: Host, pod: Host, gateways: Mapping[str, str], mtu: int
) -> None:
    """As ptp would."""
    lab.connect(node, interface := f"pod{pod.namespace}", pod, "eth0")
    node.set_link(interface, mtu=mtu)
    pod.set_link("eth0", mtu=mtu)
    for own, gateway in gateways.items():
        address = ip_interface(own).ip
        node.add_address(interface, gateway)
        node.add_route(f"{address}/{address.max_prefixlen}", interface)
        pod.add_address("eth0", str(address))
        pod.add_route(_DEFAULT_ROUTES[address.version], "eth0", via=gateway, onlink=True)
