"""The controller of an NF that has a log."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any, TypeVar

from numpy.typing import NDArray

from lateen import Controller, LateenError, Metric
from nf.logs.destination import collector_of
from nf.logs.ipfix import Ipfix
from nf.logs.log import Log
from nf.logs.sinks import Datagrams, LogFile, Sink, Stream
from nf.logs.text import JsonLines, Syslog

Function = TypeVar("Function")
#: In seconds: between tries after a failure, and the longest that a replay waits for a collector.
_RETRIES, _REPLAYS_PATIENCE = 1, 30
#: Bytes of UDP in a millisecond. A replay is in no hurry, and must not flood its collector.
_LIVE_RATE, _REPLAYS_RATE = 64_000, 16_000


class Logger(Controller[Function]):
    """Records stay in their queue until they are written. A `sink` takes IPFIX."""

    interval: float | None = None

    def __init__(
        self, nf: Function, destination: str, logs: list[Log], sink: Sink | None = None
    ) -> None:
        super().__init__(nf)
        self._destination, self._logs = destination, logs
        self._collector = collector = collector_of(destination)
        self._encoder: Ipfix | JsonLines | Syslog = Ipfix(logs)
        if collector and collector.format == "syslog":
            self._encoder = Syslog(is_tcp=collector.is_tcp)
        elif not (collector or sink):
            self._encoder, sink = JsonLines(), LogFile(destination)
        self._given_sink = sink
        self._problem, self._next_try, self._to_date = "", 0.0, -(1 << 63)

    def start(self, state: None) -> None:
        #: The messages of the batch that is under way.
        self._sending: tuple[Log, list[bytes]] | None = None
        if self._given_sink:
            self._sink = self._given_sink
        elif self._collector and self._collector.is_tcp:
            self._sink = Stream(self._collector)
        elif self._collector:
            rate = _LIVE_RATE if self.runtime.is_deployed else _REPLAYS_RATE
            self._sink = Datagrams(self._collector, rate)
        for log in self._logs:
            self.runtime.subscribe(log.records, partial(self._write, log))

    def stop(self) -> Any:
        self._sink.close()

    def status(self) -> dict[str, Any]:
        return {"log": ": ".join(filter(None, (self._destination, self._problem)))}

    def metrics(self) -> Iterator[Metric]:
        yield Metric("log_up", "Whether its last records could be written.", not self._problem)

    def _write(self, log: Log, records: NDArray[Any]) -> bool:
        if self._sending is None:
            # Without ports, the clock leaps with injected packets. Dates must not run backwards.
            to_date = self.runtime.date_of(0)
            self._to_date = to_date if self.runtime.is_live else max(to_date, self._to_date)
            self._sending = log, self._encoder.messages(log, records, self._to_date)
        if self._sending[0] is not log or time.monotonic() < self._next_try:
            return False
        try:
            if not self._send(self._sending[1]):
                return False
        except OSError as error:
            self._sink.close()
            self._next_try = time.monotonic() + _RETRIES
            self._note(error.strerror or str(error))
            return False
        self._sending = None
        self._note("")
        return True

    def _send(self, messages: list[bytes]) -> bool:
        """Packets that are not live can wait: briefly if they are injected."""
        seconds = 0 if self.runtime.is_live else 0.1 if self.runtime.is_deployed else None
        deadline = time.monotonic() + (_REPLAYS_PATIENCE if seconds is None else seconds)
        while not self._sink.send(messages):
            if time.monotonic() >= deadline:
                if seconds is None:
                    raise TimeoutError(f"it took nothing for {_REPLAYS_PATIENCE} s")
                return False
            time.sleep(0.001)
        return True

    def _note(self, problem: str) -> None:
        message = f"cannot write to {self._destination}: {problem}"
        if problem and not self.runtime.is_deployed:
            raise LateenError(message)
        if bool(problem) != bool(self._problem):
            for log in self._logs:
                log.is_down[0] = bool(problem)
            if problem:
                self.runtime.emit("log_down", f"{message}. Its records wait.", True)
            else:
                self.runtime.emit("log_up", f"{self._destination} takes records again")
        self._problem = problem
