"""A deployment's packets: those of its ports, those that are injected, and their counts."""

import json
import os
import re
import socket
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.errors import ControlError
from controlplane.runner import injection
from controlplane.runner.channel import Handover, Tally
from dataplane.language.verdicts import TO_CONTROLLER
from dataplane.ports.live.layout import LOSSES, REFUSED
from dataplane.ports.live.pump import Program, Pump
from dataplane.ports.live.sockets import Sockets
from dataplane.targets.soft import arena
from dataplane.targets.soft.durable.engine import DurableEngine

PORT_COUNTS = ("received", "received_bytes", "sent", "sent_bytes", "left_to_kernel")
_PACKETS, _FORWARDED, _LOST_PACKET_INS = ("packets",), ("forwarded",), ("lost_packet_ins",)


class Traffic:
    def __init__(
        self,
        wiring: pb.Wiring,
        receivers: list[int],
        controller: int,
        tell: Callable[[str, str], None],
    ) -> None:
        self._wiring = wiring
        self._inodes = [os.fstat(receiver).st_ino for receiver in receivers]
        self._controller = socket.socket(fileno=controller)
        ports = [
            Sockets(port.interface, socket.socket(fileno=receiver), routed=wiring.routed)
            for port, receiver in zip(wiring.ports, receivers, strict=True)
        ]
        self.pump = Pump(ports, controller, routed=wiring.routed)
        self._network = None
        if ports:
            from dataplane.ports.live.network import Network

            self._network = Network(self.pump, lambda name, link: tell("link", f"{name} is {link}"))

    def warnings(self, settings: dict[str, Any]) -> list[str]:
        if self._network is None:
            return []
        links = zip(self._wiring.ports, self._network.statuses, strict=True)
        named = set(re.findall(r"[0-9a-f.:]+", json.dumps(settings)))
        return [f"{port.interface} is {link}" for port, link in links if link != "up"] + [
            f"{host} is this host's own address, so packets for it go to the kernel, not the NF"
            for host in sorted(named & self._network.own_addresses)
        ]

    def start(self, engine: DurableEngine, handover: Handover) -> None:
        self._engine = engine
        #: What the packet loop and the NF have not counted themselves.
        self._tally = handover.tally
        for number, inode in enumerate(self._inodes):
            self.pump.panel.ports[number].head = handover.heads.get(inode, 0)
        reasons = engine.reasons
        self._to_controller = reasons.index(TO_CONTROLLER) + 1 if TO_CONTROLLER in reasons else 0
        code = map(engine.library.address, ("process", "advance"))
        spare = engine.address + arena.SPARE
        program = Program(next(code), next(code), engine.address, spare, self._to_controller)
        # First, since packets may be waiting already, and need a way out.
        if self._network:
            self._network.attach()
        self.pump.start(program, engine.now)
        self._clock_read = time.monotonic_ns()

    def pause(self) -> Handover:
        self.pump.pause()
        heads = {inode: self.pump.panel.ports[n].head for n, inode in enumerate(self._inodes)}
        return Handover(self._counts(), heads)

    def resume(self) -> None:
        self.pump.resume()

    def keep_time(self) -> None:
        """Without ports, the clock follows injected packets, and runs on while none come."""
        if self._network is None:
            before, self._clock_read = self._clock_read, time.monotonic_ns()
            self._engine.advance(self._engine.now + self._clock_read - before)

    def status(self) -> pb.Deployment:
        counts = self._counts()
        if time.monotonic_ns() - self._clock_read > 10**9:
            self.keep_time()
        drops = {path[1]: count for path, count in counts.items() if path[0] == "drops" and count}
        status = pb.Deployment(
            counters=pb.Counters(
                packets=counts[_PACKETS],
                forwarded=counts[_FORWARDED],
                dropped=sum(drops.values()),
                drops=drops,
                lost_packet_ins=counts[_LOST_PACKET_INS],
            )
        )
        links = self._network.statuses if self._network else []
        for port, link in zip(self._wiring.ports, links, strict=True):
            own = {name: counts["ports", port.interface, name] for name in PORT_COUNTS}
            status.ports.add(role=port.role, interface=port.interface, link=link, **own)
        return status

    def inject(self, request: pb.InjectRequest) -> pb.InjectResponse:
        batch = injection.batch_of(request, None if self._network else self._engine.now)
        with self.pump.held():
            self._engine.process(batch)
        self._clock_read = time.monotonic_ns()
        response = injection.response_to(batch, self._engine.reasons, request.verdicts_only)
        self._tally[_PACKETS] += batch.count
        self._tally[_FORWARDED] += batch.count - injection.count_dropped(batch)
        for frame in injection.frames_with(batch, self._to_controller or -1):
            self._send_to_controller(frame)
        return response

    def packet_out(self, port: int, frame: bytes) -> None:
        """Port 0 is the NF. What it forwards returns to the controller."""
        if port > len(self._wiring.ports):
            problem = f"`egress_port` is from 0 to {len(self._wiring.ports)}, not {port}"
            raise ControlError(StatusCode.INVALID_ARGUMENT, problem)
        if port == 0:
            response = self.inject(pb.InjectRequest(frames=[frame]))
            if not response.verdicts[0]:
                self._send_to_controller(response.frames[0])
            return
        sockets = self.pump.sockets[port - 1]
        self._tally[_PACKETS] += 1
        try:
            sockets.sender.send(frame, socket.MSG_DONTWAIT)
        except OSError as error:
            self._tally["drops", LOSSES[REFUSED]] += 1
            raise ControlError(StatusCode.ABORTED, f"cannot send: {error.strerror}") from None
        sent = ("ports", sockets.interface, "sent"), ("ports", sockets.interface, "sent_bytes")
        self._tally.update({_FORWARDED: 1, sent[0]: 1, sent[1]: len(frame)})

    def _send_to_controller(self, frame: bytes) -> None:
        try:
            self._controller.send(b"\0" + frame[:0xFFFF], socket.MSG_DONTWAIT)
        except OSError:
            self._tally[_LOST_PACKET_INS] += 1

    def _counts(self) -> Tally:
        counts: Tally = Counter(self._tally)
        panel = self.pump.panel
        with self.pump.held():
            packets, forwarded, losses = self.pump.counts()
            drops = self._engine.drops()
            ports = [type(port).from_buffer_copy(port) for port in panel.ports[: panel.port_count]]
        counts.update({_PACKETS: packets, _FORWARDED: forwarded})
        counts[_LOST_PACKET_INS] += panel.unsent_to_controller
        for reason, count in (*losses.items(), *drops.items()):
            counts["drops", reason] += count
        for port, own in zip(self._wiring.ports, ports, strict=True):
            counts.update({("ports", port.interface, n): getattr(own, n) for n in PORT_COUNTS})
        return counts
