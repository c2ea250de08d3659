"""The memory that the packet loop shares with Python."""

import ctypes

from dataplane.language.port_map import MAX_PORT_NUMBER, MAX_PORTS
from dataplane.language.verdicts import MAX_HELD_REASONS, MAX_REASONS
from dataplane.native.structures import WORD, offsets_of, words
from dataplane.ports.batch import Descriptor

BURST = 64
#: The most frames that wait in a kernel port's queue.
FRAMES = 32768
#: A queue that no frame has joined for so many nanoseconds is draining, however old they grow.
SILENCE = 10_000_000
#: Added to the number of a packet's worker, if the others must wait while it runs.
IN_TURN = 0x80
#: Room for the longest packet that Linux hands over before segmentation, and for its segments.
LARGE = 1 << 20
ANSWER_SIZE = 2048
#: The packets that each worker can hold, and the longest.
MOST_HELD, HELD_SIZE = 256, 9728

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
    "too many for the kernel",
    "receive error",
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
    TOO_MANY_FOR_KERNEL,
    RECEIVE_ERROR,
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


class Held(ctypes.Structure):
    """A packet that waits to be tried again. Its length is 0 while there is none."""

    _fields_ = (*words("length port reason since due"), ("frame", ctypes.c_uint8 * HELD_SIZE))


class Port(ctypes.Structure):
    _fields_ = (
        # A socket for each IP version, through which the kernel sends what has no neighbour yet.
        *words("number raw4 raw6"),
        # The NF's number for it, where `number` is its place. And that of the bump's other end.
        *words("ingress peer"),
        # A bit for each queued frame that is a copy.
        *words("copies"),
        *words("is_up mtu neighbours neighbour_count queued"),
        *words("received received_bytes sent sent_bytes left_to_kernel"),
        ("mac", ctypes.c_uint8 * 8),
        # The host's own addresses on it, or zeros.
        ("ipv4", ctypes.c_uint8 * 8),
        ("ipv6", ctypes.c_uint8 * 16),
        # The frames that are queued to leave, each a `struct iovec`, and their `buffers`.
        ("parts", WORD * (2 * BURST)),
        ("buffers", WORD * BURST),
    )


LIBC = "clock_gettime getsockopt poll read recv sched_yield sendmmsg sendto usleep write".split()
#: The functions that each kind of port has. They take the context first.
#:
#: - `serve(most)` forwards up to so many frames of each queue, and returns how many it took.
#: - `gather()` moves frames from devices to the queues, while none may be forwarded.
#: - `longest_wait()` is the age of the oldest waiting frame, and 0 only if there is none.
#: - `is_draining(longest)` tells that shedding would gain nothing, however long that is.
#: - `flush(port)` sends what is queued; `send(port, frame, size)` sends one frame after that.
#: - `offer(number, frame, size)` forwards a frame as if that port had received it, or returns 0.
#: - `sleep()` returns when a frame or a request may have come.
DRIVER = "serve gather longest_wait is_draining flush send offer sleep".split()


class LoopContext(ctypes.Structure):
    """One worker's. Each kind of port puts this first in a structure of its own."""

    _fields_ = (
        # The workers look at each other's, so these have cache lines to themselves. The last two
        # count in the first worker's alone.
        ("is_active", WORD * 16),
        ("is_exclusive", WORD * 16),
        ("lock", WORD * 16),
        # What its last turn took, and the longest wait that it found.
        ("taken", WORD),
        ("longest", WORD * 15),
        *words("worker workers first stride most unreviewed reviewed_at"),
        *words(" ".join((*LIBC, *DRIVER))),
        *words("errno is_forwarding is_closed is_held is_polling wake done spin"),
        # A C function for the loop to call between bursts.
        ("request", WORD),
        ("arguments", WORD * 6),
        # While packets are traced: a C function that calls `process`, and its context.
        *words("tap tap_context"),
        # As in `Program`.
        *words("process advance review arena spare_word last_copy_word controller_verdict"),
        *words("steer state is_shared is_slow reads_only_headers"),
        # A C function that is shown each packet, with its verdict or minus one less its loss.
        *words("observer observer_context last_loss"),
        *words("now clock_offset controller unsent_to_controller"),
        *words("port_count is_routed routes route_count queues queue_count"),
        *words("count spare pieces pieces_used spent_count needs_others"),
        # An ICMP error that is waiting to cross the NF, and the limit on the rate of such errors.
        *words("answer_size answer_port answers_paid_until"),
        # `merged` is how many more packets than frames were taken since the last review.
        *words("packets forwarded merged counts_before_gro"),
        # How many packets it holds, when one is next due, and the `Held` that is being tried.
        *words("held_count held_due retrying"),
        # The verdicts that hold a packet, and how often each has.
        ("held_verdicts", WORD * MAX_HELD_REASONS),
        ("retries", WORD * MAX_HELD_REASONS),
        ("losses", WORD * len(LOSSES)),
        # The next copy to send, whether one is being sent, and how many the NF has made.
        *words("next_copy is_copy copies"),
        # Copies count in `forwarded` and `losses` too. The NF's drops of them are by their codes.
        ("lost_copies", WORD * len(LOSSES)),
        ("dropped_copies", WORD * (MAX_REASONS + 1)),
        ("clock", WORD * 2),
        ("descriptors", Descriptor * BURST),
        # For each packet of the burst: the MAC address that it came from, its worker as `steer`
        # chose it, and the port's buffer that holds it, if that is to be freed.
        ("senders", WORD * BURST),
        ("choices", ctypes.c_uint8 * BURST),
        ("buffers", WORD * BURST),
        # The buffers of packets that went nowhere.
        ("spent", WORD * (8 * BURST)),
        # By a port's number for the NF.
        ("places", ctypes.c_uint8 * (MAX_PORT_NUMBER + 1)),
        ("ports", Port * MAX_PORTS),
        ("socket_address", WORD * 4),
        ("answer", ctypes.c_uint8 * ANSWER_SIZE),
        ("scratch", ctypes.c_uint8 * (1 << 17)),
        ("held", Held * MOST_HELD),
    )


ROUTE, NEIGHBOUR, HELD, PORT, LOOP = map(offsets_of, (Route, Neighbour, Held, Port, LoopContext))
