"""The streams of a deployment's records. A slow one misses some, and is told how many."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator

import numpy as np
from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.tables.schema import Schema
from controlplane.tables.text import show_field
from dataplane.state.slots import Rows

MAX_READERS, _WAITING_BYTES = 16, 16 << 20
#: Text takes the daemon's time, so other calls get a turn after so many records.
_TEXTS_AT_ONCE, _PACKED_BYTES = 256, 1 << 20


class Reader:
    def __init__(self, request: pb.WatchRecordsRequest) -> None:
        self._request, self._news = request, asyncio.Event()
        self._waiting: deque[tuple[str, Schema, Rows, int]] = deque()
        self._size = self._missed = 0
        self._has_ended = False

    def offer(self, queue: str, schema: Schema, rows: Rows) -> None:
        if self._request.queue not in ("", queue):
            return
        if self._size > _WAITING_BYTES:
            self._missed += len(rows)
            return
        self._waiting.append((queue, schema, rows, self._missed))
        self._size, self._missed = self._size + rows.nbytes, 0
        self._news.set()

    def end(self) -> None:
        self._has_ended = True
        self._news.set()

    async def messages(self) -> AsyncIterator[pb.Records]:
        # The first is empty, and says that it has begun.
        yield pb.Records()
        while self._waiting or not self._has_ended:
            if not self._waiting:
                if missed := self._missed:
                    self._missed = 0
                    yield pb.Records(missed=missed)
                    continue
                self._news.clear()
                await self._news.wait()
                continue
            queue, schema, rows, missed = self._waiting.popleft()
            step = _PACKED_BYTES // rows.itemsize if self._request.packed else _TEXTS_AT_ONCE
            for first in range(0, len(rows), step):
                message = pb.Records(queue=queue, missed=0 if first else missed)
                self._fill(message, schema, rows[first : first + step])
                yield message
            self._size -= rows.nbytes

    def _fill(self, message: pb.Records, schema: Schema, rows: Rows) -> None:
        for field in schema.fields:
            message.fields.add(name=field.name, bits=field.kind.width)
        if self._request.packed:
            message.packed = rows.tobytes()
            return
        dates = np.datetime_as_string(rows["time"].astype("M8[ns]"), "us", "UTC")
        for entry, date in zip(schema.unpack(rows), dates.tolist(), strict=True):
            texts = {field.name: show_field(field, entry[field.name]) for field in schema.fields}
            message.entries.add(fields=texts | {"time": date})


class RecordStreams:
    def __init__(self) -> None:
        self.readers: list[Reader] = []

    def add(self, request: pb.WatchRecordsRequest) -> Reader:
        if len(self.readers) == MAX_READERS:
            message = f"a deployment has at most {MAX_READERS} streams of records"
            raise ControlError(StatusCode.RESOURCE_EXHAUSTED, message)
        self.readers.append(reader := Reader(request))
        return reader

    def publish(self, queue: str, schema: Schema, rows: Rows) -> None:
        for reader in self.readers:
            reader.offer(queue, schema, rows)

    def close(self) -> None:
        for reader in self.readers:
            reader.end()
