"""One packet's way through an NF. Its own source is run, on a copy of the engine's state."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from dataplane.compiler.sources import Location
from dataplane.language import verdicts
from dataplane.language.function import NetworkFunction, run
from dataplane.language.packets.packet import Packet
from dataplane.language.showing import show, show_headers
from dataplane.language.state.base import State
from dataplane.language.state.maglev import Maglev
from dataplane.language.state.meters import Meter
from dataplane.language.state.port_pool import PortPool
from dataplane.language.state.prefixes import PrefixTable
from dataplane.language.state.table import ExactTable
from dataplane.language.state.ternary import TernaryTable
from dataplane.ports.batch import Batch
from dataplane.targets.engine import Engine
from dataplane.targets.state_copy import state_copy


@dataclass
class Step:
    state: str
    what: str
    at: str
    source: str


@dataclass
class Trace:
    time: int
    length: int
    headers: dict[str, dict[str, str]] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    #: Each field's value before and after. A header that came or went has None on one side.
    changes: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    verdict: str = "forward"
    reason: str | None = None
    #: Where the verdict was made. It is empty for one that the language made.
    at: str = ""
    source: str = ""


def trace(engine: Engine, batch: Batch, nf: NetworkFunction, names: dict[State, str]) -> Trace:
    """What will become of the batch's first packet in `nf`, which the engine's own NF may wrap."""
    descriptor, packet = batch.descriptors[0], engine.nf.packet_class()()
    engine.advance(descriptor.time + batch.time_shift)
    packet._begin(descriptor.data, descriptor.wire, engine.now, descriptor.link)
    result = Trace(descriptor.time, packet.length)
    if not packet._parse_frame():
        return result
    watcher = _Watcher(nf, packet, names, result)
    with state_copy(engine, engine.worker_for(batch)):
        profiler = sys.getprofile()
        sys.setprofile(watcher.notice)
        try:
            verdict = run(engine.nf, packet)
        finally:
            sys.setprofile(profiler)
    if verdict.reason is None:
        result.changes = _differences(result.headers, show_headers(packet))
    else:
        result.verdict, result.reason = "drop", verdict.reason
    if at := watcher.made.get(verdict.reason):
        result.at, result.source = str(at), at.text.strip()
    return result


class _Watcher:
    def __init__(
        self, nf: NetworkFunction, packet: Packet, names: dict[State, str], result: Trace
    ) -> None:
        self._nf = nf
        self._packet = packet
        self._names = names
        self._result = result
        #: Where the NF last made each verdict.
        self.made: dict[str | None, Location] = {}

    def notice(self, frame: FrameType, event: str, returned: Any) -> None:
        code, caller = frame.f_code, frame.f_back
        if event == "call" and code is type(self._nf).process.__code__ and not self._result.headers:
            self._result.headers = show_headers(self._packet)
        if event != "return" or caller is None:
            return
        if code in (verdicts.forward.__code__, verdicts.drop.__code__):
            if not _location(caller).in_library:
                self.made[returned.reason] = _location(caller)
        elif code in _STEPS and (state := frame.f_locals["self"]) in self._names:
            while _location(caller).in_library and caller.f_back:
                caller = caller.f_back
            what, at = _STEPS[code](state, frame.f_locals, returned), _location(caller)
            self._result.steps.append(Step(self._names[state], what, str(at), at.text.strip()))


def _location(frame: FrameType) -> Location:
    return Location(frame.f_code.co_filename, frame.f_lineno)


def _lookup(table: Any, given: dict[str, Any], found: Any) -> str:
    verb = "reverse lookup" if given.get("side") else "lookup"
    outcome = "miss" if found is None else f"hit, {show(table._value, found)}"
    return f"{verb} {show(table._key, given['key'])}: {outcome}"


def _insert(table: Any, given: dict[str, Any], entry: Any) -> str:
    keys = " and ".join(show(table._key, key) for key in given["keys"])
    return f"insert {keys}" + ": refused" * (entry is None)


_STEPS: dict[object, Callable[[Any, dict[str, Any], Any], str]] = {
    ExactTable._find.__code__: _lookup,
    PrefixTable.lookup.__code__: _lookup,
    TernaryTable.lookup.__code__: _lookup,
    ExactTable._insert.__code__: _insert,
    ExactTable.remove.__code__: lambda t, given, _: f"remove {show(t._key, t.key(given['entry']))}",
    ExactTable.set_idle.__code__: lambda _, given, __: f"idle time {given['seconds']:g} s",
    PortPool.take.__code__: lambda _, given, port: f"asked for {given['wanted']}: {port or 'none'}",
    Maglev.pick.__code__: lambda _, __, pick: "no member" if pick is None else f"member {pick}",
    Meter.mark.__code__: lambda _, __, color: str(color.name.lower()),
}


def _differences(
    before: dict[str, dict[str, str]], after: dict[str, dict[str, str]]
) -> dict[str, tuple[str | None, str | None]]:
    changes: dict[str, tuple[str | None, str | None]] = {}
    for header in before | after:
        old, new = before.get(header), after.get(header)
        if old and new:
            changes |= {f"{header}.{n}": (old[n], new[n]) for n in old if old[n] != new[n]}
        else:
            changes[header] = (show_fields(old) if old else None, show_fields(new) if new else None)
    return changes


def show_fields(fields: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in fields.items())
