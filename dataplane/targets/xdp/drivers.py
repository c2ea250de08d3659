"""What an interface's driver can do for native XDP."""

import socket
from contextlib import closing, suppress
from enum import IntFlag

from pyroute2 import NetlinkError
from pyroute2.netlink import NLM_F_REQUEST, genlmsg
from pyroute2.netlink.generic import GenericNetlinkSocket

from dataplane.ports.kernel.ethtool import driver_of

_DEV_GET = 1
#: Linux tells nothing before 6.3. These have had `ndo_xdp_xmit` since 6.1 at the latest.
REDIRECTING = frozenset(
    "atlantic bnxt_en ena hv_netvsc i40e ice igb igc ixgbe mana mlx5_core qede sfc sfc_siena "
    "tun veth virtio_net".split()
)


class Xdp(IntFlag):
    """From linux/netdev.h."""

    BASIC = 1
    REDIRECT = 2
    #: Many drivers have these only while a program is attached.
    NDO_XMIT = 4
    NDO_XMIT_SG = 64


class _Device(genlmsg):  # type: ignore[misc]
    nla_map = (("UNSPEC", "none"), ("INDEX", "uint32"), ("PAD", "hex"), ("XDP", "uint64"))


def abilities_of(interface: str) -> Xdp:
    with suppress(NetlinkError, OSError), closing(GenericNetlinkSocket()) as netlink:
        netlink.bind("netdev", _Device)
        request = _Device()
        request["cmd"], request["version"] = _DEV_GET, 1
        request["attrs"] = [("INDEX", socket.if_nametoindex(interface))]
        (device,) = netlink.nlm_request(request, netlink.prid, NLM_F_REQUEST)
        return Xdp(device.get_attr("XDP"))
    is_known = driver_of(interface) in REDIRECTING
    return Xdp.BASIC | Xdp.REDIRECT | Xdp.NDO_XMIT if is_known else Xdp(0)
