"""The hook on the pods' interfaces, as they come and go."""

import errno
import logging
import socket
import time
from dataclasses import dataclass
from pathlib import Path

from controlplane.api import netmon_pb2 as pb
from controlplane.netmon.agent.attaching import Attachment, namespaces_in
from dataplane.bpf.bundle import Bundle
from dataplane.bpf.maps import Hashed
from dataplane.ports.kernel import rtnetlink
from dataplane.ports.kernel.ethtool import driver_of

log = logging.getLogger("lateen")

_DRIVERS = "veth", "netkit"
# From linux/rtnetlink.h.
_RTMGRP_LINK = 1
#: Seconds for which a new pod gets no clsact qdisc. A runtime such as Kata adds a qdisc of its
#: own there, and would fail.
SETTLING = 10


@dataclass
class PodInterface:
    attachment: Attachment
    #: When the hook is to move into the pod; or None, once that has been tried.
    due: float | None


class Passive:
    """`namespaces` is the folder in which the runtime keeps its pods' network namespaces."""

    def __init__(self, bundle: Bundle, namespaces: Path | None = None) -> None:
        self._maps, self._programs = bundle.load()
        self._fields, self._namespaces = bundle.fields, namespaces
        #: By the index of the host's end. One that is not a pod's has None.
        self._interfaces: dict[int, PodInterface | None] = {}
        # Only to be woken by: any message means that the list has changed.
        self._news = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
        self._news.bind((0, _RTMGRP_LINK))
        self._attach()
        self._enter_pods()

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
        self._enter_pods()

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
        for each in filter(None, self._interfaces.values()):
            each.attachment.detach()

    def _attach(self) -> None:
        names, uplinks = dict(socket.if_nameindex()), _uplinks()
        self._interfaces = {i: each for i, each in self._interfaces.items() if i in names}
        for index in names.keys() - self._interfaces.keys():
            self._interfaces[index] = None
            try:
                if names[index] not in uplinks and driver_of(names[index]) in _DRIVERS:
                    outside = Attachment(self._programs, index)
                    due = time.monotonic() + (0 if outside.has_tcx else SETTLING)
                    self._interfaces[index] = PodInterface(outside, due)
            except OSError as error:
                # It may go again at any moment.
                if error.errno != errno.ENODEV:
                    log.warning("%s's traffic is not counted: %s", names[index], error.strerror)

    def _enter_pods(self) -> None:
        if self._namespaces is None:
            return
        now, known = time.monotonic(), None
        for index, each in self._interfaces.items():
            if each is None or each.due is None or now < each.due:
                continue
            try:
                # A CNI may move the other end into its pod later.
                if peer := rtnetlink.peer_of(index):
                    known, each.due = known or namespaces_in(self._namespaces), None
                    if namespace := known.get(peer.namespace):
                        inside = Attachment(self._programs, peer.interface_index, namespace)
                        each.attachment.detach()
                        each.attachment = inside
            except OSError as error:
                each.due = None
                if error.errno != errno.ENODEV:
                    log.warning("a pod is watched from outside alone: %s", error.strerror)


def _uplinks() -> set[str]:
    """Those with a default route. A node that is itself a container has a veth for one."""
    net = Path("/proc/thread-self/net")
    found = {row[0] for row in _rows(net / "route") if row[7] == "0" * 8}
    return found | {row[9] for row in _rows(net / "ipv6_route") if row[1] == "00"}


def _rows(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []
