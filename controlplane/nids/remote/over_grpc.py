"""`lateen.v1.Detector`, and its client."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc

from controlplane import addresses, transport
from controlplane.addresses import Tls
from controlplane.api import detector_pb2 as pb
from controlplane.nids.features import Window
from controlplane.nids.model import Finding, Model
from controlplane.nids.remote import messages
from dataplane import LateenError

_SERVICE = pb.DESCRIPTOR.services_by_name["Detector"].full_name
_MOST_CALLS = 256
_WHY_TLS = "a detector decides what is dropped"


class GrpcJudge:
    def __init__(self, address: str, tls: Tls | None, method: str) -> None:
        self._address, self._method = address, method
        channel = transport.channel_to(addresses.resolve(address, tls, _WHY_TLS), tls)
        coding = pb.Window.SerializeToString, pb.Findings.FromString
        self._call = channel.unary_unary(f"/{_SERVICE}/Judge", *coding)

    def judge(self, window: Window) -> list[Finding]:
        try:
            answered = self._call(messages.question(window, self._method), messages.TIMEOUT)
        except grpc.RpcError as error:
            is_refusal = error.code() == grpc.StatusCode.INVALID_ARGUMENT
            why = f"refuses: {error.details()}" if is_refusal else "does not answer"
            raise LateenError(f"the detector at {self._address} {why}") from None
        return messages.findings_in(answered, window)


@contextmanager
def serving(model: Model, address: str, tls: Tls | None) -> Iterator[None]:
    from grpc_health.v1 import health, health_pb2_grpc
    from grpc_reflection.v1alpha import reflection

    def judge(asked: pb.Window, context: Any) -> Any:
        try:
            return messages.answer(model, asked)
        except LateenError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))

    coding = pb.Window.FromString, pb.Findings.SerializeToString
    methods = {"Judge": grpc.unary_unary_rpc_method_handler(judge, *coding)}
    server = grpc.server(
        ThreadPoolExecutor(4),
        [grpc.method_handlers_generic_handler(_SERVICE, methods)],
        options=transport.SERVER_OPTIONS,
        maximum_concurrent_rpcs=_MOST_CALLS,
    )
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    reflection.enable_server_reflection([_SERVICE, health.SERVICE_NAME], server)
    transport.listen(server, addresses.resolve(address, tls, _WHY_TLS), tls)
    server.start()
    try:
        yield
    finally:
        server.stop(grace=0.5).wait()
