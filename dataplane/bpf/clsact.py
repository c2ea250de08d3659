"""A program at tc as a filter of the clsact qdisc, for kernels that lack tcx."""

import socket
import struct
from contextlib import suppress

from dataplane.bpf.programs import Point, Program
from dataplane.ports.kernel.rtnetlink import ask, attribute

# From linux/rtnetlink.h, linux/netlink.h, linux/pkt_sched.h and linux/pkt_cls.h.
_NEW_QDISC, _NEW_FILTER, _DELETE_FILTER = 36, 44, 45
_REPLACE, _CREATE = 0x100, 0x400
_CLSACT_HANDLE, _CLSACT = 0xFFFF_0000, 0xFFFF_FFF1
_PARENTS = {Point.TC_INGRESS: 0xFFFF_FFF2, Point.TC_EGRESS: 0xFFFF_FFF3}
_KIND, _OPTIONS, _BPF_FD, _BPF_NAME, _BPF_FLAGS, _DIRECT_ACTION = 1, 2, 6, 7, 8, 1
#: The first priority, for every protocol. Among BPF filters of one priority, the newest runs first.
_FIRST = 1 << 16 | socket.htons(0x0003)
#: Always the same, so that a new process takes the place of one that was killed.
_HANDLE = 0x4C74


class Filter:
    """Unlike a link, it outlasts the process unless it is detached."""

    def __init__(self, program: Program, index: int, point: Point) -> None:
        self._place = index, _HANDLE, _PARENTS[point], _FIRST
        # It leaves a clsact that is there as it is, and fails on an `ingress` qdisc.
        qdisc = index, _CLSACT_HANDLE, _CLSACT, 0
        _ask(_NEW_QDISC, _CREATE, qdisc, attribute(_KIND, b"clsact\0"))
        options = attribute(_BPF_FD, struct.pack("I", program.descriptor))
        options += attribute(_BPF_NAME, b"lateen\0")
        options += attribute(_BPF_FLAGS, struct.pack("I", _DIRECT_ACTION))
        attributes = attribute(_KIND, b"bpf\0") + attribute(_OPTIONS, options)
        _ask(_NEW_FILTER, _CREATE | _REPLACE, self._place, attributes)

    def detach(self) -> None:
        with suppress(OSError):  # It may have gone with its interface.
            _ask(_DELETE_FILTER, 0, self._place, attribute(_KIND, b"bpf\0"))


def _ask(kind: int, flags: int, place: tuple[int, int, int, int], attributes: bytes) -> None:
    """`place` is a `tcmsg`'s interface, handle, parent and info."""
    ask(kind, struct.pack("4xi3I", *place) + attributes, flags)
