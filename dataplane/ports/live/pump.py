"""The thread that moves packets, as Python sees it.

It runs compiled code alone, and never takes the GIL. Whatever else touches the NF's state is an
errand that it runs between two bursts, so the packets' path needs no lock.
"""

import ctypes
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from socket import AF_INET, AF_INET6
from typing import NamedTuple

from dataplane.native.library import libc_address
from dataplane.native.memory import Memory
from dataplane.ports.live import kernels
from dataplane.ports.live.layout import LARGE, LIBC, LOSSES, PANEL, PORT, Panel
from dataplane.ports.live.sockets import RING_SIZE, Sockets, overflows

_CRC32C = 0x82F63B78
_NICENESS = -10


class Program(NamedTuple):
    """The addresses of an NF's compiled code and state."""

    process: int
    advance: int
    #: Called between bursts, with the time, the oldest waiting frame's age and the frames taken.
    #: It returns how many to take next.
    review: int
    arena: int
    spare_word: int
    #: The code of the verdict that sends a packet to the controller, or 0.
    controller_verdict: int


class Pump:
    def __init__(self, ports: Sequence[Sockets], controller: int, *, routed: bool) -> None:
        self.sockets = ports
        self._library = kernels.library()
        self._memory = Memory(PANEL.size)
        self._buffers = Memory(LARGE), Memory(LARGE), Memory(4 * LARGE)
        self._rings = [Memory.of_file(port.receiver.fileno(), RING_SIZE) for port in ports]
        self._publish = self._library.function("publish", 2)
        self._one_errand = threading.Lock()
        self._release = os.eventfd(0)
        self._overflows = 0
        self.panel = panel = Panel.from_buffer(self._memory.view)
        for name in LIBC:
            setattr(panel, name, libc_address(name))
        panel.wake, panel.done, panel.controller = os.eventfd(0), os.eventfd(0), controller
        panel.large, panel.pieces, panel.spare = (buffer.address for buffer in self._buffers)
        panel.port_count, panel.is_routed = len(ports), routed
        panel.crc_table[:] = list(map(_crc_of_byte, range(256)))
        for number in range(len(ports)):
            self._wire_up(number)
        threading.Thread(target=self._run, name="packets", daemon=True).start()

    def start(self, program: Program, clock_offset: int) -> None:
        """Forward, with the NF's clock so far ahead of the monotonic one."""
        with self.held():
            for name, value in program._asdict().items():
                setattr(self.panel, name, value)
            self.panel.clock_offset = clock_offset
            self.panel.is_forwarding = True

    def show_packets_to(self, function: int, context: int) -> None:
        with self.held():
            self.panel.observer, self.panel.observer_context = function, context

    def pause(self) -> None:
        """Packets gather in the rings."""
        with self.held():
            self.panel.is_forwarding = False

    def resume(self) -> None:
        with self.held():
            self.panel.is_forwarding = True

    def call(self, function: int, *arguments: int) -> None:
        """Have the C function at this address called between two bursts."""
        with self._one_errand:
            self._post(function, *arguments)
            os.eventfd_read(self.panel.done)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Within it, no packet is under way."""
        with self._one_errand:
            self._post(self._library.address("hold"), self._memory.address, self._release)
            os.eventfd_read(self.panel.done)
            try:
                yield
            finally:
                os.eventfd_write(self._release, 1)
                os.eventfd_read(self.panel.done)

    def counts(self) -> tuple[int, int, dict[str, int]]:
        """The packets that came, those that were forwarded, and those that the ports lost."""
        self._overflows += sum(overflows(port.receiver) for port in self.sockets)
        losses = dict(zip(LOSSES, self.panel.losses, strict=True))
        losses["receive queue full"] += self._overflows
        return self.panel.packets + self._overflows, self.panel.forwarded, losses

    def _post(self, function: int, *arguments: int) -> None:
        self.panel.arguments[: len(arguments)] = arguments
        self._publish(self._memory.address, function)
        os.eventfd_write(self.panel.wake, 1)

    def _wire_up(self, number: int) -> None:
        port, sockets = self.panel.ports[number], self.sockets[number]
        port.receiver, port.sender = sockets.receiver.fileno(), sockets.sender.fileno()
        raw = {family: sock.fileno() for family, sock in sockets.raw.items()}
        port.raw4, port.raw6 = raw.get(AF_INET, -1), raw.get(AF_INET6, -1)
        port.ring = self._rings[number].address
        for place, message in enumerate(port.messages):
            message.parts, message.part_count = ctypes.addressof(port) + PORT.parts + 16 * place, 1

    def _run(self) -> None:
        # Packets go before compilers and requests, if this process may say so.
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
        # Each thread has its own `errno`.
        locate_errno = ctypes.CFUNCTYPE(ctypes.c_int64)(libc_address("__errno_location"))
        self.panel.errno = locate_errno()
        self._library.function("run", 1)(self._memory.address)


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ _CRC32C * (crc & 1)
    return crc
