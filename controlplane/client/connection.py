"""Calls to the daemon, whose failures are `ControlError`s."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

import grpc
from google.protobuf.message import Message

from controlplane.api import MAX_MESSAGE_SIZE, REFUSAL_TRAILER, addresses, transport
from controlplane.api.addresses import Tls
from controlplane.api.errors import ControlError

Response = TypeVar("Response", bound=Message)

_SERVICE = "/lateen.v1.Control/"


class Stream(Generic[Response]):
    def __init__(self, responses: Iterator[Response], cancel: Callable[[], object]) -> None:
        self._responses = responses
        #: Any thread may call it.
        self.cancel = cancel

    def __iter__(self) -> Iterator[Response]:
        return self._responses


class Connection:
    def __init__(self, address: str, tls: Tls | None) -> None:
        self._place = addresses.resolve(address, tls)
        self._channel = transport.channel_to(self._place, tls)

    def call(self, method: str, request: Message, kind: type[Response], timeout: float) -> Response:
        if request.ByteSize() > MAX_MESSAGE_SIZE:
            message = f"a request has at most {MAX_MESSAGE_SIZE >> 20} MiB"
            raise ControlError(grpc.StatusCode.RESOURCE_EXHAUSTED, message)
        stub = self._channel.unary_unary(_SERVICE + method, _serialize, kind.FromString)
        with self._explained():
            return stub(request, timeout=timeout)

    def stream(self, method: str, request: Message, kind: type[Response]) -> "Stream[Response]":
        """It returns once the daemon has taken the request."""
        call = self._channel.unary_stream(_SERVICE + method, _serialize, kind.FromString)(request)
        call.initial_metadata()
        return Stream(self._responses(call), call.cancel)

    def close(self) -> None:
        self._channel.close()

    def _responses(self, call: Any) -> Iterator[Any]:
        try:
            with self._explained():
                yield from call
        finally:
            call.cancel()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, message = error.code(), error.details() or ""
            is_refusal = any(t.key == REFUSAL_TRAILER[0] for t in error.trailing_metadata() or ())
            if code == grpc.StatusCode.DEADLINE_EXCEEDED:
                message = "the daemon did not answer in time"
            elif code == grpc.StatusCode.UNAVAILABLE and not is_refusal:
                message = self._unreachable(message)
            raise ControlError(code, message) from None

    def _unreachable(self, details: str) -> str:
        if not isinstance(self._place, Path):
            return (
                f"cannot reach a daemon at {self._place}. Check that it listens there, and that "
                f"each side's certificate is signed by the other's --tls-ca. ({details})"
            )
        if "Permission denied" in details:
            return f"{self._place} is for the daemon's own user alone. Run this as that user."
        if "failed to connect" in details:
            return (
                f"no daemon is listening on {self._place}. Start one with `lateen serve`, "
                f"or give its address with --address or {addresses.ADDRESS_VARIABLE}."
            )
        return f"the daemon on {self._place} went away"


def _serialize(message: Message) -> bytes:
    return message.SerializeToString()
