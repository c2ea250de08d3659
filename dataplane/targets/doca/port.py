"""An uplink or a representor of a card's switch, as a port."""

import socket
from concurrent.futures import ThreadPoolExecutor

from pyroute2 import IPRoute

from dataplane.errors import LateenError
from dataplane.ports.dpdk import tap, toolchain
from dataplane.ports.dpdk.port import DpdkPort
from dataplane.ports.kernel.port import check_interface
from dataplane.ports.loop import PacketLoop


class SwitchPort(DpdkPort):
    target = "doca"

    @classmethod
    def check(cls, address: str, *, is_routed: bool) -> None:
        check_interface(address)
        # pyroute2 cannot run on the thread of the daemon's event loop.
        with ThreadPoolExecutor(1) as thread:
            master = thread.submit(_master_of, address).result()
        if master:
            remedy = leaving_command(address, master)
            raise LateenError(f"{address} is in a bridge, whose rules would clash. Run: {remedy}")
        toolchain.version()

    @classmethod
    def interface_for(cls, role: str, address: str, *, is_routed: bool) -> str:
        return role if is_routed else address

    @classmethod
    def forget(cls, role: str, address: str, *, keeps_interface: bool) -> None:
        if not keeps_interface:
            tap.remove(role)

    @classmethod
    def loop(cls) -> type[PacketLoop]:
        from dataplane.targets.doca.loop import SwitchLoop

        return SwitchLoop


def leaving_command(interface: str, master: str) -> str:
    if master == "ovs-system":
        return f"sudo ovs-vsctl del-port {interface}"
    return f"sudo ip link set {interface} nomaster"


def _master_of(interface: str) -> str | None:
    with IPRoute() as netlink:
        index = netlink.link("get", ifname=interface)[0].get_attr("IFLA_MASTER")
    return socket.if_indextoname(index) if index else None
