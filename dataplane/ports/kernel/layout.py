"""What a worker's context has for kernel ports."""

import ctypes

from dataplane.language.port_map import MAX_PORTS
from dataplane.native.structures import WORD, offsets_of, words
from dataplane.ports.forwarding.layout import BURST, FRAMES, LoopContext

#: In a receive ring. A packet that is too long for a frame comes through the socket instead.
FRAME_SIZE = 2048
#: Of more ports than these, each has a ring of fewer frames.
FEW_PORTS, FEWER_FRAMES = 8, FRAMES // 8
#: Bytes kept free before a packet, for the VLAN tag that the kernel took out.
TAG = 4
#: The bytes of each segment that are copied for an NF that reads only headers.
HEAD_SIZE = 192
MAX_QUEUES = 32 * MAX_PORTS


class Message(ctypes.Structure):
    """`struct mmsghdr`."""

    _fields_ = words("name name_size parts part_count control control_size flags sent")


class Queue(ctypes.Structure):
    """A packet socket's ring. `head` counts the frames taken, and stops at `limit`."""

    _fields_ = (*words("port worker socket ring head limit frames"), ("padding", WORD * 9))


class KernelContext(ctypes.Structure):
    _fields_ = (
        ("loop", LoopContext),
        *words("large"),
        # For each port: a socket that sends frames, and one that takes a `virtio_net_hdr` too.
        ("senders", WORD * MAX_PORTS),
        ("gso_senders", WORD * MAX_PORTS),
        ("messages", Message * (BURST * MAX_PORTS)),
        # A GSO packet as it is sent: the note, the headers and the payload.
        ("gso_message", Message),
        ("gso_parts", WORD * 6),
        ("gso_note", WORD * 2),
        # The bits of its headers that all of its segments share.
        ("mask", ctypes.c_uint8 * HEAD_SIZE),
        ("polled", WORD * (1 + MAX_QUEUES)),
        ("crc_table", ctypes.c_uint32 * 256),
    )


MESSAGE, QUEUE, KERNEL = map(offsets_of, (Message, Queue, KernelContext))
