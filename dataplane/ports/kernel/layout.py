"""The memory that the packet loop shares with Python, and with the kernel."""

import ctypes

from dataplane.native.structures import WORD, offsets_of, words
from dataplane.ports.batch import Descriptor

MAX_PORTS = 8
BURST = 64
#: A receive ring. A packet that is too long for a frame comes through the socket instead.
FRAME_SIZE, FRAMES = 2048, 32768
#: Room for the longest packet that Linux hands over before segmentation, and for its segments.
LARGE = 1 << 20
#: Bytes kept free before a packet, for the VLAN tag that the kernel took out.
TAG = 4
ANSWER_SIZE = 2048

#: Why a port lost a packet.
LOSSES = (
    "link down",
    "too big for the link",
    "send queue full",
    "refused by the kernel",
    "receive queue full",
    "cannot be segmented",
    "no route",
    "TTL expired",
    "not routable",
)
(
    LINK_DOWN,
    TOO_BIG,
    SEND_QUEUE_FULL,
    REFUSED,
    RECEIVE_QUEUE_FULL,
    NOT_SEGMENTED,
    NO_ROUTE,
    TTL_EXPIRED,
    NOT_ROUTABLE,
) = range(len(LOSSES))

#: In place of a route's port: there is no way, or the host itself is meant.
NOWHERE, THIS_HOST = -1, -2


class Route(ctypes.Structure):
    """It holds from its address up to the next route's. Addresses are as in `Address`."""

    _fields_ = (
        ("high", ctypes.c_uint64),
        ("low", ctypes.c_uint64),
        # Both are 0 if the destination is on the link.
        ("gateway_high", ctypes.c_uint64),
        ("gateway_low", ctypes.c_uint64),
        *words("port mtu"),
    )


class Neighbour(ctypes.Structure):
    _fields_ = (
        ("high", ctypes.c_uint64),
        ("low", ctypes.c_uint64),
        ("mac", ctypes.c_uint8 * 8),
        ("was_used", WORD),
    )


class Message(ctypes.Structure):
    """`struct mmsghdr`."""

    _fields_ = words("name name_size parts part_count control control_size flags sent")


class Port(ctypes.Structure):
    _fields_ = (
        # A packet socket with the ring, one to send frames, and one for each IP version through
        # which the kernel sends what has no neighbour yet.
        *words("receiver sender raw4 raw6 ring head"),
        *words("is_up mtu neighbours neighbour_count queued"),
        *words("received received_bytes sent sent_bytes left_to_kernel"),
        ("mac", ctypes.c_uint8 * 8),
        # The host's own addresses on it, or zeros.
        ("ipv4", ctypes.c_uint8 * 8),
        ("ipv6", ctypes.c_uint8 * 16),
        ("messages", Message * BURST),
        ("parts", WORD * (2 * BURST)),
    )


LIBC = ("poll", "read", "write", "recv", "sendto", "sendmmsg", "getsockopt", "clock_gettime")


class LoopContext(ctypes.Structure):
    _fields_ = (
        *words(" ".join(LIBC)),
        *words("errno is_forwarding wake done"),
        # A C function for the loop to call between bursts.
        ("request", WORD),
        ("arguments", WORD * 6),
        *words("process advance review arena spare_word spare"),
        # A C function that is shown each packet, with its verdict or minus one less its loss.
        *words("observer observer_context last_loss"),
        *words("now clock_offset controller controller_verdict unsent_to_controller"),
        *words("port_count is_routed routes route_count"),
        *words("count large pieces pieces_used"),
        # An ICMP error that is waiting to cross the NF, and the limit on the rate of such errors.
        *words("answer_size answer_port answers_paid_until"),
        *words("packets forwarded"),
        # Whether frames were counted before GRO merged them, and how many fewer it has made them.
        *words("counts_before_gro merged"),
        ("losses", WORD * len(LOSSES)),
        ("descriptors", Descriptor * BURST),
        # For each packet of the burst, the MAC address that it came from.
        ("senders", WORD * BURST),
        ("polled", WORD * (1 + MAX_PORTS)),
        ("ports", Port * MAX_PORTS),
        ("crc_table", ctypes.c_uint32 * 256),
        ("socket_address", WORD * 4),
        ("answer", ctypes.c_uint8 * ANSWER_SIZE),
        ("scratch", ctypes.c_uint8 * (1 << 17)),
    )


ROUTE, NEIGHBOUR, MESSAGE, PORT, LOOP = map(
    offsets_of, (Route, Neighbour, Message, Port, LoopContext)
)
