"""One packet's way through an NF. Its own source is run, on a copy of the engine's state."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from dataplane.compiler.sources import Location
from dataplane.language import verdicts
from dataplane.language.function import NetworkFunction, run
from dataplane.language.packets import copies, resizing
from dataplane.language.packets.packet import Packet
from dataplane.language.showing import show, show_fields, show_headers
from dataplane.language.state.base import State
from dataplane.language.state.maglev import Maglev
from dataplane.language.state.meters import Meter
from dataplane.language.state.multicast import MulticastGroups
from dataplane.language.state.patterns import Patterns
from dataplane.language.state.port_pool import PortPool
from dataplane.language.state.prefixes import PrefixTable
from dataplane.language.state.record_queue import RecordQueue
from dataplane.language.state.table import ExactTable
from dataplane.language.state.ternary import TernaryTable
from dataplane.language.v1model.phv import Phv, StandardMetadata
from dataplane.language.v1model.showing import show_headers as show_p4_headers
from dataplane.language.v1model.switch import DROPPED_IN, V1Switch
from dataplane.ports.batch import Batch
from dataplane.targets.engine import Engine
from dataplane.targets.state_copy import state_copy
from dataplane.trace import Step, Trace


def trace(
    engine: Engine, batch: Batch, nf: NetworkFunction, names: dict[State, str], worker: int
) -> Trace:
    """What will become of the batch's first packet in `nf`, which the engine's own NF may wrap.

    It changes nothing, not even the clock.
    """
    descriptor, packet = batch.descriptors[0], engine.nf.packet_class()()
    packet._begin(descriptor.data, descriptor.wire, engine.now, descriptor.link, descriptor.ingress)
    result = Trace(descriptor.time, packet.length)
    if not packet._parse_frame():
        return result
    watcher = _Watcher(nf, packet, names, result)
    with state_copy(engine, worker):
        profiler = sys.getprofile()
        sys.setprofile(watcher.notice)
        try:
            verdict = run(engine.nf, packet)
        finally:
            sys.setprofile(profiler)
    if engine.program.has_ways:
        result.ingress_port, result.egress_port = descriptor.ingress, _port_of(verdict._way)
        result.copies = list(map(_described, packet._copies.made))
    if result.copies:
        # Its headers are the last copy's.
        packet._parse_anew()
        nf._parse_copy(packet)
    if verdict.reason is None:
        after = show_headers(packet) if watcher.emitted is None else watcher.emitted
        result.changes = _differences(result.headers, after)
    else:
        result.verdict, result.reason = "drop", verdict.reason
    if verdict.reason == "cannot resize" and watcher.refusals:
        watcher.made[verdict.reason], result.cause = watcher.refusals[0]
    if at := watcher.made.get(verdict.reason):
        result.at, result.source = str(at), at.text.strip()
    return result


def _port_of(way: int) -> int | None:
    return way - 1 if 0 < way < verdicts.NO_PORT else None


def _described(copy: copies.Copy) -> dict[str, Any]:
    port, is_mirrored = _port_of(copy.mark & copies.WAY), bool(copy.mark & copies.IS_MIRRORED)
    return {"port": port, "length": copy.length, "is_mirrored": is_mirrored, "reason": copy.reason}


class _Watcher:
    def __init__(
        self, nf: NetworkFunction, packet: Packet, names: dict[State, str], result: Trace
    ) -> None:
        self._nf = nf
        self._packet = packet
        self._names = names
        self._result, self._is_departing = result, False
        #: Where the NF last made each verdict.
        self.made: dict[str | None, Location] = {}
        #: Where it asked for each resize that could not be done, and why not.
        self.refusals: list[tuple[Location, str]] = []
        #: A P4 program's own headers, as its deparser last had them.
        self.emitted: dict[str, dict[str, str]] | None = None
        self._has_parsed = False

    def notice(self, frame: FrameType, event: str, returned: Any) -> None:
        code, caller = frame.f_code, frame.f_back
        if event == "call" and code is type(self._nf).process.__code__ and not self._result.headers:
            self._result.headers = show_headers(self._packet)
        if event == "call" and isinstance(self._nf, V1Switch) and caller:
            self._notice_p4(frame, caller)
        if event == "call" and code is NetworkFunction._egress_stage.__code__:
            self._is_departing = True
        if event != "return" or caller is None:
            return
        if code in _VERDICTS:
            if not _location(caller).in_library:
                is_egress = returned.forwarded and self._is_departing
                self.made |= {} if is_egress else {returned.reason: _location(caller)}
        elif code is resizing.refuse.__code__:
            self.refusals.append((_own_location(caller), frame.f_locals["cause"]))
        elif code in _STEPS and (state := frame.f_locals["self"]) in self._names:
            what, at = _STEPS[code](state, frame.f_locals, returned), _own_location(caller)
            self._result.steps.append(Step(self._names[state], what, str(at), at.text.strip()))

    def _notice_p4(self, frame: FrameType, caller: FrameType) -> None:
        if frame.f_code is V1Switch._run_ingress.__code__ and not self._has_parsed:
            self._result.headers, self._has_parsed = show_p4_headers(frame.f_locals["phv"]), True
        elif frame.f_code is Phv.emit.__code__:
            self.emitted = show_p4_headers(frame.f_locals["self"])
        elif frame.f_code is StandardMetadata.mark_to_drop.__code__:
            self.made |= dict.fromkeys(DROPPED_IN.values(), _location(caller))


def _location(frame: FrameType) -> Location:
    return Location(frame.f_code.co_filename, frame.f_lineno)


def _own_location(frame: FrameType) -> Location:
    """The line of the NF's own code that led there."""
    while _location(frame).in_library and frame.f_back:
        frame = frame.f_back
    return _location(frame)


def _lookup(table: Any, given: dict[str, Any], found: Any) -> str:
    verb = "reverse lookup" if given.get("side") else "lookup"
    name = "address" if isinstance(table, PrefixTable) else ""
    outcome = "miss" if found is None else f"hit, {show(table._value, found)}"
    return f"{verb} {show(table._key, given['key'], name)}: {outcome}"


def _insert(table: Any, given: dict[str, Any], entry: Any) -> str:
    keys = " and ".join(show(table._key, key) for key in given["keys"])
    return f"insert {keys}" + ": refused" * (entry is None)


_VERDICTS = {
    each.__code__
    for each in (
        verdicts.forward,
        verdicts.drop,
        verdicts.reply,
        verdicts.flood,
        MulticastGroups.send,
    )
}
_STEPS: dict[object, Callable[[Any, dict[str, Any], Any], str]] = {
    ExactTable._find.__code__: _lookup,
    PrefixTable.lookup.__code__: _lookup,
    TernaryTable.lookup.__code__: _lookup,
    ExactTable._insert.__code__: _insert,
    ExactTable.remove.__code__: lambda t, given, _: f"remove {show(t._key, t.key(given['entry']))}",
    ExactTable.set_idle.__code__: lambda _, given, __: f"idle time {given['seconds']:g} s",
    PortPool.take.__code__: lambda _, given, port: f"asked for {given['wanted']}: {port or 'none'}",
    Maglev.pick.__code__: lambda _, __, pick: "no member" if pick is None else f"member {pick}",
    RecordQueue.emit.__code__: lambda queue, given, _: f"emit {show(queue.kind, given['record'])}",
    Patterns.scan.__code__: lambda _, __, number: (
        "no match" if number is None else f"pattern {number}"
    ),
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
