"""One probe of a check: to a pod on another node, through a ClusterIP, or to cluster DNS."""

import errno
import random
import socket
import struct
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from controlplane.netmon import PROBE_PORT
from controlplane.netmon.agent.sockets import TcpProbes
from dataplane.ports.kernel.rtnetlink import family_of

#: By family: the option that gives a path's MTU, of linux/in.h or linux/in6.h.
_MTU = {socket.AF_INET: (socket.IPPROTO_IP, 14), socket.AF_INET6: (socket.IPPROTO_IPV6, 24)}
_IP_AND_TCP = {socket.AF_INET: 40, socket.AF_INET6: 60}
_LARGEST = 0xFFFF
# Of RFC 1035.
_DNS_PORT, _RECURSION_DESIRED, _A, _INTERNET, _NO_ERROR, _NAME_ERROR = 53, 0x100, 1, 1, 0, 3


class Probe(Protocol):
    def outcome(self) -> bool | None:
        """Whether it has worked, once that is known."""

    def close(self) -> None: ...


class Syn:
    """Without a `size`, it has one byte of data, so that the two differ in nothing else."""

    def __init__(self, tcp: TcpProbes, answered: Container[int], address: str, size: int) -> None:
        # Above the prober's numbers, with room for the padding.
        self._number, self._answered = 0x9000_0000 + random.getrandbits(30), answered
        padding, self._listener = size - _IP_AND_TCP[family_of(address)] if size else 1, None
        if size and family_of(address) == socket.AF_INET6:
            # The kernel learns from ICMPv6's "too big" only if a connected socket is there for it.
            self._listener = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_TCP)
            self._listener.connect((address, 0))
        tcp.send(address, self._number, tcp.checksum_for(address), padding)

    def outcome(self) -> bool | None:
        return self._number in self._answered or None

    def close(self) -> None:
        if self._listener:
            self._listener.close()


class Connection:
    """By a socket, since some proxies work at `connect`. It is reset before a server sees it."""

    def __init__(self, address: str, port: int) -> None:
        self._place = address, port
        self._socket = socket.socket(family_of(address), socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        # This holds the handshake's last ACK back for 200 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
        self._error = self._socket.connect_ex(self._place)

    def outcome(self) -> bool | None:
        if self._error in (errno.EINPROGRESS, errno.EALREADY):
            self._error = self._socket.connect_ex(self._place)
        return None if self._error == errno.EALREADY else self._error == 0

    def close(self) -> None:
        self._socket.close()


class Resolver(NamedTuple):
    server: str
    #: One that every cluster has.
    name: str

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None unless it is a pod's resolv.conf, with `svc.DOMAIN` to search."""
        rows = [
            line.split() for line in path.read_text("utf-8-sig", "replace").lower().splitlines()
        ]
        lists = {row[0]: row[1:] for row in reversed(rows) if row[1:]}
        domains = [each for each in lists.get("search", ()) if each.startswith("svc.")]
        if not domains or "nameserver" not in lists:
            return None
        return cls(lists["nameserver"][0], f"kubernetes.default.{domains[0].rstrip('.')}")


class Query:
    """Each has a port of its own, as a pod's has, so that no old conntrack entry serves it."""

    def __init__(self, resolver: Resolver) -> None:
        labels = (*resolver.name.encode().split(b"."), b"")
        self._query = struct.pack("!6H", random.getrandbits(16), _RECURSION_DESIRED, 1, 0, 0, 0)
        self._query += b"".join(bytes([len(label)]) + label for label in labels)
        self._query += struct.pack("!2H", _A, _INTERNET)
        kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
        self._socket = socket.socket(family_of(resolver.server), kind)
        self._socket.connect((resolver.server, _DNS_PORT))
        self._socket.send(self._query)

    def outcome(self) -> bool | None:
        try:
            answer = self._socket.recv(12)
        except BlockingIOError:
            return None
        except OSError:
            return False
        is_ours = len(answer) == 12 and answer[:2] == self._query[:2]
        return is_ours and answer[3] & 15 in (_NO_ERROR, _NAME_ERROR)

    def close(self) -> None:
        self._socket.close()


def mtu_to(address: str) -> int:
    """As the routes have it, or as ICMP has since taught the kernel."""
    with socket.socket(family := family_of(address), socket.SOCK_DGRAM) as router:
        router.connect((address, PROBE_PORT))
        return min(router.getsockopt(*_MTU[family]), _LARGEST)
