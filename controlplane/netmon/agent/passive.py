"""The hook on the pods' interfaces, as they come and go."""

import errno
import logging
import socket
from pathlib import Path

from controlplane.api import netmon_pb2 as pb
from dataplane.bpf.bundle import Bundle
from dataplane.bpf.clsact import Filter
from dataplane.bpf.maps import Hashed
from dataplane.bpf.programs import Link, Point, Program
from dataplane.errors import UnsupportedError
from dataplane.ports.kernel.ethtool import driver_of

log = logging.getLogger("lateen")

_DRIVERS = "veth", "netkit"
# From linux/rtnetlink.h.
_RTMGRP_LINK = 1


class Passive:
    def __init__(self, bundle: Bundle) -> None:
        self._maps, self._programs = bundle.load()
        self._fields = bundle.fields
        #: By interface. One that is not a pod's has none.
        self._links: dict[int, list[Link | Filter]] = {}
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

    def close(self) -> None:
        for link in (link for links in self._links.values() for link in links):
            link.detach()

    def _attach(self) -> None:
        interfaces, uplinks = dict(socket.if_nameindex()), _uplinks()
        self._links = {index: links for index, links in self._links.items() if index in interfaces}
        for index, name in interfaces.items():
            if index in self._links:
                continue
            is_a_pods = name not in uplinks and driver_of(name) in _DRIVERS
            links = self._links[index] = []
            try:
                for point, program in self._programs.items() if is_a_pods else ():
                    links.append(_attached(program, index, point))
            except OSError as error:
                # It may go again at any moment.
                if error.errno != errno.ENODEV:
                    log.warning("%s's traffic is not counted: %s", name, error.strerror)


def _attached(program: Program, index: int, point: Point) -> Link | Filter:
    try:
        return Link.at_tc(program, index, point)
    except UnsupportedError:
        return Filter(program, index, point)


def _uplinks() -> set[str]:
    """Those with a default route. A node that is itself a container has a veth for one."""
    net = Path("/proc/thread-self/net")
    found = {row[0] for row in _rows(net / "route") if row[7] == "0" * 8}
    return found | {row[9] for row in _rows(net / "ipv6_route") if row[1] == "00"}


def _rows(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []
