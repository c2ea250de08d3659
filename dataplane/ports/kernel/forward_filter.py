"""Keeping the kernel from forwarding what arrives on a deployment's ports.

The kernel sees those packets too. With `ip_forward` on, as Docker and Kubernetes need it, it would
send them round the NF. An nftables chain drops all but those that are addressed to this host.

The chain is in two tables. One outlasts the daemon. The other belongs to the daemon's socket, so
`nft flush ruleset` leaves it alone.
"""

import os
import socket
import struct
from collections.abc import Collection
from contextlib import suppress

from dataplane.errors import UnsupportedError

# From linux/netfilter/nf_tables.h and nfnetlink.h.
_NETFILTER, _NFTABLES, _INET, _BATCH_BEGIN, _BATCH_END = 12, 10, 1, 16, 17
_NEW_TABLE, _DELETE_TABLE, _NEW_CHAIN, _NEW_RULE = 0, 2, 3, 6
_REQUEST, _CREATE, _APPEND, _NESTED = 0x1, 0x400, 0x800, 0x8000
_OWNED, _PREROUTING, _IIFNAME, _ADDRESS_TYPE, _OF_DESTINATION = 2, 0, 6, 3, 2
_VERDICT, _REGISTER, _EQUAL, _UNEQUAL, _DROP = 0, 1, 0, 1, 0
#: RTN_LOCAL, RTN_BROADCAST, RTN_ANYCAST and RTN_MULTICAST.
_FOR_THIS_HOST = range(2, 6)
#: Before reassembly and connection tracking, which would change the destination.
_PRIORITY = -450

Attribute = bytes | int | str | list["Attribute"] | dict[int, "Attribute"]


class ForwardFilter:
    """Its tables' names begin with `name`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._socket: socket.socket | None = None

    def cover(self, interfaces: Collection[str]) -> None:
        """These and no others, in one step."""
        messages: list[tuple[int, dict[int, Attribute]]] = []
        for table, flags in ((self._name, 0), (f"{self._name}-owned", _OWNED)):
            messages += [(_NEW_TABLE, {1: table}), (_DELETE_TABLE, {1: table})]
            if interfaces:
                hook: Attribute = {1: _PREROUTING, 2: _PRIORITY}
                messages += [
                    (_NEW_TABLE, {1: table, 2: flags}),
                    (_NEW_CHAIN, {1: table, 3: "ports", 4: hook, 7: "filter"}),
                    *((_NEW_RULE, {1: table, 2: "ports", 4: _rule(i)}) for i in sorted(interfaces)),
                ]
        try:
            self._commit(messages)
        except OSError as error:
            raise UnsupportedError(f"nftables refuses a rule ({error.strerror})") from None

    def clear(self) -> None:
        with suppress(UnsupportedError):
            self.cover(())
        if self._socket:
            self._socket.close()
            self._socket = None

    def _commit(self, messages: list[tuple[int, dict[int, Attribute]]]) -> None:
        if self._socket is None:
            kind = socket.SOCK_RAW | socket.SOCK_NONBLOCK
            self._socket = socket.socket(socket.AF_NETLINK, kind, _NETFILTER)
        ends = [_message(kind, 0, 0, _NFTABLES, b"") for kind in (_BATCH_BEGIN, _BATCH_END)]
        requests = (
            _message(_NFTABLES << 8 | kind, flags, _INET, 0, _encoded(attributes))
            for kind, attributes in messages
            for flags in [0 if kind == _DELETE_TABLE else _CREATE | _APPEND * (kind == _NEW_RULE)]
        )
        self._socket.send(b"".join((ends[0], *requests, ends[1])))
        # The kernel has answered by now, and only with errors.
        errors = []
        with suppress(BlockingIOError):
            while True:
                errors.append(-struct.unpack_from("16xi", self._socket.recv(1 << 16))[0])
        if errors:
            raise OSError(errors[0], os.strerror(errors[0]))


def _rule(interface: str) -> Attribute:
    def compare(operation: int, value: bytes) -> Attribute:
        return {1: "cmp", 2: {1: _REGISTER, 2: operation, 3: {1: value}}}

    return [
        {1: "meta", 2: {1: _REGISTER, 2: _IIFNAME}},
        compare(_EQUAL, interface.encode().ljust(16, b"\0")),
        {1: "fib", 2: {1: _REGISTER, 2: _ADDRESS_TYPE, 3: _OF_DESTINATION}},
        *(compare(_UNEQUAL, struct.pack("I", kind)) for kind in _FOR_THIS_HOST),
        {1: "immediate", 2: {1: _VERDICT, 2: {2: {1: _DROP}}}},
    ]


def _message(kind: int, flags: int, family: int, subsystem: int, body: bytes) -> bytes:
    header = struct.pack("IHH8x", 20 + len(body), kind, _REQUEST | flags)
    return header + struct.pack("!BxH", family, subsystem) + body


def _encoded(value: Attribute) -> bytes:
    """A dictionary is attributes by their numbers, and a list has the number 1 for each."""
    if isinstance(value, int):
        return struct.pack("!i", value)
    if isinstance(value, bytes | str):
        return value if isinstance(value, bytes) else value.encode() + b"\0"
    parts = []
    for number, item in value.items() if isinstance(value, dict) else ((1, v) for v in value):
        body, kind = _encoded(item), number | _NESTED * isinstance(item, list | dict)
        parts.append(struct.pack("HH", 4 + len(body), kind) + body + bytes(-len(body) % 4))
    return b"".join(parts)
