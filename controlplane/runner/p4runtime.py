"""A runner's side of P4Runtime. Its messages take time and memory, so they load on first use."""

import json
import socket
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.p4runtime import DIGESTS_FILE, HEADER_LAYOUT, NOTES_FILE
from controlplane.runner import channel, injection
from controlplane.runner.relaying import Relay
from controlplane.runtime.runtime import Runtime
from controlplane.tables.store import Store
from dataplane import LateenError
from dataplane.language.v1model.externs import ControllerHeader
from dataplane.language.v1model.names import numbered
from dataplane.language.v1model.switch import V1Switch
from dataplane.ports import counts
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.departures import count_copies, departures_of

if TYPE_CHECKING:
    from controlplane.p4runtime.device import Device

#: Seconds between looks for idle entries.
_WATCH_INTERVAL = 0.2


class P4Runtime:
    def __init__(
        self, runtime: Runtime, store: Store, relay: Relay, home: Path, packet_ins: socket.socket
    ) -> None:
        self._runtime, self._store, self._relay, self._home = runtime, store, relay, home
        self._packet_ins = packet_ins
        self._program = runtime.nf if isinstance(runtime.nf, V1Switch) else None
        self._device: Device | None = None
        self._watched_at = 0.0
        objects = [*vars(self._program).values()] if self._program else []
        self._has_timeouts = any(getattr(each, "hits", None) is not None for each in objects)
        has_digests = bool(relay.schemas) and (home / DIGESTS_FILE).exists()
        self._is_needed = has_digests or (self._has_timeouts and (home / NOTES_FILE).exists())
        if self._is_needed:
            # Loaded now, and not while packets wait.
            import_module(f"controlplane.p4runtime.{'v1model.' if self._program else 'nf_'}device")
        if self._program:
            headers = (each for each in objects if isinstance(each, ControllerHeader))
            fields = numbered(
                next((each.fields for each in headers if each.name == "packet_in"), [])
            )
            layout = json.dumps([(number, field.width) for number, field in fields.items()])
            packet_ins.send(bytes([HEADER_LAYOUT]) + layout.encode())

    def start(self) -> None:
        if self._is_needed:
            self.device()

    def device(self) -> "Device":
        if self._device is None:
            given = self._store, self._relay.schemas, self._home
            if self._program:
                from controlplane.p4runtime.v1model.device import P4Device

                self._device = P4Device(self._program, *given)
            else:
                from controlplane.p4runtime.nf_device import NfDevice

                self._device = NfDevice(self._runtime.engine.program.name, *given)
            self._relay.digests = self._device.digests
        return self._device

    def watch(self, send: Callable[..., None], seconds: float) -> float:
        """Report idle entries. Return for how long the runner may wait, which is at most so."""
        if self._device is None or not self._has_timeouts:
            return seconds
        if time.monotonic() >= self._watched_at + _WATCH_INTERVAL:
            self._watched_at = time.monotonic()
            self._runtime.sync()
            for message in self._device.notifications():
                send(channel.DIGESTS, message, 0)
        return min(seconds, _WATCH_INTERVAL)

    def packet_out(self, message: bytes, run: Callable[[Batch], None]) -> None:
        """For an NF in Python, port 0 is the NF. What it forwards returns to the controller."""
        (port, frame), loop = self.device().packet_out(message), self._runtime.loop
        if self._program:
            self._from_cpu_port(port, frame, run)
        elif port > len(loop.ports):
            raise LateenError(f"`egress_port` is from 0 to {len(loop.ports)}, not {port}")
        elif port == 0:
            response, frames = injection.inject(
                self._runtime, pb.InjectRequest(frames=[frame]), run
            )
            self.packets_in(frames + ([] if response.verdicts[0] else [response.frames[0]]))
        else:
            self._runtime.other_counts[counts.PACKETS] += 1
            if loop.send(port - 1, [frame]):
                raise ControlError(StatusCode.ABORTED, "cannot send: the port would not take it")

    def packets_in(self, frames: list[bytes], port: int = 0) -> None:
        for frame in frames:
            try:
                self._packet_ins.send(bytes([port]) + frame[:0xFFFF], socket.MSG_DONTWAIT)
            except OSError:
                self._runtime.other_counts[counts.LOST_PACKET_INS] += 1

    def _from_cpu_port(self, port: int, frame: bytes, run: Callable[[Batch], None]) -> None:
        """It counts as an injected packet, and what it leads to as a controller's frames."""
        runtime = self._runtime
        if len(frame) > 0xFFFF:
            raise LateenError("a packet has at most 65,535 bytes")
        runtime.process_whole(batch := Batch.of([Frame(frame, port=port)]), run)
        (packet,) = batch
        runtime.other_counts += count_copies(batch, runtime.engine.reasons)
        runtime.other_counts.update({counts.PACKETS: 1, counts.FORWARDED: int(not packet.verdict)})
        self.packets_in(injection.packet_ins(runtime, batch))
        for each in (
            departures_of(batch, packet, runtime.engine.ports, b"") if runtime.is_live else ()
        ):
            runtime.send(each.frame.data, each.port or 0)
