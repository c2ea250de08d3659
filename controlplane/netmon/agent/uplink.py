"""The stream to the collector. A report is kept until the collector says that it has it."""

import logging
import random
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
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
        self._direct = address
        self._run, self._number, self._dropped = random.getrandbits(64), 0, 0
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
        told, address = set[str](), self._address
        while True:
            try:
                for count, _ in enumerate(self._exchange(address)):
                    if count == 0:
                        log.info("Reporting to %s.", address)
                        told.clear()
                address = self._direct
            except (grpc.RpcError, LateenError) as error:
                problem = self._cause_of(error)
                if problem not in told:
                    log.warning("keeping reports for %s: %s", address, problem)
                    told.add(problem)
                # The collector may have moved, or it may be DNS that has failed.
                address = self._direct if address == self._address else self._address
                time.sleep(_RETRY)

    def _exchange(self, address: str) -> Iterator[None]:
        """It yields at each plan, and ends once a direct way to the collector is open.

        Reports of a fault in the pod network must not depend on the pod network.
        """
        with ExitStack() as cleanup:
            cleanup.callback((ended := threading.Event()).set)
            channel, is_open = cleanup.enter_context(self._channel_to(address)), None
            call: Any = channel.stream_stream(f"/{SERVICE}/Exchange", None, pb.Plan.FromString)
            for plan in call(self._reports(ended)):
                self._follow(plan)
                yield
                if plan.direct_address and plan.direct_address != address:
                    self._direct = plan.direct_address
                    is_open = grpc.channel_ready_future(
                        cleanup.enter_context(self._channel_to(self._direct))
                    )
                    cleanup.callback(is_open.cancel)
                if is_open and is_open.done():
                    return
        raise LateenError("the collector has ended the stream")

    def _channel_to(self, address: str) -> grpc.Channel:
        # The files are read each time: Kubernetes fills them in late, and may renew them.
        name = "grpc.ssl_target_name_override", self._address.rpartition(":")[0].strip("[]")
        return transport.channel_to(address, self._tls, name, *transport.PINGING, checks=False)

    def _cause_of(self, error: Exception) -> str:
        problem = (error.details() or "") if isinstance(error, grpc.RpcError) else str(error)
        try:
            # Only now, since the check loads OpenSSL.
            if "security handshaker" in problem:
                self._tls.read()
        except LateenError as cause:
            return str(cause)
        return problem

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
