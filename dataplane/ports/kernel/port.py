"""A Linux interface as a port."""

import socket
import struct
from contextlib import suppress
from pathlib import Path
from socket import AF_INET, AF_INET6, AF_PACKET, IPPROTO_RAW, SOCK_RAW, SOL_SOCKET

from dataplane.errors import LateenError, did_you_mean
from dataplane.ports.batch import Batch
from dataplane.ports.kernel.layout import FRAME_SIZE, FRAMES
from dataplane.ports.loop import PacketLoop
from dataplane.ports.port import LinkState, Port

# From linux/if_packet.h and asm-generic/socket.h, which `socket` does not have.
_SOL_PACKET, _ETH_P_ALL, _TPACKET_V2, _MR_PROMISC = 263, 3, 1, 1
_ADD_MEMBERSHIP, _RX_RING, _STATISTICS, _COPY_THRESH, _VERSION = 1, 5, 6, 7, 10
_VNET_HDR, _IGNORE_OUTGOING = 15, 23
_SNDBUFFORCE, _RCVBUFFORCE = 32, 33
_ARPHRD_ETHER, _ARPHRD_LOOPBACK = 1, 772

_BLOCK_SIZE = 1 << 16
RING_SIZE = FRAME_SIZE * FRAMES


def check_interface(name: str, *, loopback_too: bool = False) -> None:
    names = [known for _, known in socket.if_nameindex()]
    if name not in names:
        raise LateenError(f"there is no interface `{name}`. {did_you_mean(name, names)}")
    with _packet_socket() as probe:
        probe.bind((name, 0))
        kind = probe.getsockname()[3]
        if kind != _ARPHRD_ETHER and not (loopback_too and kind == _ARPHRD_LOOPBACK):
            raise LateenError(f"`{name}` is not an Ethernet interface")


def overflows(receiver: socket.socket) -> int:
    """The packets that found the ring full, since this was last asked."""
    return struct.unpack("2I", receiver.getsockopt(_SOL_PACKET, _STATISTICS, 8))[1]  # type: ignore[no-any-return]


class KernelPort(Port):
    """An Ethernet interface. Its receive queue is a ring, which the compiled loop reads."""

    link: LinkState = "missing"

    def __init__(self, address: str, reserved: socket.socket | None = None) -> None:
        super().__init__(address, reserved)
        self.receiver, self.sender = reserved or self.reserve(address), _packet_socket()
        _enlarge(self.sender, socket.SO_SNDBUF, _SNDBUFFORCE)
        self.raw: dict[int, socket.socket] = {}
        self._routed = False

    @classmethod
    def check(cls, address: str, *, is_routed: bool) -> None:
        check_interface(address)
        for setting in (f"ipv4/conf/{address}/forwarding", "ipv6/conf/all/forwarding"):
            switch = Path("/proc/sys/net", setting)
            if is_routed and switch.exists() and int(switch.read_text()):
                raise LateenError(
                    f"the kernel forwards {address}'s packets too, so they would go round "
                    f"the NF. Turn that off with: sysctl net/{setting}=0"
                )

    @classmethod
    def reserve(cls, address: str) -> socket.socket:
        """A socket with a ring, which receives nothing until it is attached."""
        receiver = _packet_socket()
        for option in (_VNET_HDR, _COPY_THRESH, _IGNORE_OUTGOING):
            receiver.setsockopt(_SOL_PACKET, option, 1)
        receiver.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V2)
        _enlarge(receiver, socket.SO_RCVBUF, _RCVBUFFORCE)
        request = struct.pack("4I", _BLOCK_SIZE, RING_SIZE // _BLOCK_SIZE, FRAME_SIZE, FRAMES)
        receiver.setsockopt(_SOL_PACKET, _RX_RING, request)
        return receiver

    @classmethod
    def loop(cls) -> type[PacketLoop]:
        from dataplane.ports.kernel.loop import KernelLoop

        return KernelLoop

    def send(self, batch: Batch) -> int:
        frames, sent = batch.forwarded(), 0
        with suppress(OSError):
            for frame in frames:
                self.sender.send(frame, socket.MSG_DONTWAIT)
                sent += 1
        return len(frames) - sent

    def route(self) -> None:
        """Open the sockets through which the kernel sends what has no neighbour yet."""
        self._routed = True
        for family in (AF_INET, AF_INET6):
            with suppress(OSError):  # A kernel may lack IPv6.
                self.raw[family] = socket.socket(family, SOCK_RAW, IPPROTO_RAW)
                _enlarge(self.raw[family], socket.SO_SNDBUF, _SNDBUFFORCE)

    def attach(self, index: int) -> None:
        """To the interface that has the name now. The ring keeps what it holds."""
        self.sender.bind((self.address, 0))
        for raw in self.raw.values():
            raw.setsockopt(SOL_SOCKET, socket.SO_BINDTODEVICE, self.address.encode())
        if not self._routed:
            # It lasts as long as the socket, so nothing is left behind on the interface.
            request = struct.pack("iHH8x", index, _MR_PROMISC, 0)
            self.receiver.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, request)
        self.receiver.bind((self.address, _ETH_P_ALL))


def _packet_socket() -> socket.socket:
    try:
        return socket.socket(AF_PACKET, SOCK_RAW, 0)
    except PermissionError:
        raise LateenError(
            "ports need the capabilities CAP_NET_RAW and CAP_NET_ADMIN, which the daemon lacks. "
            "Run it as root or from its systemd unit, or deploy without --port."
        ) from None


def _enlarge(sock: socket.socket, option: int, beyond_limit: int) -> None:
    try:
        sock.setsockopt(SOL_SOCKET, beyond_limit, RING_SIZE // 2)
    except PermissionError:
        sock.setsockopt(SOL_SOCKET, option, RING_SIZE // 2)
