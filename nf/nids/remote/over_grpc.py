"""`lateen.v1.TrainedDetector`, and its client."""

import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

import grpc

from lateen import LateenError, rpc
from lateen.rpc import Tls
from nf.nids.features import Window
from nf.nids.model import Finding, Model
from nf.nids.remote import detector_pb2 as pb
from nf.nids.remote import messages

_SERVICE = pb.DESCRIPTOR.services_by_name["Detector"].full_name
#: Each deployment keeps one open.
_MOST_STREAMS = 256
_WHY_TLS = "a detector decides what is dropped"


class _Stream:
    """It costs half as much as a call for each window. An overdue answer ends it."""

    def __init__(self, call: Any) -> None:
        self._questions: SimpleQueue[pb.Window | None] = SimpleQueue()
        self.answers, self._deadline = call(iter(self._questions.get, None)), math.inf
        threading.Thread(target=self._watch, daemon=True).start()

    def ask(self, question: pb.Window) -> pb.Findings:
        self._deadline = time.monotonic() + messages.TIMEOUT
        self._questions.put(question)
        answered: pb.Findings = next(self.answers)
        self._deadline = math.inf
        return answered

    def _watch(self) -> None:
        while self.answers.is_active() and time.monotonic() < self._deadline:
            time.sleep(messages.TIMEOUT / 10)
        self.answers.cancel()
        self._questions.put(None)


class GrpcDetector:
    def __init__(self, address: str, tls: Tls | None, method: str) -> None:
        self._address, self._method = address, method
        channel = rpc.channel_to(rpc.resolve(address, tls, _WHY_TLS), tls)
        coding = pb.Window.SerializeToString, pb.Findings.FromString
        self._call = channel.stream_stream(f"/{_SERVICE}/Judge", *coding)
        self._stream: _Stream | None = None

    def detect(self, window: Window) -> list[Finding]:
        if self._stream is None or not self._stream.answers.is_active():
            self._stream = _Stream(self._call)
        try:
            answered = self._stream.ask(messages.question(window, self._method))
        except (grpc.RpcError, StopIteration):
            call = self._stream.answers
            is_refusal = call.code() == grpc.StatusCode.INVALID_ARGUMENT
            why = f"refuses: {call.details()}" if is_refusal else "does not answer"
            raise LateenError(f"the detector at {self._address} {why}") from None
        return messages.findings_in(answered, window)


@contextmanager
def serving(model: Model, address: str, tls: Tls | None) -> Iterator[None]:
    from grpc_health.v1 import health, health_pb2_grpc
    from grpc_reflection.v1alpha import reflection

    def detect(windows: Iterator[pb.Window], context: Any) -> Iterator[pb.Findings]:
        try:
            yield from (messages.answer(model, asked) for asked in windows)
        except LateenError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))

    coding = pb.Window.FromString, pb.Findings.SerializeToString
    methods = {"Judge": grpc.stream_stream_rpc_method_handler(detect, *coding)}
    server = grpc.server(
        ThreadPoolExecutor(_MOST_STREAMS),
        [grpc.method_handlers_generic_handler(_SERVICE, methods)],
        options=rpc.SERVER_OPTIONS,
        maximum_concurrent_rpcs=_MOST_STREAMS,
    )
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    reflection.enable_server_reflection([_SERVICE, health.SERVICE_NAME], server)
    rpc.listen(server, rpc.resolve(address, tls, _WHY_TLS), tls)
    server.start()
    try:
        yield
    finally:
        server.stop(grace=0.5).wait()
