"""The TAP interface through which the kernel sees a routed port.

It outlasts its process, so that its addresses and routes do.
"""

import fcntl
import os
import struct
from contextlib import suppress
from io import FileIO
from typing import ClassVar

from pyroute2 import IPRoute, NetlinkError

from dataplane.errors import LateenError

# From linux/if_tun.h.
_SET_INTERFACE, _SET_PERSIST, _SET_CARRIER = 0x400454CA, 0x400454CB, 0x400454E2
_TAP_WITHOUT_PREFIX = 0x0002 | 0x1000
_LONGEST_NAME = 15
#: The alias of one that Lateen made, rather than its user.
_OURS = "a DPDK port of Lateen"


class Tap:
    _open: ClassVar[dict[str, "Tap"]] = {}

    @classmethod
    def acquire(cls, name: str, mac: bytes) -> "Tap":
        tap = cls._open[name] = cls._open.get(name) or cls(name, mac)
        tap._users += 1
        return tap

    def __init__(self, name: str, mac: bytes) -> None:
        self._name, self._users = name, 0
        if len(name) > _LONGEST_NAME:
            raise LateenError(f"the role `{name}` names a TAP, so it has 15 characters at most")
        with IPRoute() as netlink:
            is_new = not netlink.link_lookup(ifname=name)
            try:
                self._file = _opened(name)
            except OSError as error:
                advice = "It needs CAP_NET_ADMIN." if is_new else "Give the port another role."
                raise LateenError(
                    f"cannot have a TAP `{name}`: {error.strerror}. {advice}"
                ) from None
            self.descriptor = self._file.fileno()
            os.set_blocking(self.descriptor, False)
            fcntl.ioctl(self._file, _SET_PERSIST, 1)
            own = {"address": mac.hex(":"), "ifalias": _OURS} if is_new else {}
            netlink.link("set", index=netlink.link_lookup(ifname=name)[0], state="up", **own)

    def set_carrier(self, is_on: bool) -> None:
        # Its user may have deleted it.
        with suppress(OSError):
            fcntl.ioctl(self._file, _SET_CARRIER, struct.pack("i", is_on))

    def release(self) -> None:
        self._users -= 1
        if not self._users:
            del self._open[self._name]
            self._file.close()


def remove(name: str) -> None:
    """Unless it is its user's, or another daemon has it open."""
    with suppress(NetlinkError, OSError), IPRoute() as netlink:
        (link,) = netlink.link("get", ifname=name[:_LONGEST_NAME])
        if link.get_attr("IFLA_IFALIAS") == _OURS and link.get_attr("IFLA_IFNAME") == name:
            with _opened(name) as file:
                fcntl.ioctl(file, _SET_PERSIST, 0)


def _opened(name: str) -> FileIO:
    file = FileIO("/dev/net/tun", "r+")
    fcntl.ioctl(file, _SET_INTERFACE, struct.pack("16sH22x", name.encode(), _TAP_WITHOUT_PREFIX))
    return file
