"""A daemon's hooks."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.client.connection import Connection, Stream
from controlplane.client.conversion import result_of
from controlplane.client.sources import function_of, settings_json
from dataplane import LateenError


@dataclass(frozen=True)
class HookInfo:
    name: str
    program: str
    deployment: str
    interface: str
    at: Literal["tc", "xdp", "deployment"]
    packets: int
    lost_entries: int
    lost_samples: int


@dataclass(frozen=True)
class HookTable:
    #: How many entries it has, of which these are some.
    total: int
    entries: list[dict[str, str]]


@dataclass(frozen=True)
class Sampled:
    time_ns: int
    frame: bytes
    wire_length: int
    outgoing: bool
    #: Why a deployment dropped it, or empty.
    reason: str


class Capture:
    """Iterate over it for the samples, until it is closed or its hook is detached."""

    def __init__(self, stream: Stream[pb.CapturedPackets]) -> None:
        self._stream, self._messages, self._is_closed = stream, iter(stream), threading.Event()
        #: The samples that came faster than they were read.
        self.lost = 0
        next(self._messages)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Sampled]:
        try:
            for message in self._messages:
                self.lost = message.lost
                yield from (result_of(Sampled, packet) for packet in message.packets)
        except ControlError as error:
            if error.code != StatusCode.CANCELLED or not self._is_closed.is_set():
                raise

    def close(self) -> None:
        """Any thread may call it."""
        self._is_closed.set()
        self._stream.cancel()


class Hooks:
    def __init__(self, connection: Connection, timeout: float) -> None:
        self._connection, self._timeout = connection, timeout

    def __iter__(self) -> Iterator[HookInfo]:
        request, kind = pb.ListHooksRequest(), pb.ListHooksResponse
        response = self._connection.call("ListHooks", request, kind, self._timeout)
        return (result_of(HookInfo, hook) for hook in response.hooks)

    def attach(
        self,
        program: str | Path,
        name: str,
        settings: Mapping[str, Any] | None = None,
        **place: str,
    ) -> HookInfo:
        """The place is a `deployment`, or an `interface` and perhaps `at`."""
        request = pb.AttachHookRequest(name=name, spec=_spec(program, settings, **place))
        return result_of(
            HookInfo, self._connection.call("AttachHook", request, pb.Hook, self._timeout)
        )

    def detach(self, name: str) -> None:
        request = pb.DetachHookRequest(name=name)
        self._connection.call("DetachHook", request, pb.DetachHookResponse, self._timeout)

    def read(self, name: str, limit: int | None = None) -> dict[str, HookTable]:
        """Each table's entries, those with the most packets first."""
        request, tables = pb.ReadHookRequest(name=name, limit=limit), dict[str, HookTable]()
        for part in self._connection.stream("ReadHook", request, pb.HookEntries):
            table = tables.setdefault(part.table, HookTable(part.total, []))
            order = dict.fromkeys(part.columns)
            table.entries.extend(
                {
                    key: entry.fields[key]
                    for key in order | dict(entry.fields)
                    if key in entry.fields
                }
                for entry in part.entries
            )
        return tables

    def capture(
        self, name: str | None = None, settings: Mapping[str, Any] | None = None, **place: str
    ) -> Capture:
        """An attached hook's samples; or, given a place, those of a `sample` hook of its own."""
        if bool(name) == bool(place):
            raise LateenError("capture either a hook by its name, or a deployment or an interface")
        spec = _spec("sample", settings, **place) if place else None
        request = pb.CapturePacketsRequest(name=name, spec=spec)
        return Capture(self._connection.stream("CapturePackets", request, pb.CapturedPackets))


def _spec(
    program: str | Path,
    settings: Mapping[str, Any] | None,
    *,
    deployment: str | None = None,
    interface: str | None = None,
    at: str = "",
) -> pb.HookSpec:
    if deployment and interface:
        raise LateenError("a hook watches a deployment or an interface, not both")
    subject = {"deployment": deployment} if deployment else {"interface": interface}
    function, text = function_of(str(program)), settings_json(settings or {})
    return pb.HookSpec(function=function, settings_json=text, at=at, **subject)
