"""What an interface's driver can do for XDP, and what it hides from it."""

import ctypes
import fcntl
import socket
import struct
from collections.abc import Iterable
from contextlib import closing, suppress

from pyroute2 import NetlinkError
from pyroute2.netlink import NLM_F_REQUEST, genlmsg
from pyroute2.netlink.generic import GenericNetlinkSocket

# From linux/netdev.h, linux/sockios.h and linux/ethtool.h.
_DEV_GET, _BASIC, _REDIRECT, _NDO_XMIT = 1, 1, 2, 4
_SIOCETHTOOL, _GDRVINFO, _GFLAGS, _FLAG_RXVLAN = 0x8946, 0x03, 0x25, 1 << 8


class _Device(genlmsg):  # type: ignore[misc]
    nla_map = (("UNSPEC", "none"), ("INDEX", "uint32"), ("PAD", "hex"), ("XDP", "uint64"))


def can_redirect_natively(interfaces: Iterable[str]) -> bool:
    """Otherwise a native program's packets would vanish. Linux tells since 6.3."""
    needed = _BASIC | _REDIRECT | _NDO_XMIT
    with suppress(NetlinkError, OSError), closing(GenericNetlinkSocket()) as netlink:
        netlink.bind("netdev", _Device)
        for interface in interfaces:
            request = _Device()
            request["cmd"], request["version"] = _DEV_GET, 1
            request["attrs"] = [("INDEX", socket.if_nametoindex(interface))]
            (device,) = netlink.nlm_request(request, netlink.prid, NLM_F_REQUEST)
            if device.get_attr("XDP") & needed != needed:
                return False
        return True
    return False


def driver_of(interface: str) -> str:
    return _ethtool(interface, _GDRVINFO)[4:36].rstrip(b"\0").decode()


def strips_vlan_tags(interface: str) -> bool:
    return bool(struct.unpack_from("4xI", _ethtool(interface, _GFLAGS))[0] & _FLAG_RXVLAN)


def _ethtool(interface: str, command: int) -> bytes:
    """Zeros, if the driver does not answer."""
    answer = ctypes.create_string_buffer(struct.pack("I", command), 256)
    request = struct.pack("16sP16x", interface.encode(), ctypes.addressof(answer))
    with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        fcntl.ioctl(sock, _SIOCETHTOOL, request)
    return answer.raw
