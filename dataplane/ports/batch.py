"""A batch of packets: how ports and targets hand packets to each other."""

import ctypes
from collections.abc import Iterable, Iterator
from copy import copy
from typing import NamedTuple, Self

from dataplane.language.packets.numbers import Link
from dataplane.language.packets.resizing import HEADROOM
from dataplane.native.memory import Memory

FORWARD = 0
#: Added to a packet's way if it has copies.
HAS_COPIES = 0x8000
#: That of a packet for which none is given.
FIRST_PORT = 1


class Descriptor(ctypes.Structure):
    _fields_ = (
        ("address", ctypes.c_int64),
        ("time", ctypes.c_int64),
        ("captured", ctypes.c_uint32),
        ("wire", ctypes.c_uint32),
        ("link", ctypes.c_uint16),
        # A target sets this to FORWARD, or to the code of its reason to drop.
        ("verdict", ctypes.c_uint16),
        # The number of the port that it came from. And if the NF chose one, its number plus 1.
        ("ingress", ctypes.c_uint16),
        ("way", ctypes.c_uint16),
    )

    @property
    def data(self) -> bytes:
        return ctypes.string_at(self.address, self.captured)


DESCRIPTOR_SIZE = ctypes.sizeof(Descriptor)
ADDRESS, TIME, CAPTURED, WIRE, LINK, VERDICT, INGRESS, WAY = (
    getattr(Descriptor, field[0]).offset for field in Descriptor._fields_
)


class Frame(NamedTuple):
    data: bytes
    #: Nanoseconds.
    time: int = 0
    link: int = Link.ETHERNET
    #: The length on the wire, if the data was cut short.
    wire: int | None = None
    port: int = FIRST_PORT


class Copy(NamedTuple):
    """A further packet that the NF has made of one."""

    data: bytes
    wire: int
    #: As in a descriptor.
    way: int
    verdict: int


class Batch:
    """Descriptors, and the memory that their packets lie in. A target edits packets in place."""

    def __init__(self, capacity: int, size: int) -> None:
        self.capacity = capacity
        self.count = 0
        self.data = Memory(size)
        self.table = Memory(capacity * DESCRIPTOR_SIZE)
        self.descriptors = (Descriptor * capacity).from_buffer(self.table.view)
        #: Added to each packet's time, to give the NF's.
        self.time_shift = 0
        #: Those in which some of its packets were tried again, and may now lie.
        self.retries: list[Batch] = []
        #: Each packet's copies, by the address of its descriptor.
        self.copies: dict[int, list[Copy]] = {}
        #: The bytes that copies add to a file of its packets, once they are among them.
        self.growth = 0
        self._spares: dict[int, Memory] = {}
        self._spare_size = size + capacity * HEADROOM
        self._spare_start = 0

    @classmethod
    def of(cls, frames: Iterable[Frame]) -> Self:
        frames = list(frames)
        batch, offset = cls(len(frames), sum(len(frame.data) for frame in frames)), 0
        for descriptor, (data, time, link, wire, port) in zip(
            batch.descriptors, frames, strict=True
        ):
            batch.data.view[offset : offset + len(data)] = data
            descriptor.address, descriptor.captured = batch.data.address + offset, len(data)
            descriptor.time, descriptor.link, descriptor.ingress = time, link, port
            descriptor.wire = len(data) if wire is None else wire
            offset += len(data)
        batch.count = len(frames)
        return batch

    def __iter__(self) -> Iterator[Descriptor]:
        return (self.descriptors[index] for index in range(self.count))

    def forwarded(self) -> list[bytes]:
        """The packets that no target has dropped."""
        return [packet.data for packet in self if packet.verdict == FORWARD]

    def copies_of(self, packet: Descriptor) -> list[Copy]:
        return self.copies[ctypes.addressof(packet)] if packet.way & HAS_COPIES else []

    def give_copies(self, packet: Descriptor, copies: list[Copy]) -> None:
        if copies:
            self.copies[ctypes.addressof(packet)] = copies
            packet.way |= HAS_COPIES

    def free(self) -> None:
        """Nothing needs it any longer, so its port may use its memory again."""

    def spare(self, worker: int = 0, scale: int = 1) -> int:
        """The address of memory in which a worker has room for every packet to grow, so often."""
        if worker not in self._spares or self._spares[worker].size < scale * self._spare_size:
            self._spares[worker] = Memory(scale * self._spare_size, is_sparse=scale > 1)
        return self._spares[worker].address + scale * self._spare_start

    def part(self, start: int, stop: int) -> Self:
        """Some of the same packets, which no target has processed yet."""
        part = copy(self)
        part.capacity = part.count = stop - start
        part.table = self.table.part(start * DESCRIPTOR_SIZE, part.count * DESCRIPTOR_SIZE)
        part.descriptors = (Descriptor * part.count).from_buffer(part.table.view)
        if part.count:
            # Packets lie in order, so this is past all that the earlier ones can need.
            skipped = part.descriptors[0].address - self.descriptors[0].address
            part._spare_start += skipped + start * HEADROOM
        return part
