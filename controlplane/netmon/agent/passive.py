"""The hook on the pods' interfaces, as they come and go."""

import ctypes
import fcntl
import logging
import socket
import struct
from contextlib import suppress
from pathlib import Path

from controlplane.api import netmon_pb2 as pb
from dataplane.bpf.bundle import Bundle
from dataplane.bpf.maps import Hashed
from dataplane.bpf.programs import Link

log = logging.getLogger("lateen")

_DRIVERS = (b"veth", b"netkit")
# From linux/rtnetlink.h, linux/sockios.h and linux/ethtool.h.
_RTMGRP_LINK, _SIOCETHTOOL, _GET_DRIVER_INFO, _DRIVER_INFO_SIZE = 1, 0x8946, 3, 196


class Passive:
    def __init__(self, bundle: Bundle) -> None:
        self._maps, self._programs = bundle.load()
        self._fields = bundle.fields
        #: By interface. One that is not a pod's has none.
        self._links: dict[int, list[Link]] = {}
        # Only to be woken by: any message means that the list has changed.
        self._news = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
        self._news.bind((0, _RTMGRP_LINK))
        self._attach()

    def follow_interfaces(self) -> None:
        has_news = False
        while True:
            try:
                self._news.recv(1)
            except BlockingIOError:
                break
            except OSError:
                log.debug("the kernel had more news of interfaces than fitted")
            has_news = True
        if has_news:
            self._attach()

    def drain_into(self, report: pb.Report) -> None:
        for name, fields in self._fields.items():
            table = self._maps[name]
            assert isinstance(table, Hashed)
            pod, peer = (fields[f"key.{end}.high"] for end in ("pod", "peer"))
            counts = {n[6:]: offset // 8 for n, offset in fields.items() if n.startswith("value.")}
            for _, values in table.batches(delete=True):
                words = memoryview(values).cast("Q")
                for at in range(0, len(values), table.value_size):
                    report.traffic.add(
                        pod=bytes(values[at + pod : at + pod + 16]),
                        peer=bytes(values[at + peer : at + peer + 16]),
                        **{name: words[at // 8 + word] for name, word in counts.items()},
                    )

    def _attach(self) -> None:
        interfaces, uplinks = dict(socket.if_nameindex()), _uplinks()
        self._links = {index: links for index, links in self._links.items() if index in interfaces}
        for index, name in interfaces.items():
            # It may go again at any moment.
            with suppress(OSError):
                if index not in self._links:
                    is_a_pods = name not in uplinks and _driver_of(name) in _DRIVERS
                    programs = self._programs.items() if is_a_pods else ()
                    self._links[index] = [Link.at_tc(each, index, at) for at, each in programs]


def _driver_of(interface: str) -> bytes:
    info = ctypes.create_string_buffer(struct.pack("I", _GET_DRIVER_INFO), _DRIVER_INFO_SIZE)
    request = struct.pack("16sP16x", interface.encode(), ctypes.addressof(info))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket, suppress(OSError):
        fcntl.ioctl(any_socket, _SIOCETHTOOL, request)
    return info.raw[4:36].partition(b"\0")[0]


def _uplinks() -> set[str]:
    """Those with a default route. A node that is itself a container has a veth for one."""
    net = Path("/proc/thread-self/net")
    found = {row[0] for row in _rows(net / "route") if row[7] == "0" * 8}
    return found | {row[9] for row in _rows(net / "ipv6_route") if row[1] == "00"}


def _rows(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []
