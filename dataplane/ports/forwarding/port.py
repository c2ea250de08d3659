"""What the ports of a compiled loop have in common."""

import socket
from contextlib import suppress
from socket import AF_INET, AF_INET6, IPPROTO_RAW, SOCK_RAW, SOL_SOCKET

from dataplane.ports import counts
from dataplane.ports.counts import Counts
from dataplane.ports.port import LinkState, Port

# From asm-generic/socket.h, which `socket` does not have.
_BEYOND_LIMIT = {socket.SO_SNDBUF: 32, socket.SO_RCVBUF: 33}
_BUFFER_SIZE = 32 << 20


class CompiledPort(Port):
    link: LinkState = "missing"

    def __init__(self, address: str, reserved: socket.socket | None = None) -> None:
        super().__init__(address, reserved)
        self.raw: dict[int, socket.socket] = {}
        self.is_routed = False

    @property
    def interface(self) -> str:
        """The name by which the kernel knows it."""
        return self.interface_for(self.role, self.address, is_routed=self.is_routed) or ""

    def route(self) -> None:
        """Open the sockets through which the kernel sends what has no neighbour yet."""
        self.is_routed = True
        for family in (AF_INET, AF_INET6):
            with suppress(OSError):  # A kernel may lack IPv6.
                self.raw[family] = socket.socket(family, SOCK_RAW, IPPROTO_RAW)
                enlarge(self.raw[family], socket.SO_SNDBUF)

    def attach(self, index: int) -> None:
        """To the interface that has the name now."""
        for raw in self.raw.values():
            raw.setsockopt(SOL_SOCKET, socket.SO_BINDTODEVICE, self.interface.encode())

    def missed(self) -> Counts:
        """The packets that were lost before the loop could see them, since this was last asked."""
        raise NotImplementedError


def as_missed(drops: dict[str, int]) -> Counts:
    return counts.of_drops(drops) + Counts({counts.PACKETS: sum(drops.values())})


def enlarge(sock: socket.socket, option: int) -> None:
    try:
        sock.setsockopt(SOL_SOCKET, _BEYOND_LIMIT[option], _BUFFER_SIZE)
    except PermissionError:
        sock.setsockopt(SOL_SOCKET, option, _BUFFER_SIZE)
