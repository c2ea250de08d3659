"""Sending probes and reading their answers. The kernel times each arrival, so we may read late."""

import ctypes
import random
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from controlplane.netmon import PROBE_PORT
from dataplane.errors import LateenError, UnsupportedError

#: A probe's number, the nanoseconds since 1970 at which its answer came less any that it was held
#: for, and the run of the agent that answered.
Answer = tuple[int, int, int]

# From asm-generic/socket.h.
_ATTACH_FILTER, _SNDBUFFORCE, _RCVBUFFORCE, _TIMESTAMPNS = 26, 32, 33, 35
#: Probes that wait for a dead neighbour must not hold up the rest.
_BUFFER = 2 << 20
_MOST_AT_ONCE = 2000
#: More than one target gets in a tick. conntrack forgets a five-tuple at its first reset, and
#: takes the next for invalid.
_SOURCE_PORTS = 64
_TIME, _TCP, _UDP = struct.Struct("ll"), struct.Struct("!HHIIBBHHH"), struct.Struct("!4sIII")
_SYN, _ACK, _ASKS, _ANSWERS = 0x02, 0x10, b"Ltn?", b"Ltn!"


class TcpProbes:
    """A SYN to a closed port. The target's kernel resets it, so a pod needs no helper."""

    def __init__(self, family: int) -> None:
        self._family, self._holders = family, [socket.socket(family) for _ in range(_SOURCE_PORTS)]
        # No connection may take the ports that the answers come to.
        for holder in self._holders:
            holder.bind(("", 0))
        self._ports = [holder.getsockname()[1] for holder in self._holders]
        self._socket = _open(family, socket.SOCK_RAW, socket.IPPROTO_TCP)
        if family == socket.AF_INET6:
            self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_CHECKSUM, 16)
        self._keep_only_answers()

    def checksum_for(self, address: str) -> int:
        """The sum of all in a probe but its number and port. For IPv6 the kernel works it out."""
        if self._family == socket.AF_INET6:
            return 0
        with socket.socket(self._family, socket.SOCK_DGRAM) as router:
            router.connect((address, PROBE_PORT))
            ends = socket.inet_aton(router.getsockname()[0]) + socket.inet_aton(address)
        return int.from_bytes(ends + _syn(0, 0, 0)) + socket.IPPROTO_TCP + _TCP.size

    def send(self, address: str, number: int, checksum: int, padding: int = 0) -> None:
        # A reset acknowledges the padding too.
        port, sequence = self._ports[number % _SOURCE_PORTS], number - padding
        header = _syn(port, sequence, -(checksum + number + port) % 0xFFFF)
        self._socket.sendto(header + bytes(padding), (address, 0))

    def answers(self) -> Iterator[Answer]:
        for data, arrived, _ in _waiting(self._socket):
            start = 4 * (data[0] & 15) if self._family == socket.AF_INET else 0
            if len(data) >= start + _TCP.size and data[start + 13] & _ACK:
                _, port, _, acknowledged, *_ = _TCP.unpack_from(data, start)
                if port == self._ports[(acknowledged - 1) % _SOURCE_PORTS]:
                    yield acknowledged - 1, arrived, 0

    def _keep_only_answers(self) -> None:
        """A raw socket would get all of the host's TCP. This is classic BPF."""
        skip_ip = (0xB1, 0, 0, 0) if self._family == socket.AF_INET else (0x01, 0, 0, 0)
        load_port = 0x48, 0, 0, 0
        steps = skip_ip, load_port, (0x15, 0, 1, PROBE_PORT), (0x06, 0, 0, 128), (0x06, 0, 0, 0)
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        self._socket.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, program)


class UdpProbes:
    """Between agents. An answer is no longer than its question, and says how long it was held."""

    def __init__(self, family: int) -> None:
        self._socket, self._run = _open(family, socket.SOCK_DGRAM), random.getrandbits(32)
        if family == socket.AF_INET6:
            self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        try:
            self._socket.bind(("", PROBE_PORT))
        except OSError as error:
            problem = f"cannot take UDP port {PROBE_PORT}: {error.strerror}"
            raise LateenError(f"{problem}. Does this node have an agent already?") from None

    def checksum_for(self, address: str) -> int:
        return 0

    def send(self, address: str, number: int, checksum: int) -> None:
        self._socket.sendto(_UDP.pack(_ASKS, number, 0, 0), (address, PROBE_PORT))

    def answers(self) -> Iterator[Answer]:
        """It answers the other agents' probes meanwhile."""
        for data, arrived, sender in _waiting(self._socket):
            if len(data) == _UDP.size:
                kind, number, held, run = _UDP.unpack(data)
                if kind == _ANSWERS:
                    yield number, arrived - held, run
                elif kind == _ASKS and 0 <= (held := time.time_ns() - arrived) < 1 << 32:
                    with suppress(OSError):
                        self._socket.sendto(_UDP.pack(_ANSWERS, number, held, self._run), sender)


def families() -> list[int]:
    try:
        socket.socket(socket.AF_INET6).close()
    except OSError:
        return [socket.AF_INET]
    return [socket.AF_INET, socket.AF_INET6]


def _syn(port: int, number: int, checksum: int) -> bytes:
    return _TCP.pack(port, PROBE_PORT, number, 0, 5 << 4, _SYN, 1024, checksum, 0)


def _open(family: int, kind: int, protocol: int = 0) -> socket.socket:
    try:
        opened = socket.socket(family, kind, protocol)
        for option, value in ((_SNDBUFFORCE, _BUFFER), (_RCVBUFFORCE, _BUFFER), (_TIMESTAMPNS, 1)):
            opened.setsockopt(socket.SOL_SOCKET, option, value)
    except PermissionError:
        raise UnsupportedError("probes need CAP_NET_RAW and CAP_NET_ADMIN") from None
    opened.setblocking(False)
    return opened


def _waiting(source: socket.socket) -> Iterator[tuple[bytes, int, Any]]:
    with suppress(BlockingIOError):
        for _ in range(_MOST_AT_ONCE):
            data, ((_, _, stamp),), _, sender = source.recvmsg(128, 32)
            seconds, nanoseconds = _TIME.unpack(stamp)
            yield data, seconds * 1_000_000_000 + nanoseconds, sender
