"""Spreading an interface's packets over several packet sockets, by their flows.

The kernel's own hash would use a socket as soon as it joins. This one is a classic BPF program, so
sockets can join an interface that is in use, and then all take their shares at once.
"""

import ctypes
import socket
import struct
from collections.abc import Sequence

SOL_PACKET, ETH_P_ALL = 263, 3
# From linux/if_packet.h and linux/filter.h.
_FANOUT, _FANOUT_DATA, _CBPF, _UNIQUE_ID, _IGNORE_OUTGOING = 18, 22, 6, 0x2000, 0x4000
_ATTACH_FILTER, _DETACH_FILTER, ATTACH_BPF = 26, 27, 50
_WORD, _HALF, _BYTE, _TO_X, _FROM_X, _XOR_X = 0x20, 0x28, 0x30, 0x07, 0x87, 0xAC
_MULTIPLY, _SHIFT, _MODULO, _IF_EQUAL, _IF_ANY, _SKIP = 0x24, 0x74, 0x94, 0x15, 0x45, 0x05
_RETURN, _RETURN_A, _PROTOCOL, _IP = 0x06, 0x16, -0x1000, -0x100000

Instruction = tuple[int, int, int, int]


def is_member(sock: socket.socket) -> bool:
    return sock.getsockopt(SOL_PACKET, _FANOUT) != 0


def join(sockets: Sequence[socket.socket], interface: str, program: int | None) -> None:
    """The first is bound. The others get the filter `program`, and no packet until all are in."""
    first, newcomers = sockets[0], [each for each in sockets[1:] if not is_member(each)]
    if not is_member(first):
        _set_fanout(first, (_CBPF | _UNIQUE_ID | _IGNORE_OUTGOING) << 16)
    group = first.getsockopt(SOL_PACKET, _FANOUT) & 0xFFFF
    for each in newcomers:
        # A socket is bound before it joins, and would get copies meanwhile.
        _set_program(each, socket.SOL_SOCKET, _ATTACH_FILTER, [(_RETURN, 0, 0, 0)])
        each.bind((interface, ETH_P_ALL))
        _set_fanout(each, (_CBPF | _IGNORE_OUTGOING) << 16 | group)
        if program is None:
            each.setsockopt(socket.SOL_SOCKET, _DETACH_FILTER, 0)
        else:
            each.setsockopt(socket.SOL_SOCKET, ATTACH_BPF, program)
    if newcomers:
        _spread(first, len(sockets))


def _spread(first: socket.socket, count: int) -> None:
    """By addresses, and by the ports of TCP or UDP if it is no fragment."""

    def mixed(*offsets: int) -> list[Instruction]:
        """X takes in these words of the IP packet."""
        steps = ((_WORD, 0, 0, _IP + at) for at in offsets)
        return [each for load in steps for each in (load, (_XOR_X, 0, 0, 0), (_TO_X, 0, 0, 0))]

    def ports(protocol: int, header: int) -> list[Instruction]:
        tests = (_IF_EQUAL, 1, 0, socket.IPPROTO_TCP), (_IF_EQUAL, 0, 3, socket.IPPROTO_UDP)
        return [(_BYTE, 0, 0, _IP + protocol), *tests, *mixed(header)]

    ipv6 = [*mixed(8, 12, 16, 20, 24, 28, 32, 36), *ports(6, 40)]
    ipv4 = [*mixed(12, 16), (_HALF, 0, 0, _IP + 6), (_IF_ANY, 6, 0, 0x3FFF), *ports(9, 20)]
    program = [
        (_WORD, 0, 0, _PROTOCOL),
        (_IF_EQUAL, 0, len(ipv4) + 1, 0x0800),
        *ipv4,
        (_SKIP, 0, 0, len(ipv6) + 1),
        (_IF_EQUAL, 0, len(ipv6), 0x86DD),
        *ipv6,
        (_FROM_X, 0, 0, 0),
        (_MULTIPLY, 0, 0, 0x61C88647),
        (_SHIFT, 0, 0, 20),
        (_MODULO, 0, 0, count),
        (_RETURN_A, 0, 0, 0),
    ]
    _set_program(first, SOL_PACKET, _FANOUT_DATA, program)


def _set_fanout(sock: socket.socket, value: int) -> None:
    sock.setsockopt(SOL_PACKET, _FANOUT, struct.pack("I", value))


def _set_program(sock: socket.socket, level: int, option: int, code: list[Instruction]) -> None:
    text = ctypes.create_string_buffer(b"".join(struct.pack("HBBi", *each) for each in code))
    sock.setsockopt(level, option, struct.pack("HP", len(code), ctypes.addressof(text)))
