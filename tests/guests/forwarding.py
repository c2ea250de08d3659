"""In a guest: real TCP through nat, between NICs that are cabled in pairs."""

import platform
import socket
import subprocess
import sys
import time
from pathlib import Path

from pyroute2 import IPRoute

from dataplane.ports.kernel import ethtool
from testbed.lab import daemon, scenarios
from testbed.lab.namespaces import Lab
from tests.support.live import connected, socket_in, transferring

IS_OLDEST = platform.release().startswith("6.1.")
_UDP_SEGMENT, _ROUNDS = 103, 20


class CabledLab(Lab):
    """Its links are the guest's NICs. The first of each pair is the middle's."""

    def __init__(self, *modules):
        super().__init__()
        subprocess.run(["modprobe", "--all", "8021q", "veth", *modules], check=True)
        addresses = {
            path.read_text(): path.parent for path in Path("/sys/class/net").glob("e*/address")
        }
        nics = [addresses[mac] for mac in sorted(addresses)]
        self.cards, self._free = [(nic / "device").resolve().name for nic in nics[::2]], nics

    def connect(self, first, interface, second, peer):
        for host, name in ((first, interface), (second, peer)):
            with IPRoute() as netlink:
                (index,) = netlink.link_lookup(ifname=self._free.pop(0).name)
                netlink.link("set", index=index, net_ns_fd=host.namespace, ifname=name)
            host.set_link(name, state="up")


def deployed(lab, target, ports=None):
    scenario = scenarios.nat(lab)
    running = daemon.Daemon(lab.cleanup, scenario.network.middle)
    return scenario, running, deploy(running, scenario, target, ports)


def deploy(running, scenario, target, ports=None):
    ports = ports or scenario.network.ports
    print(time.monotonic(), "deploying", flush=True)
    change = running.client.deploy("nat", "edge", scenario.settings, target=target, ports=ports)
    # The guest is slow enough to count as overloaded.
    running.client.overload("edge", {"shed": False})
    print(
        time.monotonic(), (nic := change.deployment.residency) and nic.xdp_mode_reason, flush=True
    )
    return change


def check_tcp(lab, scenario, client, address, size, *, on_nic=True):
    """In bulk, and then in messages of one segment, which the NIC must complete."""
    ends = lab, *scenario.network.ends.values(), address
    with transferring(*connected(*ends), at_least=1 << 20):
        pass
    near, far = connected(*ends)

    def share():
        before = client.counters("edge")
        for _ in range(_ROUNDS):
            for sender, receiver in ((near, far), (far, near)):
                sender.sendall(message := bytes([sender is near]) * size)
                with receiver.makefile("rb") as stream:
                    assert stream.read(size) == message
                time.sleep(0.01)
        after = client.counters("edge")
        return (after.on_nic - before.on_nic) / (after.packets - before.packets)

    assert any(share() > 0.9 or not on_nic for _ in range(10))
    counters = client.counters("edge")
    print(time.monotonic(), address, size, counters, flush=True)
    assert not counters.drops


def add_vlan(scenario, mtu=1500):
    """Return the server's address on it."""
    addresses = "10.0.7.2", "198.51.107.2"
    for end, own, other in zip(
        scenario.network.ends.values(), addresses, addresses[::-1], strict=True
    ):
        with end.netlink() as netlink:
            netlink.link("add", ifname="v7", kind="vlan", link=end.link("eth0")["index"], vlan_id=7)
        end.set_link("v7", state="up", mtu=mtu)
        end.add_address("v7", f"{own}/32")
        end.add_route(f"{other}/32", "v7")
    end.add_route(f"{scenarios.PUBLIC}/32", "v7", via=addresses[0])
    return addresses[1]


def remove_vlan(scenario):
    for end in scenario.network.ends.values():
        with end.netlink() as netlink:
            netlink.link("del", ifname="v7")


def virtio():
    with CabledLab("virtio_net") as lab:
        scenario, running, change = deployed(lab, "xdp")
        network, client = scenario.network, running.client
        for mtu in (1500, 9000):
            if mtu == 9000:
                client.remove("edge")
                for host, names in [
                    (network.middle, network.ports),
                    *((e, ["eth0"]) for e in network.ends.values()),
                ]:
                    for name in names:
                        host.set_link(name, mtu=mtu)
                change = deploy(running, scenario, "xdp")
            # virtio_net has taken frags since 6.3.
            mode = change.deployment.residency
            if IS_OLDEST and mtu == 9000:
                assert (mode.xdp_mode, "MTU" in mode.xdp_mode_reason) == ("generic", True)
                # Unlike a wire, QEMU's link would pass unfinished checksums on, and so to the host.
                for end in network.ends.values():
                    with end.entered():
                        ethtool.set_features("eth0", ["tx-checksum-ip-generic"], to=False)
            else:
                assert mode.xdp_mode == "native"
            check_tcp(lab, scenario, client, scenario.service, mtu - 100)
            check_tcp(lab, scenario, client, add_vlan(scenario, mtu), mtu - 100)
            remove_vlan(scenario)


def without_xdp():
    with CabledLab("e1000") as lab:
        scenario, running, change = deployed(lab, "xdp")
        mode = change.deployment.residency
        assert mode.xdp_mode == ("generic" if IS_OLDEST else "tc")
        assert "e1000, is not known to redirect" in mode.xdp_mode_reason
        check_tcp(lab, scenario, running.client, add_vlan(scenario), 1400)
        with scenario.network.middle.entered():
            assert ("rx-vlan-hw-parse" in ethtool.features_on("client1")) != IS_OLDEST
            running.client.remove("edge")
            assert "rx-vlan-hw-parse" in ethtool.features_on("client1")
    with Lab() as lab:
        scenario, running, change = deployed(lab, "soft")
        near, far = (
            socket_in(lab, end, socket.AF_INET, socket.SOCK_DGRAM)
            for end in scenario.network.ends.values()
        )
        far.bind(("", 443))
        near.setsockopt(socket.IPPROTO_UDP, _UDP_SEGMENT, 1000)
        near.sendto(b"first", (scenario.service, 443))
        assert far.recv(2000) == b"first"
        near.sendto(
            b"".join(parts := [bytes([n]) * 1000 for n in range(8)]), (scenario.service, 443)
        )
        assert ([far.recv(2000) for _ in parts], change.warnings) == (parts, [])


def dpdk():
    with CabledLab("e1000e", "vfio-pci", "vfio_iommu_type1") as lab:
        scenario = scenarios.nat(lab)
        Path("/proc/sys/vm/nr_hugepages").write_text("512")
        for card in lab.cards:
            subprocess.run(["dpdk-devbind.py", "--force", "--bind", "vfio-pci", card], check=True)
        running = daemon.Daemon(lab.cleanup, scenario.network.middle)
        ports = dict(
            zip(scenario.network.ports, (f"dpdk:{card}" for card in lab.cards), strict=True)
        )
        deploy(running, scenario, "soft", ports)
        check_tcp(lab, scenario, running.client, scenario.service, 1400, on_nic=False)
        check_tcp(lab, scenario, running.client, add_vlan(scenario), 1400, on_nic=False)


if __name__ == "__main__":
    daemon._TIMEOUT = 600
    globals()[sys.argv[1]]()
