"""The stream to the collector. A report is kept until the collector says that it has it."""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any, NamedTuple

import grpc

from controlplane.api import netmon_pb2 as pb
from controlplane.api import transport
from controlplane.api.addresses import Tls
from controlplane.netmon import SERVICE
from dataplane.errors import LateenError

log = logging.getLogger("lateen")

#: About an hour of a quiet node's reports.
MOST_BUFFERED = 4 << 20
_RETRY = 1


class Kept(NamedTuple):
    number: int
    made: float
    content: bytes


class Uplink:
    def __init__(self, node: str, address: str, tls: Tls) -> None:
        self._node, self._address, self._tls = node, address, tls
        self._run, self._number, self._dropped = secrets.randbits(64), 0, 0
        self._kept: deque[Kept] = deque()
        self._size, self._changed = 0, threading.Condition()
        self.plans: SimpleQueue[pb.Targets] = SimpleQueue()
        threading.Thread(target=self._stay_connected, daemon=True).start()

    def send(self, report: pb.Report) -> None:
        report.node, report.run, report.dropped_reports = self._node, self._run, self._dropped
        with self._changed:
            report.number = self._number = self._number + 1
            self._kept.append(Kept(self._number, time.monotonic(), report.SerializeToString()))
            self._size += len(self._kept[-1].content)
            while self._size > MOST_BUFFERED:
                self._size -= len(self._kept.popleft().content)
                self._dropped += 1
            self._changed.notify_all()

    def _stay_connected(self) -> None:
        told = ""
        while True:
            ended = threading.Event()
            try:
                # The files are read each time: Kubernetes fills them in late, and may renew them.
                with transport.channel_to(self._address, self._tls, *transport.PINGING) as channel:
                    call: Any = channel.stream_stream(
                        f"/{SERVICE}/Exchange", None, pb.Plan.FromString
                    )
                    for count, plan in enumerate(call(self._reports(ended))):
                        if count == 0:
                            log.info("Reporting to %s.", self._address)
                            told = ""
                        self._follow(plan)
            except (grpc.RpcError, LateenError) as error:
                problem = error.details() if isinstance(error, grpc.RpcError) else str(error)
                if problem != told:
                    log.warning("keeping reports for %s: %s", self._address, told := problem or "")
            ended.set()
            time.sleep(_RETRY)

    def _follow(self, plan: pb.Plan) -> None:
        with self._changed:
            while self._kept and self._kept[0].number <= plan.received:
                self._size -= len(self._kept.popleft().content)
        if plan.HasField("targets"):
            self.plans.put(plan.targets)

    def _reports(self, ended: threading.Event) -> Iterator[bytes]:
        sent = 0
        while not ended.is_set():
            with self._changed:
                if not self._kept or self._number == sent:
                    self._changed.wait()
                    continue
                sent, made, content = self._kept[max(sent + 1 - self._kept[0].number, 0)]
            # Two messages, one after the other, read as one.
            yield content + pb.Report(age_seconds=time.monotonic() - made).SerializeToString()
