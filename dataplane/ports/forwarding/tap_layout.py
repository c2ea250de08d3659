"""The memory in which a worker copies packets for a trace."""

import ctypes

from dataplane.native.structures import offsets_of, words
from dataplane.ports.batch import Descriptor
from dataplane.ports.forwarding.layout import BURST

SLOTS, COPY_SIZE, HEAD_SIZE = 128, 2048, 256
#: A copy's stages: its packet waits to go into the NF, or has its verdict.
FREE, WAITING, DONE = range(3)
#: The microseconds of one turn of waiting.
WAITS = 200


class Copy(ctypes.Structure):
    _fields_ = (
        *words("stage is_traced length verdict"),
        ("descriptor", Descriptor),
        ("frame", ctypes.c_uint8 * COPY_SIZE),
    )


class Tap(ctypes.Structure):
    _fields_ = (
        # The filter. A port or a protocol of -1, and a `host_size` of 0, match anything.
        *words("host_size port protocol only_dropped"),
        ("host", ctypes.c_uint8 * 16),
        ("mask", ctypes.c_uint8 * 16),
        # The copies so far and at most, and the turns for which packets may still wait.
        *words("copied most patience wake usleep eventfd_write"),
        ("copies", Copy * SLOTS),
        ("heads", ctypes.c_uint8 * (HEAD_SIZE * BURST)),
    )


COPY, TAP = offsets_of(Copy), offsets_of(Tap)
