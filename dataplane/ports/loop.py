"""Moving bursts between a deployment's ports and its NF."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, NamedTuple, Protocol

from dataplane.language.port_map import PortMap
from dataplane.native.library import call_directly
from dataplane.ports import counts
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.counts import Counts
from dataplane.ports.departures import Departure, count_copies, departures_of, senders_of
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
    last_copy_word: int
    #: The code of the verdict that sends a packet to the controller, or 0.
    controller_verdict: int
    #: The address of a word that is set while shedding a packet would be quicker than the NF is.
    is_slow: int
    #: The families of GSO packets whose payloads it can do without.
    reads_only_headers: int
    #: If each worker has its own state: the function that finds a packet's, and its first argument.
    steer: int = 0
    state: int = 0
    #: The codes of the verdicts whose packets should be held, and tried again.
    held_verdicts: tuple[int, ...] = ()
    most_copies: int = 0


class PacketLoop:
    """It forwards in the thread that calls `poll`, so no packet is under way otherwise.

    A kind of port can have a compiled loop instead, which runs a `Program` in its own thread.
    """

    is_compiled: ClassVar[bool] = False
    #: Whether each worker can have its own part of the NF's state, rather than a lock.
    splits_state: ClassVar[bool] = False
    #: Whether a NIC tier can take packets from its ports, as kernel interfaces.
    has_interfaces: ClassVar[bool] = False
    workers = 1
    #: The NF's, by which its copies' drops are named.
    reasons: Sequence[str] = ()
    #: The reason for a packet that a port would not take.
    refusal: ClassVar[str] = "send queue full"

    def __init__(
        self,
        ports: Sequence[Port] = (),
        emit: Emit = ignore,
        packet_ins: int = -1,
        *,
        is_routed: bool = False,
        workers: int = 1,
    ) -> None:
        """`packet_ins` is the descriptor that takes packets for a P4Runtime controller."""
        self.ports, self.is_routed, self.emit = ports, is_routed, emit
        self._counts, self._links = Counts(), [port.link for port in ports]
        self.port_map = PortMap([port.role for port in ports], is_live=True, is_routed=is_routed)
        #: Each port's place in `ports`, by the NF's number for it.
        self.places = {number: place for place, number in enumerate(self.port_map.roles)}

    @classmethod
    def prepare(cls) -> None:
        """Compile what it needs."""

    def call(self, function: int, *arguments: int) -> None:
        """Have the C function at this address called between two bursts."""
        call_directly(function, *arguments)

    def held(self) -> AbstractContextManager[None]:
        """Within it, no packet is under way."""
        return nullcontext()

    def retries(self) -> dict[int, int]:
        """By its code, how often a verdict was no drop, because the loop held the packet."""
        return {}

    def warnings(self, hosts: Collection[str]) -> list[str]:
        """`hosts` are the addresses in the NF's settings."""
        down = [f"{port.address} is {port.link}" for port in self.ports if port.link != "up"]
        return down + [warning for port in self.ports for warning in port.warnings()]

    def listen(self, positions: dict[int, int]) -> None:
        """Begin to queue packets. `positions` is what the last version's `pause` returned."""
        self.resume()

    def start(self, programs: Sequence[Program], clock_offset: int) -> None:
        """If it is compiled: forward, with the NF's clock so far ahead of the monotonic one.

        There is a program for each worker, or one for them all.
        """

    def close(self) -> None:
        """For good, in a process that goes on."""

    def show_packets_to(self, function: int, context: int) -> None:
        """If it is compiled: the C function to call with each packet and its fate."""

    def tap(self, function: int, contexts: Sequence[int]) -> None:
        """A compiled loop gives its bursts to this C function, with each worker's context, or 0."""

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
        return self._send(number, frames, [False] * len(frames))

    def counts(self) -> Counts:
        """The ports' own, and what became of the packets that the NF did not drop."""
        return self._counts

    def _forward(self, number: int, batch: Batch, process: Callable[[int, Batch], None]) -> None:
        senders, ingress = senders_of(batch), [*self.places][number]
        for packet in batch:
            packet.ingress = ingress
        arrived = batch.count, sum(packet.captured for packet in batch)
        self._counts += counts.of_port(self.ports[number].address, arrived)
        self._counts[counts.PACKETS] += batch.count
        process(number, batch)
        self._counts += count_copies(batch, self.reasons)
        queues: dict[int | None, list[Departure]] = defaultdict(list)
        for packet, sender in zip(batch, senders, strict=True):
            for each in departures_of(batch, packet, self.port_map, sender):
                queues[each.port].append(each)
        for port, place in self.places.items():
            if queue := queues[port]:
                self._send(place, [each.frame.data for each in queue], [e.is_copy for e in queue])

    def _send(self, number: int, frames: list[bytes], are_copies: list[bool]) -> int:
        port = self.ports[number]
        is_up = port.link == "up"
        lost = port.send(Batch.of(map(Frame, frames))) if is_up and frames else len(frames)
        sent, reason = frames[: len(frames) - lost], self.refusal if is_up else "link down"
        lost_copies = sum(are_copies[len(sent) :])
        self._counts += counts.of_port(port.address, (0, 0, len(sent), sum(map(len, sent))))
        self._counts += counts.of_drops({reason: lost - lost_copies})
        self._counts += counts.of_copies(0, {reason: lost_copies})
        self._counts[counts.FORWARDED] += len(sent) - sum(are_copies[: len(sent)])
        return lost
