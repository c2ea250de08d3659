"""The packet loop of kernel ports.

Its workers share one copy of the NF's state: the kernel's send path takes most of their time.
"""

import ctypes
import functools
import os
import signal
import time
from collections.abc import Sequence

from dataplane.native.library import Library
from dataplane.native.memory import Memory
from dataplane.ports.forwarding.layout import BURST, LARGE, LOSSES, PORT, REFUSED
from dataplane.ports.forwarding.loop import CompiledLoop, library_of
from dataplane.ports.forwarding.network import Network
from dataplane.ports.kernel.layout import FRAME_SIZE, KERNEL, KernelContext, Queue
from dataplane.ports.kernel.port import KernelPort, ring_of
from dataplane.ports.loop import Emit, Program
from dataplane.ports.port import LinkState

_CRC32C = 0x82F63B78
_NO_LIMIT = 1 << 62
_LONGEST_CATCHING_UP = 2


@functools.cache
def library() -> Library:
    return library_of("the packet loop", f"{__package__}.native.driver")


class KernelLoop(CompiledLoop):
    ports: Sequence[KernelPort]
    network: Network
    has_interfaces, refusal, structure = True, LOSSES[REFUSED], KernelContext
    # Waking takes longer than this.
    spin = 50_000

    def __init__(
        self,
        ports: Sequence[KernelPort],
        emit: Emit,
        packet_ins: int,
        *,
        is_routed: bool = False,
        workers: int = 1,
    ) -> None:
        super().__init__(ports, emit, packet_ins, is_routed=is_routed, workers=workers)
        sockets = [
            (number, place % workers, receiver.fileno())
            for number, port in enumerate(ports)
            for place, receiver in enumerate(port.receivers)
        ]
        self._rings = [ring_of(each[-1]) for each in sockets]
        self._queues = (Queue * len(sockets))()
        for place, (each, ring) in enumerate(zip(sockets, self._rings, strict=True)):
            self._queues[place] = Queue(*each, ring.address, 0, _NO_LIMIT, ring.size // FRAME_SIZE)
        self.set(queues=ctypes.addressof(self._queues), queue_count=len(sockets))
        self._large = Memory(LARGE * workers)
        for worker, own in enumerate(self._own):
            self._wire_up(own, self._large.address + LARGE * worker)
        self._use(library())
        self._start_threads()
        self.network = Network(self)

    @classmethod
    def prepare(cls) -> None:
        library()

    def listen(self, positions: dict[int, int]) -> None:
        """Each ring's next frame to read, by its socket's inode."""
        for queue in self._queues:
            queue.head = positions.get(os.fstat(queue.socket).st_ino, 0)
        self.network.attach()
        if 0 < len(positions) < len(self._queues):
            # Flows have moved to new queues, and must not overtake their packets in the old ones.
            for queue, ring in zip(self._queues, self._rings, strict=True):
                waiting = sum(status & 1 for status in ring.view[::FRAME_SIZE])
                is_old = os.fstat(queue.socket).st_ino in positions
                queue.limit = queue.head + waiting * is_old

    def start(self, programs: Sequence[Program], clock_offset: int) -> None:
        super().start(programs, clock_offset)
        deadline = time.monotonic() + _LONGEST_CATCHING_UP
        while time.monotonic() < deadline and any(
            queue.head < queue.limit < _NO_LIMIT for queue in self._queues
        ):
            time.sleep(0.0005)
        for queue in self._queues:
            queue.limit = _NO_LIMIT

    def pause(self) -> dict[int, int]:
        super().pause()
        return {os.fstat(queue.socket).st_ino: queue.head for queue in self._queues}

    def note_link(self, number: int, state: LinkState, *, is_news: bool) -> None:
        super().note_link(number, state, is_news=is_news)
        if (port := self.ports[number]).is_stranded and state != "missing":
            self.emit("link", f"{port.address} is new, so the deployment restarts with new queues")
            os.kill(os.getpid(), signal.SIGTERM)

    def _wire_up(self, own: KernelContext, large: int) -> None:
        own.large, own.crc_table[:] = large, list(map(_crc_of_byte, range(256)))
        own.gso_message.parts = ctypes.addressof(own) + KERNEL.gso_parts
        own.gso_message.part_count = 3
        for number, port in enumerate(self.ports):
            own.senders[number] = port.sender.fileno()
            own.gso_senders[number] = port.gso_sender.fileno()
            parts = ctypes.addressof(own.loop.ports[number]) + PORT.parts
            for place, message in enumerate(own.messages[BURST * number : BURST * (number + 1)]):
                message.parts, message.part_count = parts + 16 * place, 1


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ _CRC32C * (crc & 1)
    return crc
