"""Counters."""

from collections.abc import Mapping

from dataplane.language.bits import u64
from dataplane.language.packets.packet import Packet
from dataplane.language.records import Record
from dataplane.language.state.base import State
from dataplane.language.state.register import Register


class Count(Record):
    packets: u64
    bytes: u64


class Counter(State):
    """`size` counts of packets and their bytes on the wire."""

    def __init__(self, size: int = 1) -> None:
        self.size = size
        self._counts = Register(Count, size)

    def count(self, packet: Packet, index: int = 0) -> None:
        before = self._counts[index]
        self._counts[index] = Count(before.packets + 1, before.bytes + packet.length)

    def start_afresh(self) -> None:
        """As a register's."""
        self._counts.start_afresh()

    def renumber(self, moves: Mapping[int, int]) -> None:
        """As a register's."""
        self._counts.renumber(moves)

    def reset(self, index: int) -> None:
        """For Python code outside `process`."""
        self._counts[index] = Count()

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Count:
        return self._counts[index]
