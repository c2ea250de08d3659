"""A Linux interface as a port."""

import socket
import struct
from socket import AF_PACKET, SOCK_RAW

from dataplane.errors import LateenError, did_you_mean
from dataplane.native.memory import Memory
from dataplane.ports.counts import Counts
from dataplane.ports.forwarding.layout import FRAMES, LOSSES, RECEIVE_QUEUE_FULL
from dataplane.ports.forwarding.port import CompiledPort, as_missed, enlarge
from dataplane.ports.kernel import fanout, udp_gso
from dataplane.ports.kernel.fanout import ETH_P_ALL, SOL_PACKET
from dataplane.ports.kernel.layout import FEW_PORTS, FEWER_FRAMES, FRAME_SIZE
from dataplane.ports.loop import PacketLoop

# From linux/if_packet.h, which `socket` does not have.
_TPACKET_V2, _MR_PROMISC = 1, 1
_ADD_MEMBERSHIP, _RX_RING, _STATISTICS, _COPY_THRESH, _VERSION = 1, 5, 6, 7, 10
_VNET_HDR, _IGNORE_OUTGOING = 15, 23
_ARPHRD_ETHER, _ARPHRD_LOOPBACK = 1, 772

_BLOCK_SIZE = 1 << 16


def check_interface(name: str, *, loopback_too: bool = False) -> None:
    names = [known for _, known in socket.if_nameindex()]
    if name not in names:
        raise LateenError(f"there is no interface `{name}`. {did_you_mean(name, names)}")
    with _packet_socket() as probe:
        probe.bind((name, 0))
        kind = probe.getsockname()[3]
        if kind != _ARPHRD_ETHER and not (loopback_too and kind == _ARPHRD_LOOPBACK):
            raise LateenError(f"`{name}` is not an Ethernet interface")


class KernelPort(CompiledPort):
    """An Ethernet interface. Each of its queues is a ring, which the compiled loop reads."""

    has_queues = True

    def __init__(self, address: str, reserved: socket.socket | None = None) -> None:
        super().__init__(address, reserved)
        self.receivers = [reserved or self.reserve(address)]
        self.sender, self.gso_sender = _packet_socket(), _packet_socket()
        self.gso_sender.setsockopt(SOL_PACKET, _VNET_HDR, 1)
        for sender in (self.sender, self.gso_sender):
            enlarge(sender, socket.SO_SNDBUF)
        #: Whether its queues belong to an interface that has gone, and cannot leave it.
        self.is_stranded = False
        self._filter: int | None = None
        self._index, self._warnings = 0, udp_gso.prevent(address)

    @classmethod
    def check(cls, address: str, *, is_routed: bool) -> None:
        check_interface(address)

    @classmethod
    def interface_for(cls, role: str, address: str, *, is_routed: bool) -> str:
        return address

    @classmethod
    def reserve(cls, address: str) -> socket.socket:
        return cls.reserve_among(address, 1)

    @classmethod
    def reserve_among(cls, address: str, ports: int) -> socket.socket:
        """A socket with a ring, which receives nothing until it is attached."""
        receiver, frames = _packet_socket(), FRAMES if ports <= FEW_PORTS else FEWER_FRAMES
        for option in (_VNET_HDR, _COPY_THRESH, _IGNORE_OUTGOING):
            receiver.setsockopt(SOL_PACKET, option, 1)
        receiver.setsockopt(SOL_PACKET, _VERSION, _TPACKET_V2)
        enlarge(receiver, socket.SO_RCVBUF)
        request = struct.pack(
            "4I", _BLOCK_SIZE, FRAME_SIZE * frames // _BLOCK_SIZE, FRAME_SIZE, frames
        )
        receiver.setsockopt(SOL_PACKET, _RX_RING, request)
        return receiver

    @classmethod
    def loop(cls) -> type[PacketLoop]:
        from dataplane.ports.kernel.loop import KernelLoop

        return KernelLoop

    def add_queue(self, reserved: socket.socket) -> None:
        self.receivers.append(reserved)

    def filter_with(self, program: int) -> None:
        """Queue only what this BPF program accepts."""
        self._filter = program
        for receiver in self.receivers:
            receiver.setsockopt(socket.SOL_SOCKET, fanout.ATTACH_BPF, program)

    def attach(self, index: int) -> None:
        """The rings keep what they hold."""
        super().attach(index)
        if self._index not in (0, index):
            udp_gso.prevent(self.address)
        self._index = index
        first = self.receivers[0]
        for sender in (self.sender, self.gso_sender):
            sender.bind((self.address, 0))
        if not self.is_routed:
            # It lasts as long as the socket, so nothing is left behind on the interface.
            request = struct.pack("iHH8x", index, _MR_PROMISC, 0)
            first.setsockopt(SOL_PACKET, _ADD_MEMBERSHIP, request)
        if not fanout.is_member(first):
            first.bind((self.address, ETH_P_ALL))
        self.is_stranded = first.getsockname()[0] != self.address
        if len(self.receivers) > 1 and not self.is_stranded:
            fanout.join(self.receivers, self.address, self._filter)

    def warnings(self) -> list[str]:
        return self._warnings

    def missed(self) -> Counts:
        answers = (each.getsockopt(SOL_PACKET, _STATISTICS, 8) for each in self.receivers)
        overflows = sum(struct.unpack("2I", answer)[1] for answer in answers)
        return as_missed({LOSSES[RECEIVE_QUEUE_FULL]: overflows})


def ring_of(receiver: int) -> Memory:
    """A ring outlasts changes in the number of ports, and only a mapping of its size succeeds."""
    try:
        return Memory.of_file(receiver, FRAME_SIZE * FRAMES)
    except OSError:
        return Memory.of_file(receiver, FRAME_SIZE * FEWER_FRAMES)


def _packet_socket() -> socket.socket:
    try:
        return socket.socket(AF_PACKET, SOCK_RAW, 0)
    except PermissionError:
        raise LateenError(
            "ports need the capabilities CAP_NET_RAW and CAP_NET_ADMIN, which the daemon lacks. "
            "Run it as root or from its systemd unit, or deploy without --port."
        ) from None
