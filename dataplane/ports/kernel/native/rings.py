"""Receive rings, whose frames are of TPACKET_V2."""

from dataplane.language.bits import SECOND
from dataplane.native.intrinsics import load32, load64, synchronise
from dataplane.native.marks import inline
from dataplane.ports.forwarding.layout import LOOP
from dataplane.ports.kernel.layout import FRAME_SIZE, QUEUE

#: Within `tpacket2_hdr`, and the `sockaddr_ll` that follows it.
STATUS, LENGTH, CAPTURED, MAC, VLAN_TCI, VLAN_TPID, PACKET_TYPE = 0, 4, 8, 12, 24, 26, 42
_SECONDS, _NANOSECONDS = 16, 20
#: Bits of the status.
IS_OURS, IS_IN_SOCKET, HAS_TAG, HAS_TPID = 1, 2, 16, 64


@inline
def queue_at(m: int, number: int) -> int:
    return load64(m, LOOP.queues) + QUEUE.size * number  # type: ignore[no-any-return]


@inline
def slot_at(queue: int, position: int) -> int:
    return load64(queue, QUEUE.ring) + FRAME_SIZE * (position & load64(queue, QUEUE.frames) - 1)


@inline
def oldest_arrival(queue: int) -> int:
    """When the first waiting frame came, by the time of day, or 0. It may be another worker's."""
    while True:
        head = load64(queue, QUEUE.head)
        arrival = _arrival(slot_at(queue, head))
        synchronise()
        if head == load64(queue, QUEUE.head):
            return arrival


@inline
def newest_arrival(queue: int) -> int:
    """Likewise of the last. Waiting frames lie together, so a binary search finds it."""
    position, step = load64(queue, QUEUE.head), load64(queue, QUEUE.frames) >> 1
    while step:
        if load32(slot_at(queue, position + step), STATUS) & IS_OURS:
            position += step
        step >>= 1
    return _arrival(slot_at(queue, position))


@inline
def _arrival(slot: int) -> int:
    if load32(slot, STATUS) & IS_OURS == 0:
        return 0
    synchronise()
    return load32(slot, _SECONDS) * SECOND + load32(slot, _NANOSECONDS)
