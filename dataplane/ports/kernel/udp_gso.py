"""Before Linux 6.2, a packet ring drops UDP GSO packets, which `virtio_net_hdr` could not describe.

So there they must not arise: neither by GRO on the port, nor at a veth's other end.
"""

import platform
import re
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path

from pyroute2 import IPRoute, NetlinkError

from dataplane.ports.kernel import ethtool, netns

_MERGING, _SENDING = (
    {"rx-udp-gro-forwarding", "rx-gro-list"},
    {"tx-udp-segmentation", "tx-gso-list"},
)


def prevent(interface: str) -> list[str]:
    """Return a warning, if it cannot."""
    if [*map(int, re.findall(r"\d+", platform.release())[:2])] >= [6, 2]:
        return []
    ethtool.set_features(interface, _MERGING, to=False)
    if ethtool.driver_of(interface) != "veth":
        return []
    # The thread ends in the peer's namespace.
    with suppress(OSError, NetlinkError), ThreadPoolExecutor(1) as thread:
        if thread.submit(_segment_at_peer, interface).result():
            return []
    return [
        f"before Linux 6.2, {interface} loses UDP GSO packets, such as QUIC's. At its other end, "
        "run: ethtool -K PEER tx-udp-segmentation off tx-gso-list off"
    ]


def _segment_at_peer(interface: str) -> bool:
    with IPRoute() as netlink:
        (link,) = netlink.link("get", ifname=interface)
        if (wanted := link.get_attr("IFLA_LINK_NETNSID")) is not None:
            found = (fd for fd in _namespaces() if netlink.get_netnsid(fd=fd)["nsid"] == wanted)
            netns.move_to(next(found, -1))
    peer = socket.if_indextoname(link.get_attr("IFLA_LINK"))
    ethtool.set_features(peer, _SENDING, to=False)
    return not ethtool.features_on(peer) & _SENDING


def _namespaces() -> Iterator[int]:
    """Descriptors of those that have a name, a process, or a process that holds them."""
    proc, seen = Path("/proc"), set[int]()
    own, nsfs = chain(proc.glob("*/ns/net"), proc.glob("*/fd/*")), Path("/proc/self/ns/net").stat()
    for path in chain(Path("/run/netns").glob("*"), own):
        with suppress(OSError):
            is_named, status = path.parts[1] == "run", path.stat()
            is_net = is_named or str(path.readlink()).startswith("net:")
            if is_net and status.st_dev == nsfs.st_dev and status.st_ino not in seen:
                seen.add(status.st_ino)
                with path.open() as file:
                    yield file.fileno()
