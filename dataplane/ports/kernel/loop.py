"""The thread that moves packets, as Python sees it.

It runs compiled code alone, and never takes the GIL. Whatever else touches the NF's state is an
control request that it runs between two bursts, so the packets' path needs no lock.
"""

import ctypes
import os
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from socket import AF_INET, AF_INET6

from dataplane.native.library import libc_address
from dataplane.native.memory import Memory
from dataplane.ports import counts
from dataplane.ports.counts import Counts
from dataplane.ports.kernel import native
from dataplane.ports.kernel.layout import LARGE, LIBC, LOOP, LOSSES, PORT, REFUSED, LoopContext
from dataplane.ports.kernel.network import Network
from dataplane.ports.kernel.port import RING_SIZE, KernelPort, overflows
from dataplane.ports.loop import Emit, PacketLoop, Program

_CRC32C = 0x82F63B78
_NICENESS = -10


class KernelLoop(PacketLoop):
    is_compiled = True
    ports: Sequence[KernelPort]
    refusal = LOSSES[REFUSED]

    def __init__(
        self, ports: Sequence[KernelPort], emit: Emit, packet_ins: int, *, is_routed: bool = False
    ) -> None:
        super().__init__(ports, emit, packet_ins, is_routed=is_routed)
        for port in ports if is_routed else ():
            port.route()
        self._inodes = [os.fstat(port.receiver.fileno()).st_ino for port in ports]
        self._library = native.library()
        self._memory = Memory(LOOP.size)
        self._buffers = Memory(LARGE), Memory(LARGE), Memory(4 * LARGE)
        self._rings = [Memory.of_file(port.receiver.fileno(), RING_SIZE) for port in ports]
        self._publish = self._library.function("publish", 2)
        self._one_request = threading.Lock()
        self._release = os.eventfd(0)
        self._overflows = 0
        self.context = context = LoopContext.from_buffer(self._memory.view)
        for name in LIBC:
            setattr(context, name, libc_address(name))
        context.wake, context.done, context.controller = os.eventfd(0), os.eventfd(0), packet_ins
        context.large, context.pieces, context.spare = (buffer.address for buffer in self._buffers)
        context.port_count, context.is_routed = len(ports), is_routed
        context.crc_table[:] = list(map(_crc_of_byte, range(256)))
        for number in range(len(ports)):
            self._wire_up(number)
        threading.Thread(target=self._run, name="packets", daemon=True).start()
        self.network = Network(self)

    def warnings(self, hosts: Collection[str]) -> list[str]:
        return super().warnings(hosts) + [
            f"{host} is this host's own address, so packets for it go to the kernel, not the NF"
            for host in sorted(self.network.own_addresses.intersection(hosts))
        ]

    def listen(self, positions: dict[int, int]) -> None:
        """Each ring's next frame to read, by its socket's inode."""
        for number, inode in enumerate(self._inodes):
            self.context.ports[number].head = positions.get(inode, 0)
        self.network.attach()

    def start(self, program: Program, clock_offset: int) -> None:
        with self.held():
            for name, value in program._asdict().items():
                setattr(self.context, name, value)
            self.context.clock_offset = clock_offset
            self.context.is_forwarding = True

    def show_packets_to(self, function: int, context: int) -> None:
        with self.held():
            self.context.observer, self.context.observer_context = function, context

    def pause(self) -> dict[int, int]:
        """Packets gather in the rings."""
        with self.held():
            self.context.is_forwarding = False
        return {inode: self.context.ports[n].head for n, inode in enumerate(self._inodes)}

    def resume(self) -> None:
        with self.held():
            self.context.is_forwarding = True

    def call(self, function: int, *arguments: int) -> None:
        with self._one_request:
            self._post(function, *arguments)
            os.eventfd_read(self.context.done)

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._one_request:
            self._post(self._library.address("hold"), self._memory.address, self._release)
            os.eventfd_read(self.context.done)
            try:
                yield
            finally:
                os.eventfd_write(self._release, 1)
                os.eventfd_read(self.context.done)

    def counts(self) -> Counts:
        context, total = self.context, Counts(super().counts())
        self._overflows += sum(overflows(port.receiver) for port in self.ports)
        total += counts.of_drops(dict(zip(LOSSES, context.losses, strict=True)))
        total += counts.of_drops({"receive queue full": self._overflows})
        for port, own in zip(self.ports, context.ports, strict=False):
            total += counts.of_port(port.address, (getattr(own, n) for n in counts.PORT_COUNTS))
        total[counts.PACKETS] += context.packets + self._overflows
        total[counts.FORWARDED] += context.forwarded
        total[counts.LOST_PACKET_INS] += context.unsent_to_controller
        return total

    def _post(self, function: int, *arguments: int) -> None:
        self.context.arguments[: len(arguments)] = arguments
        self._publish(self._memory.address, function)
        os.eventfd_write(self.context.wake, 1)

    def _wire_up(self, number: int) -> None:
        port, sockets = self.context.ports[number], self.ports[number]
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
        self.context.errno = locate_errno()
        self._library.function("run", 1)(self._memory.address)


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ _CRC32C * (crc & 1)
    return crc
