"""nat, compiled outside, on emulated NICs."""

import pytest

from tests.guests import qemu
from tests.support.daemons import PUBLIC, new_lab
from tests.support.outside import lateen_json

pytestmark = pytest.mark.thorough
QUEUES = 4


def play(system, folder, scenario, models, *options):
    """Each two of the NICs are joined by a cable, which is a bridge in a namespace of its own."""
    for target, ports in options:
        built = "--cpu", qemu.family_of(system), "-o", folder / "cache", "--target", target
        wiring = (word for port in ports for word in ("--port", port))
        lateen_json("build", "nat", "--set", f"public={PUBLIC}", *built, *wiring)
    with new_lab() as lab:
        host, devices = lab.host("the cables"), ["-device", "intel-iommu"] * (scenario == "dpdk")
        host.sysctl("ipv6/conf/default/disable_ipv6", 1)
        for number, model in enumerate(models):
            tap, cable, is_virtio = f"tap{number}", f"cable{number // 2}", "virtio" in model
            with host.netlink() as netlink:
                if not number % 2:
                    netlink.link("add", ifname=cable, kind="bridge")
            host.run(["ip", "tuntap", "add", tap, "mode", "tap", *["multi_queue"] * is_virtio])
            host.set_link(tap, mtu=9004, state="up", master=host.link(cable)["index"])
            host.set_link(cable, state="up")
            backend = f"tap,id={tap},ifname={tap},script=no,downscript=no"
            device = f"{model},netdev={tap},mac=02:00:00:00:01:{number:02},romfile="
            if is_virtio:
                backend += f",queues={QUEUES}"
                device += f",mq=on,vectors={2 * QUEUES + 2}"
            devices += "-netdev", backend, "-device", device
        arguments, boot = ["-m", "tests.guests.forwarding", scenario], "intel_iommu=on"
        return qemu.run(
            system, arguments, folder, devices=devices, boot=boot, host=host, minutes=20
        )


KERNEL_PORTS = "xdp", ("client1=client1", "server1=server1")
VIRTIO = "virtio-net-pci"


@pytest.mark.parametrize("system", ["6.1", "6.12", "arm64"])
def test_tcp_crosses_native_xdp_on_virtio_net(system, tmp_path):
    play(system, tmp_path, "virtio", [VIRTIO] * 4, KERNEL_PORTS)


@pytest.mark.parametrize("system", ["6.1", "6.12"])
def test_a_driver_without_xdp_keeps_tags_and_a_veth_keeps_udp_gso(system, tmp_path):
    play(system, tmp_path, "without_xdp", ["e1000"] * 4, KERNEL_PORTS)


@pytest.mark.parametrize("system", ["6.1", "6.12"])
def test_dpdk_binds_and_drives_a_pci_nic(system, tmp_path):
    ports = "soft", ("client1=dpdk:00:02.0", "server1=dpdk:00:03.0")
    play(system, tmp_path, "dpdk", ["e1000e"] * 4, ports)
