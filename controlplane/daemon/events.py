"""What has happened lately. A reader is only a position, so a slow one costs no memory."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.daemon.roles import caller

log = logging.getLogger("lateen")

REMEMBERED, MAX_READERS = 1024, 64
_LONGEST_MESSAGE = 2000


class Events:
    def __init__(self) -> None:
        self._past: deque[pb.Event] = deque(maxlen=REMEMBERED)
        self._count = self._readers = 0
        self._news = asyncio.Event()

    def publish(self, deployment: str, kind: str, message: str, is_warning: bool = False) -> None:
        log.log(logging.WARNING if is_warning else logging.INFO, "%s: %s", deployment, message)
        self._count += 1
        event = pb.Event(sequence=self._count, deployment=deployment, kind=kind[:64])
        event.message, event.caller = message[:_LONGEST_MESSAGE], caller.get()
        event.time.GetCurrentTime()
        self._past.append(event)
        self._news.set()
        self._news = asyncio.Event()

    def follow(self, request: pb.WatchEventsRequest) -> AsyncIterator[pb.Event]:
        """From this call on, or from the oldest event that is remembered."""
        if self._readers == MAX_READERS:
            message = f"{MAX_READERS} event streams are open already"
            raise ControlError(StatusCode.RESOURCE_EXHAUSTED, message)
        return self._after(self._count - len(self._past) * request.past, request)

    async def _after(self, read: int, request: pb.WatchEventsRequest) -> AsyncIterator[pb.Event]:
        self._readers += 1
        missed = 0
        try:
            while read < self._count or not request.no_wait:
                if read == self._count:
                    await self._news.wait()
                event = self._past[max(read - self._count, -len(self._past))]
                missed, read = missed + event.sequence - read - 1, event.sequence
                if request.deployment in ("", event.deployment):
                    told = pb.Event(missed=missed)
                    told.MergeFrom(event)
                    missed = 0
                    yield told
        finally:
            self._readers -= 1
