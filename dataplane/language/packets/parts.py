"""The pieces of a parsed packet, and the variables that they keep for one packet."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dataplane.language.bits import Bits, bits

if TYPE_CHECKING:
    from dataplane.language.packets.packet import Packet

#: The longest packet: eight times IP's limit, for captures of segmentation offload.
MAX_LENGTH = 1 << 19
#: Wide enough for any position in a packet.
OFFSET = bits(20)
#: Whether a resize may be among IPv4's options; and whether one just after its fixed header is.
NO_OPTIONS, ANY_OPTIONS, FIRST_OPTION = range(3)


class Cell:
    """An integer that starts at 0 for every packet."""

    #: Once it has grown in a loop, the compiler takes it to hold anything, which is sooner proved.
    is_widened = False
    #: An NF may set it, although the library declares it.
    is_public = False

    def __init__(self, kind: Any) -> None:
        self.kind: Bits = bits(1) if kind is bool else kind

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner = owner
        self.name = name

    def __get__(self, part: Part, owner: type | None = None) -> int:
        return part._cells.get(self, 0)

    def __set__(self, part: Part, value: int) -> None:
        part._cells[self] = self.kind(value)


class Part:
    """A header, or a group of them. Each is made once, and describes one packet after another."""

    def __init__(self, packet: Packet, name: str) -> None:
        self._packet = packet
        self._name = name
        self._cells: dict[Cell, int] = {}
        packet._parts.append(self)
