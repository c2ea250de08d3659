"""Moving bursts between a deployment's ports and its NF."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, NamedTuple, Protocol

from dataplane.native.library import call_directly
from dataplane.ports import counts
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.counts import Counts
from dataplane.ports.port import Port


class Emit(Protocol):
    """Publishes an event."""

    def __call__(self, kind: str, message: str, is_warning: bool = False) -> None: ...


def ignore(kind: str, message: str, is_warning: bool = False) -> None:
    """For events that nobody follows."""


class Program(NamedTuple):
    """The addresses of the compiled code and the state that a compiled loop runs."""

    process: int
    advance: int
    #: Called between bursts, with the time, the oldest waiting frame's age, the frames taken, and
    #: whether frames have stopped arriving. It returns how many to take next.
    review: int
    arena: int
    spare_word: int
    #: The code of the verdict that sends a packet to the controller, or 0.
    controller_verdict: int


class PacketLoop:
    """A bump in the wire, in the thread that calls `poll`. So it is never under way otherwise.

    A kind of port can have a compiled loop instead, which runs a `Program` in its own thread.
    """

    is_compiled: ClassVar[bool] = False
    #: The reason for a packet that a port would not take.
    refusal: ClassVar[str] = "send queue full"

    def __init__(
        self,
        ports: Sequence[Port] = (),
        emit: Emit = ignore,
        packet_ins: int = -1,
        *,
        is_routed: bool = False,
    ) -> None:
        """`packet_ins` is the descriptor that takes packets for a P4Runtime controller."""
        self.ports, self.is_routed, self.emit = ports, is_routed, emit
        self._counts, self._links = Counts(), [port.link for port in ports]

    def call(self, function: int, *arguments: int) -> None:
        """Have the C function at this address called between two bursts."""
        call_directly(function, *arguments)

    def held(self) -> AbstractContextManager[None]:
        """Within it, no packet is under way."""
        return nullcontext()

    def warnings(self, hosts: Collection[str]) -> list[str]:
        """`hosts` are the addresses in the NF's settings."""
        down = [f"{port.address} is {port.link}" for port in self.ports if port.link != "up"]
        return down + [warning for port in self.ports for warning in port.warnings()]

    def listen(self, positions: dict[int, int]) -> None:
        """Begin to queue packets. `positions` is what the last version's `pause` returned."""
        self.resume()

    def start(self, program: Program, clock_offset: int) -> None:
        """If it is compiled: forward, with the NF's clock so far ahead of the monotonic one."""

    def show_packets_to(self, function: int, context: int) -> None:
        """If it is compiled: the C function to call with each packet and its fate."""

    def pause(self) -> dict[int, int]:
        for port in self.ports:
            port.close()
        return {}

    def resume(self) -> None:
        for port in self.ports:
            port.open()

    def poll(self, process: Callable[[int, Batch], None]) -> bool:
        """Forward a burst from each port, whose number `process` is told. Return if any came."""
        is_busy = False
        for number, port in enumerate(self.ports):
            if port.link != self._links[number]:
                self._links[number] = port.link
                self.emit("link", f"{port.address} is {port.link}")
            if (batch := port.receive()) and batch.count:
                self._forward(number, batch, process)
                is_busy = True
        return is_busy

    def send(self, number: int, frames: list[bytes]) -> int:
        """Return how many were lost."""
        port = self.ports[number]
        is_up = port.link == "up"
        lost = port.send(Batch.of(map(Frame, frames))) if is_up and frames else len(frames)
        sent = frames[: len(frames) - lost]
        self._counts += counts.of_port(port.address, (0, 0, len(sent), sum(map(len, sent))))
        self._counts += counts.of_drops({self.refusal if is_up else "link down": lost})
        self._counts[counts.FORWARDED] += len(sent)
        return lost

    def counts(self) -> Counts:
        """The ports' own, and what became of the packets that the NF did not drop."""
        return self._counts

    def _forward(self, number: int, batch: Batch, process: Callable[[int, Batch], None]) -> None:
        senders = [packet.data[6:12] for packet in batch]
        arrived = batch.count, sum(packet.captured for packet in batch)
        self._counts += counts.of_port(self.ports[number].address, arrived)
        self._counts[counts.PACKETS] += batch.count
        process(number, batch)
        ways: list[list[bytes]] = [[], []]
        for packet, sender in zip(batch, senders, strict=True):
            if not packet.verdict:
                is_answer = packet.data[:6] == sender != packet.data[6:12]
                ways[number if is_answer else 1 - number].append(packet.data)
        for way, frames in enumerate(ways):
            self.send(way, frames)
