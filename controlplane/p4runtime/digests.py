"""An NF's queues of records as P4Runtime's digests."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from finsy.proto import p4r
from grpc import StatusCode

from controlplane.api.errors import ControlError
from controlplane.p4runtime.entity import to_bytes
from controlplane.tables.schema import Schema
from dataplane import SECOND, LateenError
from dataplane.state import files
from dataplane.state.slots import Rows

VERSION = 1
#: The records in a second that become digests. Each takes Python some tens of microseconds.
MOST_EACH_SECOND = 10_000
#: The most records in a list, and the most that are remembered until they are acknowledged.
_LONGEST_LIST, _MOST_REMEMBERED = 1000, 1 << 16
_SETTINGS = ("max_timeout_ns", "max_list_size", "ack_timeout_ns")
_Record = tuple[int, ...]


class Digests:
    """Lists are sent at once, which any `max_timeout_ns` allows."""

    def __init__(self, path: Path, schemas: Mapping[str, Schema], ids: Mapping[str, int]) -> None:
        self._path, self._schemas, self._ids = path, schemas, ids
        self._configs: dict[str, dict[str, int]] = {}
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            stored = json.loads(path.read_bytes())["digests"]
            self._configs = {
                n: {k: int(stored[n][k]) for k in _SETTINGS} for n in schemas if n in stored
            }
        #: By their ids, in order: when each list is forgotten, and its records.
        self._lists: dict[int, tuple[int, list[tuple[str, _Record]]]] = {}
        self._unacknowledged: set[tuple[str, _Record]] = set()
        # A controller may outlast this process.
        self._last_id = time.time_ns()
        self._second = self._sent_in_it = 0

    def write(self, kind: "p4r.Update.Type.ValueType", entry: p4r.DigestEntry) -> None:
        name, configs = self._name_of(entry.digest_id), dict(self._configs)
        if kind not in (p4r.Update.INSERT, p4r.Update.MODIFY, p4r.Update.DELETE):
            raise LateenError("an update's `type` is INSERT, MODIFY or DELETE")
        if kind == p4r.Update.INSERT and name in configs:
            raise ControlError(StatusCode.ALREADY_EXISTS, "the digest is enabled already")
        if kind != p4r.Update.INSERT and name not in configs:
            raise ControlError(StatusCode.NOT_FOUND, "the digest is not enabled")
        configs[name] = {key: getattr(entry.config, key) for key in _SETTINGS}
        if kind == p4r.Update.DELETE:
            del configs[name]
        elif not entry.HasField("config") or min(configs[name].values()) < 0:
            raise LateenError("a digest needs a `config`, with no negative number")
        files.replace(self._path, json.dumps({"lateen": VERSION, "digests": configs}).encode())
        self._configs = configs

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
        self._configs = {}

    def read(self, query: p4r.DigestEntry) -> bytes:
        response = p4r.ReadResponse()
        for name in [self._name_of(query.digest_id)] if query.digest_id else self._ids:
            if name in self._configs:
                config: Any = self._configs[name]
                response.entities.add(digest_entry={"digest_id": self._ids[name], "config": config})
        return response.SerializeToString() if response.entities else b""

    def acknowledge(self, list_id: int) -> None:
        self._unacknowledged.difference_update(self._lists.pop(list_id, (0, []))[1])

    def lists(self, name: str, rows: Rows) -> Iterator[tuple[bytes, int]]:
        """Each message and its number of records. An empty one stands for those that are lost."""
        if (config := self._configs.get(name)) is None:
            return
        now = time.monotonic_ns()
        for list_id in [number for number, (due, _) in self._lists.items() if due <= now]:
            self.acknowledge(list_id)
        self._sent_in_it *= self._second == now // SECOND
        room, self._second = MOST_EACH_SECOND - self._sent_in_it, now // SECOND
        if len(rows) > room:
            yield b"", len(rows) - room
        self._sent_in_it += len(rows := rows[:room])
        records = [(name, tuple(entry.values())[1:]) for entry in self._schemas[name].unpack(rows)]
        if config["ack_timeout_ns"]:
            records = [each for each in dict.fromkeys(records) if each not in self._unacknowledged]
        step = min(config["max_list_size"] or _LONGEST_LIST, _LONGEST_LIST)
        for some in (records[first : first + step] for first in range(0, len(records), step)):
            self._last_id += 1
            if config["ack_timeout_ns"] and len(self._unacknowledged) < _MOST_REMEMBERED:
                self._lists[self._last_id] = now + config["ack_timeout_ns"], some
                self._unacknowledged.update(some)
            yield self._message(name, [record for _, record in some]), len(some)

    def _message(self, name: str, records: list[_Record]) -> bytes:
        sent = p4r.DigestList(digest_id=self._ids[name], list_id=self._last_id)
        sent.timestamp = time.time_ns()
        for record in records:
            members = sent.data.add().struct.members
            for number in record:
                members.add(bitstring=to_bytes(number))
        return p4r.StreamMessageResponse(digest=sent).SerializeToString()

    def _name_of(self, wanted: int) -> str:
        for name, number in self._ids.items():
            if number == wanted:
                return name
        code = StatusCode.NOT_FOUND if wanted else StatusCode.INVALID_ARGUMENT
        raise ControlError(code, f"there is no `digest_id` {wanted}")
