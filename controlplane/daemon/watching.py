"""The streams that show what a deployment does: its records, and its packets' traces."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.daemon.deployment import Deployment
from controlplane.runner.runner import Runner
from dataplane import LateenError

MAX_TRACED = 100
_POLLING = 0.05


async def records(
    deployment: Deployment, request: pb.WatchRecordsRequest
) -> AsyncIterator[pb.Records]:
    streams = deployment.record_streams
    reader = streams.add(request)
    try:
        await deployment.ask(Runner.watch_records, request.queue)
        async for message in reader.messages():
            yield message
    finally:
        streams.readers.remove(reader)
        if deployment.running and not streams.readers:
            with suppress(ControlError):
                await asyncio.shield(deployment.running.process.ask(Runner.watch_records, None))


async def traces(
    deployment: Deployment, request: pb.TracePacketsRequest
) -> AsyncIterator[pb.TracedPacket]:
    if not 1 <= request.count <= MAX_TRACED or request.port > 0xFFFF or request.protocol > 0xFF:
        raise LateenError(f"it traces 1 to {MAX_TRACED} packets, by a port and protocol that exist")
    if deployment.is_traced:
        message = f"`{deployment.name}` is being traced already"
        raise ControlError(StatusCode.FAILED_PRECONDITION, message)
    deployment.is_traced, left = True, request.count
    try:
        found = await deployment.ask(Runner.trace, request, left)
        end = time.monotonic() + (request.seconds if request.HasField("seconds") else float("inf"))
        yield pb.TracedPacket()
        while True:
            for each in found:
                yield each
            left -= len(found)
            if not left or time.monotonic() >= end:
                return
            await asyncio.sleep(_POLLING)
            found = await deployment.ask(Runner.trace, request, left)
    finally:
        deployment.is_traced = False
        if deployment.running:
            with suppress(ControlError):
                await asyncio.shield(deployment.running.process.ask(Runner.trace, None, 0))
