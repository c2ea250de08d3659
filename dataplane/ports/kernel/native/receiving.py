"""From a frame in a receive ring to the packets that a wire would have carried."""

from errno import ENETDOWN
from socket import PACKET_HOST, PACKET_OUTGOING

from dataplane.native.arithmetic import add, smaller
from dataplane.native.intrinsics import load8, load16, load32, load64, move_memory, store64
from dataplane.native.marks import inline, native
from dataplane.ports.forwarding.layout import (
    BURST,
    LARGE,
    LOOP,
    NOT_SEGMENTED,
    PORT,
    RECEIVE_QUEUE_FULL,
)
from dataplane.ports.forwarding.native.bursts import (
    admit,
    forward_burst,
    is_passing_through,
    may_be_routed,
)
from dataplane.ports.forwarding.native.context import libc, port_at
from dataplane.ports.forwarding.native.fates import DONT_WAIT, refuse
from dataplane.ports.forwarding.native.wire import VLAN, find_ip, write16
from dataplane.ports.kernel.layout import KERNEL, QUEUE, TAG
from dataplane.ports.kernel.native.gso import can_cross_whole, cross_whole
from dataplane.ports.kernel.native.offloads import (
    FLAGS,
    NEEDS_CHECKSUM,
    NOTE_SIZE,
    SEGMENT_KIND,
    SEGMENT_SIZE,
    find_headers,
    finish_checksum,
    mend_segment,
    mend_tunnel,
    segmented_protocol,
    set_checksum,
)
from dataplane.ports.kernel.native.rings import (
    CAPTURED,
    HAS_TAG,
    HAS_TPID,
    IS_IN_SOCKET,
    LENGTH,
    MAC,
    PACKET_TYPE,
    STATUS,
    VLAN_TCI,
    VLAN_TPID,
)


@native
def run_burst(m: int) -> None:
    if load64(m, LOOP.count):
        forward_burst(m)
    size = load64(m, LOOP.answer_size)
    if size:
        admit(m, load64(m, LOOP.answer_port), m + LOOP.answer, size, 0)
        forward_burst(m)
        store64(m, LOOP.answer_size, 0)
    store64(m, LOOP.pieces_used, 0)


@inline
def take(m: int, queue: int, slot: int) -> None:
    number, frame, size = load64(queue, QUEUE.port), slot + load16(slot, MAC), load32(slot, LENGTH)
    port, captured = port_at(m, number), load32(slot, CAPTURED)
    if load32(slot, STATUS) & IS_IN_SOCKET:
        frame, captured = load64(m, KERNEL.large) + NOTE_SIZE, _receive_large(m, queue)
    # Before Linux 6.2, a fanout group cannot ignore these.
    if load8(slot, PACKET_TYPE) == PACKET_OUTGOING:
        return
    add(port, PORT.received, 1)
    add(port, PORT.received_bytes, size)
    if captured != size:
        refuse(m, RECEIVE_QUEUE_FULL, frame, captured)
        return
    if load64(m, LOOP.is_routed) and not _is_passing_through(m, slot, frame, size):
        add(port, PORT.left_to_kernel, 1)
        return
    note = frame - NOTE_SIZE
    if load8(note, SEGMENT_KIND):
        _segment(m, number, slot, frame, size)
        return
    if load8(note, FLAGS) & NEEDS_CHECKSUM:
        finish_checksum(m, note, frame, size)
    _make_room(m, 0)
    _offer(m, number, slot, frame, size)


@native
def _receive_large(m: int, queue: int) -> int:
    # The burst may hold the last packet that came this way.
    run_burst(m)
    socket, buffer = load64(queue, QUEUE.socket), load64(m, KERNEL.large)
    size = libc(m, LOOP.recv, socket, buffer, LARGE, DONT_WAIT, 0, 0)
    if size == -ENETDOWN:
        # That was news of the link, and the packet is still there.
        size = libc(m, LOOP.recv, socket, buffer, LARGE, DONT_WAIT, 0, 0)
    return size - NOTE_SIZE


@inline
def _is_passing_through(m: int, slot: int, frame: int, size: int) -> bool:
    """A tagged frame is for a VLAN's own interface, which can be a port too."""
    is_tagged = load32(slot, STATUS) & HAS_TAG and load16(slot, VLAN_TCI) & 0xFFF
    if load8(slot, PACKET_TYPE) != PACKET_HOST or is_tagged:
        return False
    return is_passing_through(m, frame, size)


@native
def _segment(m: int, number: int, slot: int, frame: int, size: int) -> None:
    note, end, outer = frame - NOTE_SIZE, frame + size, find_ip(frame, size)
    ip, header, payload = find_headers(note, frame, outer, end) if outer else (0, 0, 0)
    step, protocol = load16(note, SEGMENT_SIZE), segmented_protocol(note)
    if ip == 0 or step == 0 or payload == end or smaller(payload + step, end) - outer > 0xFFFF:
        refuse(m, NOT_SEGMENTED, frame, size)
        return
    more = (end - payload - 1) // step
    add(m, LOOP.merged, more)
    add(port_at(m, number), PORT.received, more)
    add(port_at(m, number), PORT.received_bytes, more * (payload - frame))
    if ip == outer and can_cross_whole(m, frame, ip, header, end, _has_tag(m, slot)):
        run_burst(m)
        start = _put_tag_back(slot, frame) if _has_tag(m, slot) else frame
        cross_whole(m, number, start, end, protocol, step)
        run_burst(m)
        return
    for offset in range(0, end - payload, step):
        part = smaller(step, end - payload - offset)
        length = payload - frame + part
        piece = _make_room(m, TAG + length) + TAG
        move_memory(piece, frame, payload - frame)
        move_memory(piece + payload - frame, payload + offset, part)
        moved, count, is_last = piece - frame, offset // step, payload + offset + part == end
        mend_segment(protocol, ip + moved, header + moved, piece + length, count, offset, is_last)
        set_checksum(protocol, ip + moved, header + moved, piece + length)
        if ip != outer:
            mend_tunnel(outer + moved, piece + length, count)
        _offer(m, number, slot, piece, length)


@inline
def _make_room(m: int, size: int) -> int:
    """For one more packet in the burst. Return the address of `size` bytes for it."""
    if load64(m, LOOP.count) == BURST or load64(m, LOOP.pieces_used) + size > LARGE:
        run_burst(m)
    used = load64(m, LOOP.pieces_used)
    store64(m, LOOP.pieces_used, used + size)
    return load64(m, LOOP.pieces) + used


@native
def _offer(m: int, number: int, slot: int, frame: int, size: int) -> None:
    if _has_tag(m, slot):
        admit(m, number, _put_tag_back(slot, frame), size + TAG, 0)
    elif load64(m, LOOP.is_routed) == 0 or may_be_routed(m, number, frame, size):
        admit(m, number, frame, size, 0)


@inline
def _has_tag(m: int, slot: int) -> bool:
    return load32(slot, STATUS) & HAS_TAG != 0 and load64(m, LOOP.is_routed) == 0


@inline
def _put_tag_back(slot: int, frame: int) -> int:
    """Return where the frame begins now."""
    move_memory(frame - TAG, frame, 12)
    frame -= TAG
    write16(frame + 12, load16(slot, VLAN_TPID) if load32(slot, STATUS) & HAS_TPID else VLAN)
    write16(frame + 14, load16(slot, VLAN_TCI))
    return frame
