"""`--trace N`."""

from collections.abc import Iterable
from datetime import UTC, datetime

from controlplane.cli import display
from controlplane.runtime.playback import Process
from dataplane import SECOND, NetworkFunction
from dataplane.language.state.base import State
from dataplane.ports.batch import Batch
from dataplane.targets.engine import Engine
from dataplane.targets.tracing import Trace, show_fields, trace


class Tracer:
    """Traces the packets with these numbers, which count from 1 as Wireshark's do."""

    def __init__(
        self,
        inner: Process,
        engine: Engine,
        nf: NetworkFunction,
        numbers: Iterable[int],
        states: dict[str, State],
    ) -> None:
        self.traces: dict[int, Trace] = {}
        self.waiting = sorted(set(numbers), reverse=True)
        self._inner = inner
        self._engine = engine
        self._nf = nf
        self._names = {state: name for name, state in states.items()}
        self._seen = 0

    def process(self, batch: Batch) -> None:
        before, rest = self._seen, batch
        self._seen += batch.count
        while self.waiting and self.waiting[-1] <= self._seen:
            number = self.waiting.pop()
            earlier = number - 1 - before
            head, rest = rest.part(0, earlier), rest.part(earlier, rest.count)
            self._inner(head)
            self.traces[number] = trace(self._engine, rest, self._nf, self._names)
            before += earlier
        self._inner(rest)


def as_text(number: int, way: Trace) -> str:
    seconds, nanoseconds = divmod(way.time, SECOND)
    when = f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}.{nanoseconds:09} UTC"
    headers = [(f"    {name}", show_fields(fields)) for name, fields in way.headers.items()]
    lines = [f"Packet {number:,}: {way.length:,} bytes at {when}", "  headers"]
    lines += [display.table(headers) or "    none that the parser knows", "  state"]
    place = None
    for step in way.steps:
        lines += [f"    {step.at}: {step.source}"] * (step.at != place)
        lines.append(f"      {step.state}: {step.what}")
        place = step.at
    lines += ["    no table was used"] * (not way.steps)
    if way.reason is None:
        changes = [(f"    {name}", _change(*values)) for name, values in way.changes.items()]
        lines += ["  changed fields", display.table(changes) or "    none"]
    lines.append(f"  verdict: {way.verdict}" + (f" ({way.reason})" if way.reason else ""))
    lines += [f"    {way.at}: {way.source}"] * bool(way.at)
    return "\n".join(lines)


def _change(old: str | None, new: str | None) -> str:
    return "removed" if new is None else f"added: {new}" if old is None else f"{old} -> {new}"
