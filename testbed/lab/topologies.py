"""The networks that labs use. Each end host has one interface, `eth0`."""

from dataclasses import dataclass

from testbed.lab.namespaces import Host, Lab


@dataclass
class Network:
    #: Where the NF runs. Its interfaces have the names of the hosts that they lead to.
    middle: Host
    ends: dict[str, Host]

    @property
    def ports(self) -> dict[str, str]:
        return {name: name for name in self.ends}

    def set_offloads(self, *features: str) -> None:
        """On the end hosts, as `ethtool -K` takes them."""
        for end in self.ends.values():
            end.run(["ethtool", "-K", "eth0", *features])

    def allow_native_xdp(self) -> None:
        """A veth takes what XDP redirects to it only while it has GRO on."""
        self.set_offloads("gro", "on")


def star(lab: Lab, names: list[str], *, quiet: bool = False) -> Network:
    """Without addresses. If `quiet`, the hosts send nothing of their own."""
    network = Network(lab.host("the middle"), {name: lab.host(name) for name in names})
    for host in (network.middle, *network.ends.values()) if quiet else ():
        host.sysctl("ipv6/conf/default/disable_ipv6", 1)
    for name, end in network.ends.items():
        lab.connect(network.middle, name, end, "eth0")
    return network


def routed(lab: Lab, subnets: dict[str, str], *, quiet: bool = False) -> Network:
    """For a subnet such as `10.0.1`, the middle is 10.0.1.1 and the host is 10.0.1.2."""
    network = star(lab, list(subnets), quiet=quiet)
    for name, subnet in subnets.items():
        network.middle.add_address(name, f"{subnet}.1/24")
        network.ends[name].add_address("eth0", f"{subnet}.2/24")
        network.ends[name].add_route("0.0.0.0/0", "eth0", via=f"{subnet}.1")
    return network


def wire(lab: Lab, addresses: dict[str, str], *, quiet: bool = False) -> Network:
    """Two hosts, each the other's gateway, and a middle that neither knows of."""
    network = star(lab, list(addresses), quiet=quiet)
    for name, other in zip(addresses, reversed(addresses.values()), strict=True):
        network.ends[name].add_address("eth0", f"{addresses[name]}/32")
        network.ends[name].add_route(f"{other}/32", "eth0")
        network.ends[name].add_route("0.0.0.0/0", "eth0", via=other)
    return network
