"""Passing a deployment's records on to the daemon, for its streams and as digests."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from controlplane.runner import channel
from controlplane.runtime.runtime import Runtime
from controlplane.tables.queues import packed, schema_of
from dataplane import NotFoundError
from dataplane.errors import did_you_mean
from dataplane.state.slots import Rows

if TYPE_CHECKING:
    from controlplane.p4runtime.digests import Digests


class Relay:
    def __init__(self, runtime: Runtime, send: Callable[..., None]) -> None:
        self._runtime, self._send = runtime, send
        queues = runtime.records.queues if runtime.records else {}
        self.schemas = {name: schema_of(queue) for name, queue in queues.items()}
        #: Whether the daemon has a stream of records.
        self.is_watched = False
        self.digests: Digests | None = None
        if runtime.records:
            runtime.records.listener = self._pass_on

    def check(self, queue: str) -> None:
        """Empty stands for all."""
        if not self.schemas:
            raise NotFoundError("its NF emits no records. Those with a `log` do once that is set.")
        if queue and queue not in self.schemas:
            hint = did_you_mean(queue, self.schemas)
            raise NotFoundError(f"there is no queue `{queue[:80]}`. {hint}")

    def _pass_on(self, queue: str, records: Rows) -> None:
        if not (self.is_watched or self.digests):
            return
        rows = packed(self.schemas[queue], records, self._runtime.date_of(0))
        if self.is_watched:
            self._send(channel.RECORDS, queue, self.schemas[queue], rows)
        for message, count in self.digests.lists(queue, rows) if self.digests else ():
            self._send(channel.DIGESTS, message, count)
