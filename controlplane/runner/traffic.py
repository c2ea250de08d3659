"""A deployment's packets: those of its ports, and those that are injected."""

import json
import os
import re
import socket
import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.errors import ControlError
from controlplane.runner import counts, injection
from controlplane.runner.channel import Handover, Tally
from dataplane import Link
from dataplane.language.verdicts import TO_CONTROLLER
from dataplane.native.library import call_directly
from dataplane.ports.batch import Batch
from dataplane.ports.live.layout import LOSSES, REFUSED
from dataplane.ports.live.pump import Program, Pump
from dataplane.ports.live.sockets import Sockets
from dataplane.targets.gate.host import Doorkeeper
from dataplane.targets.soft import arena
from dataplane.targets.soft.durable.engine import DurableEngine

if TYPE_CHECKING:
    from controlplane.runner.nic import Nic
    from dataplane.targets.hooks.showing import Shower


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
        self.network = None
        self._shower: Shower | None = None
        #: What leads injected packets through the NF, a few at a time.
        self.escort: Callable[[Callable[[Batch], None], Batch], None] | None = None
        if ports:
            from dataplane.ports.live.network import Network

            self.network = Network(self.pump, lambda name, link: tell("link", f"{name} is {link}"))

    def warnings(self, settings: dict[str, Any]) -> list[str]:
        if self.network is None:
            return []
        links = zip(self._wiring.ports, self.network.statuses, strict=True)
        named = set(re.findall(r"[0-9a-f.:]+", json.dumps(settings)))
        return [f"{port.interface} is {link}" for port, link in links if link != "up"] + [
            f"{host} is this host's own address, so packets for it go to the kernel, not the NF"
            for host in sorted(named & self.network.own_addresses)
        ]

    def serve(self, engine: DurableEngine, nic: "Nic | None") -> None:
        self._engine, self._nic = engine, nic
        reasons = engine.reasons
        self._to_controller = reasons.index(TO_CONTROLLER) + 1 if TO_CONTROLLER in reasons else 0
        self.doorkeeper = None
        if self.network:
            self.doorkeeper = nic.ports.programs.doorkeeper if nic and nic.ports else Doorkeeper()

    def listen(self, handover: Handover) -> None:
        """Packets gather in the rings."""
        #: What the packet loop and the NF have not counted themselves.
        self.tally = handover.tally
        self._clock_read = time.monotonic_ns()
        for number, inode in enumerate(self._inodes):
            self.pump.panel.ports[number].head = handover.heads.get(inode, 0)
        if self.network and self.doorkeeper:
            self.network.attach()
            self.doorkeeper.guard(self._engine, self._nic.tier.settling if self._nic else (0, 0))
            if self._nic and self._nic.host_code:
                self.doorkeeper.admit_to(*self._nic.host_code)
            self.doorkeeper.lobby.clock_offset[0] = self._engine.now - time.monotonic_ns()

    def start(self) -> None:
        if door := self.doorkeeper:
            code = door.process, door.advance, door.review
            spare = self._engine.address + arena.SPARE
            program = Program(*code, door.address, spare, self._to_controller)
            self.pump.start(program, door.lobby.clock_offset[0])

    def pause(self) -> Handover:
        self.pump.pause()
        if self.doorkeeper:
            self.doorkeeper.stand_down()
        heads = {inode: self.pump.panel.ports[n].head for n, inode in enumerate(self._inodes)}
        return Handover(self._host_counts(), heads)

    def resume(self) -> None:
        self.pump.resume()

    def show_packets_to(self, shower: "Shower | None") -> None:
        self.pump.show_packets_to(*((shower.function, shower.address) if shower else (0, 0)))
        self._shower = shower

    def keep_time(self) -> None:
        """Without ports, the clock follows injected packets, and runs on while none come."""
        if self.network is None and time.monotonic_ns() - self._clock_read > 10**9:
            before, self._clock_read = self._clock_read, time.monotonic_ns()
            self._engine.advance(self._engine.now + self._clock_read - before)

    def counts(self) -> Tally:
        return self._host_counts() + (self._nic.live_counts() if self._nic else Tally())

    def status(self) -> pb.Deployment:
        self.keep_time()
        links = self.network.statuses if self.network else []
        return counts.describe(self.counts(), self._wiring.ports, links)

    def inject(self, request: pb.InjectRequest) -> pb.InjectResponse:
        batch = injection.batch_of(request, None if self.network else self._engine.now)
        on_nic = Tally()

        def process(part: Batch) -> None:
            if self._nic and not self.network:
                on_nic.update(self._nic.replay(part))
                self._show(part)
            else:
                with self.pump.held():
                    self._engine.process(part)
                    self._show(part)

        if self.escort and not self.network:
            self.escort(process, batch)
        else:
            process(batch)
        self._clock_read = time.monotonic_ns()
        response = injection.response_to(batch, self._engine.reasons, request.verdicts_only)
        response.on_nic = on_nic[counts.ON_NIC]
        forwarded = batch.count - injection.count_dropped(batch)
        self.tally.update(
            on_nic + Counter({counts.PACKETS: batch.count, counts.FORWARDED: forwarded})
        )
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
        self.tally[counts.PACKETS] += 1
        try:
            sockets.sender.send(frame, socket.MSG_DONTWAIT)
        except OSError as error:
            self.tally["drops", LOSSES[REFUSED]] += 1
            raise ControlError(StatusCode.ABORTED, f"cannot send: {error.strerror}") from None
        sent = ("ports", sockets.interface, "sent"), ("ports", sockets.interface, "sent_bytes")
        self.tally.update({counts.FORWARDED: 1, sent[0]: 1, sent[1]: len(frame)})

    def _show(self, batch: Batch) -> None:
        """A hook takes every frame for Ethernet's."""
        if shower := self._shower:
            for each in filter(lambda each: each.link == Link.ETHERNET, batch):
                call_directly(
                    shower.function, shower.address, each.address, each.captured, each.verdict
                )

    def _send_to_controller(self, frame: bytes) -> None:
        try:
            self._controller.send(b"\0" + frame[:0xFFFF], socket.MSG_DONTWAIT)
        except OSError:
            self.tally[counts.LOST_PACKET_INS] += 1

    def _host_counts(self) -> Tally:
        panel = self.pump.panel
        with self.pump.held():
            packets, forwarded, losses = self.pump.counts()
            shed = self.doorkeeper.drops() if self.doorkeeper else {}
            tally = counts.of_drops(losses, shed, self._engine.drops())
            ports = [type(port).from_buffer_copy(port) for port in panel.ports[: panel.port_count]]
        tally.update({counts.PACKETS: packets, counts.FORWARDED: forwarded})
        tally[counts.LOST_PACKET_INS] += panel.unsent_to_controller
        for port, own in zip(self._wiring.ports, ports, strict=True):
            tally.update(
                {("ports", port.interface, n): getattr(own, n) for n in counts.PORT_COUNTS}
            )
        return tally + self.tally
