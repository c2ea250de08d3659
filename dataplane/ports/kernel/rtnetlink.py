"""A few requests of rtnetlink, for the network monitor's agent, which is too small for pyroute2."""

import os
import socket
import struct
from typing import NamedTuple

# From linux/netlink.h, linux/rtnetlink.h, linux/if_link.h and linux/net_namespace.h.
_HEADER, _ERROR, _REQUEST_WITH_ACK = struct.Struct("IHH8x"), 2, 0x5
_GET_LINK, _GET_ROUTE, _GET_NSID = 18, 26, 90
_RTA_DST, _RTA_OIF = 1, 4
_IFLA_LINK, _IFLA_LINK_NETNSID = 5, 37
_NETNSA_NSID, _NETNSA_FD = 1, 3
_NUMBER = struct.Struct("i")


class Peer(NamedTuple):
    """The other end of a veth or netkit pair."""

    #: The id that our namespace has for its namespace.
    namespace: int
    interface_index: int


def attribute(kind: int, content: bytes) -> bytes:
    return struct.pack("HH", 4 + len(content), kind) + content + bytes(-len(content) % 4)


def ask(kind: int, body: bytes, flags: int = 0) -> bytes:
    """The body of the first answer."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as netlink:
        netlink.send(_HEADER.pack(_HEADER.size + len(body), kind, _REQUEST_WITH_ACK | flags) + body)
        answer = netlink.recv(1 << 15)
    size, kind, _ = _HEADER.unpack_from(answer)
    if kind == _ERROR and (error := -_NUMBER.unpack_from(answer, _HEADER.size)[0]):
        raise OSError(error, os.strerror(error))
    return answer[_HEADER.size : size]


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def interface_to(address: str) -> str:
    """The one that the routes name; or nothing, if there is no route."""
    family = family_of(address)
    packed = socket.inet_pton(family, address)
    request = struct.pack("BB10x", family, 8 * len(packed)) + attribute(_RTA_DST, packed)
    try:
        return socket.if_indextoname(_numbers(ask(_GET_ROUTE, request)[12:])[_RTA_OIF])
    except OSError:
        return ""


def peer_of(index: int) -> Peer | None:
    """None if it is in this namespace too."""
    found = _numbers(ask(_GET_LINK, struct.pack("4xi8x", index))[16:])
    if _IFLA_LINK_NETNSID not in found:
        return None
    return Peer(found[_IFLA_LINK_NETNSID], found[_IFLA_LINK])


def id_of_namespace(descriptor: int) -> int:
    request = bytes(4) + attribute(_NETNSA_FD, _NUMBER.pack(descriptor))
    return _numbers(ask(_GET_NSID, request)[4:])[_NETNSA_NSID]


def _numbers(attributes: bytes) -> dict[int, int]:
    """By kind, those that have 32 bits."""
    found, start = {}, 0
    while start < len(attributes):
        size, kind = struct.unpack_from("HH", attributes, start)
        if size == 4 + _NUMBER.size:
            (found[kind],) = _NUMBER.unpack_from(attributes, start + 4)
        start += size + -size % 4
    return found
