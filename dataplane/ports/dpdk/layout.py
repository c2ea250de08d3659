"""What a worker's context has for DPDK ports."""

import ctypes

from dataplane.language.port_map import MAX_PORTS
from dataplane.native.structures import WORD, offsets_of, words
from dataplane.ports.forwarding.layout import BURST, LoopContext

#: Within `struct rte_mbuf`. The shim does not compile if they differ.
BUF_ADDR, DATA_OFF, NB_SEGS, PKT_LEN, DATA_LEN, BUF_LEN = 0, 16, 20, 36, 40, 54
LONGEST_FRAME = 1 << 14
SHIM = "receive transmit free linearise copy".split()

#: A *backlog* holds what was read from a receive queue, and could not be forwarded at once. After
#: these words come its entries: an mbuf, and when it was read, by the monotonic clock.
HEAD, TAIL, MASK, ENTRIES, ENTRY_SIZE = 0, 8, 16, 64, 16

#: The packets that one worker can have on their way to another.
HANDOFF_SIZE = 2048


class Handed(ctypes.Structure):
    """`frame` is 0 if it is not in one piece."""

    _fields_ = (
        *words("mbuf frame arrival"),
        ("length", ctypes.c_uint32),
        ("port", ctypes.c_uint16),
        ("choice", ctypes.c_uint16),
    )


class Handoff(ctypes.Structure):
    """A ring from one worker to another. Only `tail` and `head` are for both to read."""

    _fields_ = (
        ("tail", WORD * 16),
        ("head", WORD * 16),
        ("fetched", WORD * 16),
        ("written", WORD * 8),
        ("known_head", WORD * 8),
        ("entries", Handed * HANDOFF_SIZE),
    )


class Queue(ctypes.Structure):
    _fields_ = words("port device id backlog")


class Exit(ctypes.Structure):
    """How a worker sends by a port. `lock` is 0 if it has the transmit queue to itself."""

    _fields_ = words("device queue lock pool tap has_link is_stuck")


class DpdkContext(ctypes.Structure):
    _fields_ = (
        ("loop", LoopContext),
        *words(" ".join(SHIM)),
        # While it `is_pausing`, a worker finishes what others have handed it, and takes no more.
        *words("handoffs next_sender is_pausing is_catching_up arrival"),
        *words("taps_due taps_paid_until"),
        ("exits", Exit * MAX_PORTS),
        ("mbufs", WORD * BURST),
    )


HANDED, HANDOFF, QUEUE, EXIT, DPDK = map(offsets_of, (Handed, Handoff, Queue, Exit, DpdkContext))
