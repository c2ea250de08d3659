"""The options of TCP and IPv4, which have the same form (RFC 9293, section 3.2; RFC 791)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataplane.language.bits import u8, u16
from dataplane.language.packets.parts import OFFSET

if TYPE_CHECKING:
    from dataplane.language.packets.packet import Packet

_END, _NO_OPERATION, _MSS = 0, 1, 2
#: A header's own bytes, and the most that its options can have.
FIXED_SIZE, MOST_BYTES = 20, 40


def clamp_mss(packet: Packet, most: int) -> None:
    option, end = packet.tcp.start + FIXED_SIZE, min(packet.tcp.end, packet.ip.end)
    for _ in range(MOST_BYTES):
        kind, length = packet.read(option, u8), packet.read(option + 1, u8)
        if option + 4 > end or kind == _END:
            break
        if kind == _MSS and length == 4 and packet.read(option + 2, u16) > most:
            packet.write(option + 2, u16, most)
        option = OFFSET(option + (1 if kind == _NO_OPERATION else max(length, 2)))


def find(packet: Packet, option: int, end: int, wanted: int) -> int | None:
    """The first whole one of a kind, from the offset `option` on."""
    for _ in range(MOST_BYTES):
        kind, length = packet.read(option, u8), packet.read(option + 1, u8)
        size = 1 if kind == _NO_OPERATION else length
        if kind == _END or size < 1 + (kind != _NO_OPERATION) or option + size > end:
            break
        if kind == wanted:
            return option
        option = OFFSET(option + size)
    return None


def erase(packet: Packet, option: int) -> None:
    length = 0 if packet.read(option, u8) == _NO_OPERATION else packet.read(option + 1, u8)
    for place in range(MOST_BYTES):
        if place >= length:
            break
        packet.write(option + place, u8, _NO_OPERATION)
